"""The schedule of warm-up, and the moves that only warm-up makes.

1. Settle: the field leaves its linear-theory start, at a fixed noise level.
2. Approach: the field still moves alone, and between its trajectories the nuisance parameters
   take Newton steps. Their forces are still too strong for a joint trajectory to be accepted.
3. Tune: the exact sampler runs, while its geometry and step size are refined.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from bao_kernels.inference.coordinates import Coordinates, Extra
from bao_kernels.inference.posterior import FieldLevelPosterior, Point
from bao_kernels.inference.tuning import PARAMETER_SPEED

BLOCK = 8  # Iterations between measurements of the geometry.
SETTLED = 2 * BLOCK
SHORTEST = 5 * BLOCK
_MOMENTUM = 0.7  # The posterior is several times wider than its curvature at fixed z suggests.
_LARGEST_STRETCH = 0.15  # In f, and in the logarithm of the noise or of the field's factors.


def default_length(unknowns: int) -> int:
    """Give small problems more iterations: they cost little, and are less Gaussian."""
    return BLOCK * int(np.clip(250 / unknowns**0.25, 10, 20))


class LaggedMean(NamedTuple):
    """A mean of the field that leaves out the latest block of draws, and fades the oldest.

    A centre that is still correlated with the chain's state makes z look too small. The Jacobian
    then pushes on the parameters with a force that grows with the number of modes.
    """

    mean: Any = 0.0
    weight: int = 0
    resting: Any = 0.0
    current: Any = 0.0

    def including(self, delta: np.ndarray, iteration: int) -> Self:
        """Add the field that an iteration ended with."""
        if iteration < BLOCK // 2:
            return self
        length = BLOCK if iteration >= BLOCK else BLOCK // 2
        current = self.current + delta / length
        if (iteration + 1) % BLOCK:
            return self._replace(current=current)
        if iteration < BLOCK:
            return self._replace(resting=current, current=0.0)
        weight = min(self.weight, iteration // 4) + BLOCK
        mean = self.mean + (self.resting - self.mean) * (BLOCK / weight)
        return self._replace(mean=mean, weight=weight, resting=current, current=0.0)


def newton_step(
    posterior: FieldLevelPosterior, coordinates: Coordinates, extra: Extra, velocity: np.ndarray
) -> Point:
    """Move the nuisance parameters uphill with momentum, carrying the field along."""
    geometry, bounds, point = coordinates.geometry, coordinates.bounds, extra.point
    free = bounds.release(point.parameters)
    _, log_slopes, log_slopes_cot = bounds.constrain(free)
    force = extra.parameters_cot * np.exp(log_slopes) + log_slopes_cot
    move = _MOMENTUM * velocity + geometry.steps @ (force @ geometry.steps) / PARAMETER_SPEED**2
    move[posterior.wiggling] = 0
    direct = move[posterior.growth.start : posterior.noise.stop]
    stretches = np.append(np.tensordot(move, geometry.responses, 1), direct)
    move /= max(1, np.abs(stretches).max() / _LARGEST_STRETCH)
    parameters, _, _ = bounds.constrain(free + move)
    return posterior(coordinates.carry(point, parameters), parameters)[0]
