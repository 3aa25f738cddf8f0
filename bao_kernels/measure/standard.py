"""From a catalogue to the two spectra that the standard analysis fits."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.errors import InputError
from bao_kernels.measure.broad_band import Anisotropy
from bao_kernels.measure.damped_fit import Damping, expected_damping
from bao_kernels.measure.overdensity import Overdensity
from bao_kernels.measure.power import PowerSpectrum, power_spectrum
from bao_kernels.measure.reconstruction import Recipe, reconstruct
from bao_kernels.measure.redshift_space import RedshiftSpace

BIAS_K_MAX = 0.08  # h/Mpc. Below it, tracers' power is within a few per cent of linear.


@dataclass(frozen=True, eq=False)
class StandardAnalysis:
    """The settings that data and mock templates must share. `edges` are the bins, in h/Mpc."""

    box: float
    bias: float
    recipe: Recipe
    edges: np.ndarray
    redshift_space: RedshiftSpace | None = None

    def spectra(
        self, positions: np.ndarray, weights: np.ndarray | None = None, threads: int = 1
    ) -> tuple[PowerSpectrum, PowerSpectrum]:
        """Return P(k) before and after reconstruction, with its multipoles in redshift space."""
        space, k_max = self.redshift_space, float(self.edges[-1])
        moved = reconstruct(
            positions, self.box, self.bias, self.recipe, weights, threads=threads,
            redshift_space=space,
        )  # fmt: skip
        axis = space.line_of_sight if space else None
        return (
            power_spectrum(moved.before(k_max), edges=self.edges, line_of_sight=axis),
            power_spectrum(moved.after(k_max), edges=self.edges, line_of_sight=axis),
        )

    def damping(self, spectrum: LinearSpectrum, shot_noise: float, *, after: bool) -> Damping:
        """Return the expected Σ, or (Σ∥, Σ⊥) in redshift space, before or `after` reconstruction.

        RecSym and RecIso share it: where damping matters the tracers carry the wiggles, and both
        move those alike.
        """
        smoothing = self.recipe.smoothing if after else None
        noise = shot_noise / self.bias**2
        if not (space := self.redshift_space):
            return expected_damping(spectrum, smoothing, noise)
        # The displacement is found from noise that has been divided by the Kaiser factor.
        mu, weights = np.polynomial.legendre.leggauss(16)
        weights /= space.kaiser(mu, mu**2, self.bias)
        parallel, perp = (
            expected_damping(spectrum, smoothing, noise * float(weights @ share))
            for share in (1.5 * mu**2, 0.75 * (1 - mu**2))
        )
        return (1 + space.growth_rate) * parallel, perp

    def anisotropy(self, *, after: bool) -> Anisotropy | None:
        """Return the Kaiser factor before or `after` reconstruction, or None in real space."""
        if not (space := self.redshift_space):
            return None
        smoothing = self.recipe.smoothing if after else None
        return partial(space.kaiser, bias=self.bias, smoothing=smoothing)


def large_scale_bias(
    field: Overdensity, spectrum: LinearSpectrum, growth_rate: float = 0.0
) -> float:
    """Return the b for which (b + f mu^2)^2 P_linear has the field's power below `BIAS_K_MAX`.

    The `growth_rate` f is 0 in real space.
    """
    measured = power_spectrum(field, edges=[0, BIAS_K_MAX])
    power, noise = measured.power[0], measured.shot_noise[0]
    if not power > 3 * noise * np.sqrt(2 / measured.n_modes[0]):
        raise InputError(
            f"The tracers show no clustering below k = {BIAS_K_MAX} h/Mpc, so their bias cannot "
            "be measured. Check the box and the columns, or give the bias."
        )
    ratio = power / measured.bins.average(spectrum(measured.bins.shell_k))[0]
    if ratio <= growth_rate**2 / 5:
        raise InputError(
            f"Velocities with f = {growth_rate:.3g} alone would give the tracers more power than "
            "they have, so their bias cannot be measured. Check the redshift, or give the bias."
        )
    return float(np.sqrt(ratio - 4 / 45 * growth_rate**2) - growth_rate / 3)
