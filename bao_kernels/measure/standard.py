"""From a catalogue to the two spectra that the standard analysis fits."""

from dataclasses import dataclass

import numpy as np

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.errors import InputError
from bao_kernels.measure.overdensity import Overdensity
from bao_kernels.measure.power import PowerSpectrum, power_spectrum
from bao_kernels.measure.reconstruction import Recipe, reconstruct

BIAS_K_MAX = 0.08  # h/Mpc. Below it, tracers' power is within a few per cent of linear.


@dataclass(frozen=True, eq=False)
class StandardAnalysis:
    """The settings that data and mock templates must share. `edges` are the bins, in h/Mpc."""

    box: float
    bias: float
    recipe: Recipe
    edges: np.ndarray

    def spectra(
        self, positions: np.ndarray, weights: np.ndarray | None = None, threads: int = 1
    ) -> tuple[PowerSpectrum, PowerSpectrum]:
        """Return P(k) before and after reconstruction."""
        moved = reconstruct(positions, self.box, self.bias, self.recipe, weights, threads=threads)
        k_max = float(self.edges[-1])
        return (
            power_spectrum(moved.before(k_max), edges=self.edges),
            power_spectrum(moved.after(k_max), edges=self.edges),
        )


def large_scale_bias(field: Overdensity, spectrum: LinearSpectrum) -> float:
    """Return the root of the field's power over the linear one, below `BIAS_K_MAX`."""
    measured = power_spectrum(field, edges=[0, BIAS_K_MAX])
    power, noise = measured.power[0], measured.shot_noise[0]
    if not power > 3 * noise * np.sqrt(2 / measured.n_modes[0]):
        raise InputError(
            f"The tracers show no clustering below k = {BIAS_K_MAX} h/Mpc, so their bias cannot "
            "be measured. Check the box and the columns, or give the bias."
        )
    return float(np.sqrt(power / measured.bins.average(spectrum(measured.bins.shell_k))[0]))
