"""Auto and cross power spectra in shells."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bao_kernels.errors import InputError
from bao_kernels.measure.bins import Bins, default_edges, sums_by_square
from bao_kernels.measure.overdensity import Overdensity
from bao_kernels.native.runs import products_by_square


@dataclass(frozen=True, eq=False)
class PowerSpectrum:
    """P = V <Re delta_a conj(delta_b)> in (Mpc/h)^3. `power` has had `shot_noise` removed."""

    bins: Bins
    power: np.ndarray
    shot_noise: np.ndarray

    @property
    def k_lo(self) -> np.ndarray:
        return self.bins.k_lo

    @property
    def k_hi(self) -> np.ndarray:
        return self.bins.k_hi

    @property
    def k_mean(self) -> np.ndarray:
        return self.bins.k_mean

    @property
    def n_modes(self) -> np.ndarray:
        return self.bins.n_modes

    @property
    def total(self) -> np.ndarray:
        """The power with its shot noise."""
        return self.power + self.shot_noise


def power_spectrum(
    field: Overdensity, other: Overdensity | None = None, *, edges: ArrayLike | None = None
) -> PowerSpectrum:
    """Return the spectrum of a field, or its cross spectrum with one that shares no tracer.

    `edges` are in h/Mpc. By default the shells are [i - 1/2, i + 1/2) 2 pi / L from i = 1.
    """
    is_auto = other is None or other is field
    field, other = _on_common_modes(field, other or field)
    modes = field.modes
    bins = Bins(modes.box, default_edges(modes.box, modes.limit) if edges is None else edges)
    if bins.squares[-1] > modes.limit:
        raise InputError(
            f"The bins reach k = {bins.k_hi[-1]:.4g} h/Mpc, but the modes end at "
            f"{modes.fundamental * np.sqrt(modes.limit + 1):.4g}, the Nyquist frequency or k_max."
        )
    sums = 2 * products_by_square(field.packed, other.packed, modes.runs, modes.limit)
    noise = np.full(len(bins), field.shot_noise if is_auto else 0, float)
    if field.noise_shape is not None:
        noise *= bins.mean_of_sums(sums_by_square(field.noise_shape, modes.limit))
    return PowerSpectrum(bins, modes.volume * bins.mean_of_sums(sums) - noise, noise)


def cross_correlation(
    field: Overdensity, other: Overdensity, *, edges: ArrayLike | None = None
) -> tuple[Bins, np.ndarray]:
    """Return r = P_ab / sqrt(P_aa P_bb), with the shot noise left in both auto spectra."""
    field, other = _on_common_modes(field, other)
    cross, first, second = (
        power_spectrum(*pair, edges=edges) for pair in ((field, other), (field,), (other,))
    )
    return cross.bins, cross.total / np.sqrt(first.total * second.total)


def _on_common_modes(field: Overdensity, other: Overdensity) -> tuple[Overdensity, Overdensity]:
    if field.modes.box != other.modes.box:
        raise InputError(f"The boxes differ: {field.modes.box:g} and {other.modes.box:g} Mpc/h.")
    return field.within(other.modes), other.within(field.modes)
