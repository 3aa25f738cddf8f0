"""Auto and cross power spectra in shells, and their multipoles."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bao_kernels.errors import InputError
from bao_kernels.measure.bins import Bins, default_edges, sums_by_square
from bao_kernels.measure.overdensity import Overdensity
from bao_kernels.measure.redshift_space import MULTIPOLE_WEIGHTS, squares_along
from bao_kernels.native.runs import products_by_square


@dataclass(frozen=True, eq=False)
class PowerSpectrum:
    """P = V <Re delta_a conj(delta_b)> in (Mpc/h)^3. `power` has had `shot_noise` removed.

    With a line of sight, `multipoles` (3, bins) are the means of (2l + 1) L_l(mu) P over each bin's
    modes, for l = 0, 2 and 4. They too are without shot noise, which in a cube reaches l = 4.
    """

    bins: Bins
    power: np.ndarray
    shot_noise: np.ndarray
    multipoles: np.ndarray | None = None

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
    field: Overdensity, other: Overdensity | None = None, *, edges: ArrayLike | None = None,
    line_of_sight: str | None = None,
) -> PowerSpectrum:  # fmt: skip
    """Return the spectrum of a field, or its cross spectrum with one that shares no tracer.

    `edges` are in h/Mpc. By default the shells are [i - 1/2, i + 1/2) 2 pi / L from i = 1.
    A `line_of_sight`, "x", "y" or "z", adds the multipoles about it.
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
    power = modes.volume * bins.mean_of_sums(sums) - noise
    if line_of_sight is None:
        return PowerSpectrum(bins, power, noise)

    moments, weighted, along = [power], field.packed, squares_along(modes, line_of_sight)
    shape = np.ones(modes.reach + 1) if field.noise_shape is None else field.noise_shape
    squares = np.maximum(np.arange(modes.limit + 1.0), 1)
    for moment in 2, 4:
        weighted = weighted * along
        sums = (
            2 * modes.volume * products_by_square(weighted, other.packed, modes.runs, modes.limit)
        )
        if is_auto:
            sums -= field.shot_noise * sums_by_square(shape, modes.limit, moment)
        moments.append(bins.mean_of_sums(sums / squares ** (moment // 2)))
    return PowerSpectrum(bins, power, noise, MULTIPOLE_WEIGHTS @ moments)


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
