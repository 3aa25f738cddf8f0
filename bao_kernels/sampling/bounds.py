"""A smooth map from the real line to an interval, for samplers that follow gradients."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit


class SoftBounds(NamedTuple):
    """The identity, except within a few `width` of the bounds, which may be infinite.

    A posterior that presses against a bound keeps a scale of `width` in the free coordinate,
    however hard it presses, so one step size serves both there and in the interior.
    """

    lower: np.ndarray
    upper: np.ndarray
    width: np.ndarray

    def constrain(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the values, ln(d value / d free) up to a constant, and the slope of that."""
        above, below = (free - self.lower) / self.width, (self.upper - free) / self.width
        value = free + self.width * (log_expit(below) - log_expit(above))
        log_slope = log_expit(above) + log_expit(below) + np.log(-np.expm1(-above - below))
        return (
            np.clip(value, self.lower, self.upper),
            log_slope,
            (expit(-above) - expit(-below)) / self.width,
        )

    def release(self, value: np.ndarray) -> np.ndarray:
        """Invert `constrain`."""
        gaps = np.array([value - self.lower, self.upper - value]) / self.width
        above, below = np.log(-np.expm1(-np.maximum(gaps, 1e-12)))
        return value + self.width * (above - below)
