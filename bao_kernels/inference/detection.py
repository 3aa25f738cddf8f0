"""How strongly the draws of a chain detect the wiggles."""

from collections.abc import Mapping

import numpy as np


def wiggle_significance(stats: Mapping[str, np.ndarray]) -> float:
    """Return the square root of the chi-squared that the wiggles gain over none, or 0.

    Let a multiply the wiggles, so that the chain runs at a = 1. The posterior mean of the score is
    the slope of the marginal log likelihood there, and the information is its curvature. That
    parabola is followed to a = 0. If their strength is free, a multiplies that of each draw.
    """
    gain = np.mean(stats["wiggle_information"]) + 2 * np.mean(stats["wiggle_score"])
    return float(np.sqrt(max(gain, 0.0)))
