"""The first part of warm-up: bring the nuisance parameters near their posterior.

Far from it, their forces are hundreds of standard deviations strong, and a joint trajectory would
be rejected at any useful step size. So the field moves alone, and between its trajectories the
parameters take a Newton step with momentum, carrying the field along.
"""

import numpy as np

from bao_kernels.inference.coordinates import Coordinates, Extra
from bao_kernels.inference.posterior import BETA

KN = dict(momentum=0.7, gain=1.0, largest=0.15)


def newton_step(
    coordinates: Coordinates, extra: Extra, velocity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the next parameters and their velocity. Beta stays where it is."""
    geometry, bounds, parameters = coordinates.geometry, coordinates.bounds, extra.point.parameters
    free = bounds.release(parameters)
    _, log_slopes, log_slopes_cot = bounds.constrain(free)
    force = extra.parameters_cot * np.exp(log_slopes) + log_slopes_cot
    velocity = (
        KN["momentum"] * velocity + KN["gain"] * geometry.steps @ (force @ geometry.steps) / 1.5**2
    )
    velocity[BETA] = 0
    stretch = np.tensordot(velocity, geometry.responses, 1)
    bounded = np.isfinite(bounds.lower)
    velocity /= max(1, max(np.abs(stretch).max(), np.abs(velocity[bounded]).max()) / KN["largest"])
    moved = bounds.constrain(free + velocity)[0]
    return moved, moved - parameters
