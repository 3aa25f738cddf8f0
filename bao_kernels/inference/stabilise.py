"""Make the shot noise of discrete tracers nearly independent of their density.

Shot noise is skewed, and its variance grows as 1 + delta. A concave function of the overdensity
removes both effects at leading order, as the square root does for Poisson counts. The result is
again a biased tracer, so the forward model and the Gaussian likelihood serve unchanged.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import yeojohnson

from bao_kernels.mesh import Modes
from bao_kernels.native.fft import fast_size

# The function adds third-order bias, which the model lacks. So it bends only as far as shot noise
# dominates: by this much, times its share of the power at the cutoff.
_BEND = 0.7
_LARGEST_RMS = 2.0  # Beyond it most of the field is the ringing of single tracers.


class Stabilised(NamedTuple):
    """Packed modes, the least power that their noise can have, and the Yeo-Johnson exponent."""

    data: np.ndarray
    noise_floor: float
    exponent: float


def stabilise(modes: Modes, data: np.ndarray, shot_noise: float, noise_share: float) -> Stabilised:
    """Transform the overdensity below the cutoff, keeping a mean slope of 1.

    `noise_share` is V / N over the data's power at the cutoff.
    """
    size = fast_size(2 * modes.grid_size)  # Cubes have no aliases below the cutoff.
    delta = modes.to_grid(data, size)
    bend = _BEND * min(noise_share, 1.0) * min(_LARGEST_RMS / float(delta.std()), 1.0)
    slope = (1 + np.abs(delta)) ** (-bend * np.sign(delta))
    mean_slope = slope.mean(dtype=float)
    transformed = modes.from_grid(yeojohnson(delta.ravel(), 1 - bend).reshape(delta.shape))

    # A tracer counts with the slope averaged over its own squared profile, whose transform is the
    # overlap of two spheres of modes. The shot noise of those weights bounds the noise from below.
    separation = modes.k / modes.shell_k[-1]
    overlap = 1 - 3 / 4 * separation + separation**3 / 16
    weight = 1 + modes.to_grid(modes.from_grid(slope) * overlap, size) / mean_slope
    floor = shot_noise * float(np.mean(weight**2 * (1 + delta)))
    return Stabilised(transformed / mean_slope, floor, 1 - bend)
