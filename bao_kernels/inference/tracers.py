"""Make the shot noise of discrete tracers nearly independent of their density.

Shot noise is skewed, and its variance grows as 1 + delta. A concave function of the overdensity
removes both effects at leading order, as the square root does for Poisson counts. The result is
again a biased tracer, so the forward model and the Gaussian likelihood serve unchanged.
"""

from typing import NamedTuple

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.mesh import Modes
from bao_kernels.native.fft import fast_size

# The function adds third-order bias, which the model lacks. So it bends only as far as shot noise
# dominates: by this much, times its share of the power at the cutoff.
_BEND = 0.7
_LARGEST_RMS = 2.0  # Beyond it most of the field is the ringing of single tracers.
_LOWEST_FLOOR = 1 / 3  # Of V/N: about what is left at low k in the sparsest Poisson samples.


class Stabilised(NamedTuple):
    """Packed modes, the least power that their noise can have, and the Yeo-Johnson exponent."""

    data: np.ndarray
    noise_floor: float
    exponent: float


def power_at_cutoff(modes: Modes, data: np.ndarray) -> float:
    """Return the mean power over the outer fifth of the kept wavenumbers."""
    outer = data[modes.k > 0.8 * modes.shell_k[-1]]
    return float(np.mean(np.abs(outer) ** 2, dtype=float) * modes.volume)


def noise_share(modes: Modes, data: np.ndarray, shot_noise: float) -> float:
    """Return the share of the power at the cutoff that is shot noise, unless it is impossible."""
    power = power_at_cutoff(modes, data)
    if shot_noise > 2 * power:
        raise InputError(
            f"The shot noise, {shot_noise:.4g} (Mpc/h)³, is far above the data's whole power near "
            f"the cutoff, {power:.4g}. Check [data] shot_noise and window."
        )
    return min(shot_noise / power, 1.0)


def profile_overlap(modes: Modes) -> np.ndarray:
    """Return the transform of one tracer's squared profile: the overlap of two spheres of modes."""
    separation = modes.k / modes.shell_k[-1]
    return 1 - 3 / 4 * separation + separation**3 / 16


def stabilise(modes: Modes, data: np.ndarray, shot_noise: float) -> Stabilised:
    """Transform the packed modes of equal tracers with this V/N, keeping a mean slope of 1."""
    from scipy.stats import yeojohnson  # Slow to import, and chains never need it.

    share = noise_share(modes, data, shot_noise)
    size = fast_size(2 * modes.grid_size)  # Cubes have no aliases below the cutoff.
    delta = modes.to_grid(data, size)
    bend = _BEND * share * min(_LARGEST_RMS / float(delta.std()), 1.0)
    slope = (1 + np.abs(delta)) ** (-bend * np.sign(delta))
    mean_slope = slope.mean(dtype=float)
    transformed = modes.from_grid(yeojohnson(delta.ravel(), 1 - bend).reshape(delta.shape))

    # A tracer counts with the slope averaged over its own squared profile. The shot noise of those
    # weights bounds the noise from below.
    weight = 1 + modes.to_grid(modes.from_grid(slope) * profile_overlap(modes), size) / mean_slope
    floor = shot_noise * max(float(np.mean(weight**2 * (1 + delta))), _LOWEST_FLOOR)
    return Stabilised(transformed / mean_slope, floor, 1 - bend)
