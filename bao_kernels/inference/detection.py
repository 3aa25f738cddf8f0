"""Whether a posterior of beta is a measurement: are the wiggles there, and is the prior idle?"""

from collections.abc import Mapping

import numpy as np

DETECTION_THRESHOLD = 2.0  # Standard deviations.
_EDGE_WIDTH = 0.05  # Of the prior's range, on each side.
_EDGE_SHARE = 0.025  # Of the draws.


def wiggle_significance(stats: Mapping[str, np.ndarray]) -> float:
    """Return the square root of the chi-squared that the wiggles gain over none, or 0.

    Let a multiply the wiggles, so that the chain runs at a = 1. The posterior mean of the score is
    the slope of the marginal log likelihood there, and the information is its curvature. That
    parabola is followed to a = 0.
    """
    gain = np.mean(stats["wiggle_information"]) + 2 * np.mean(stats["wiggle_score"])
    return float(np.sqrt(max(gain, 0.0)))


def reaches_prior_edges(beta: np.ndarray, bounds: tuple[float, float]) -> bool:
    """Say whether enough draws lie next to the bounds for those to shape the error bar."""
    margin = _EDGE_WIDTH * (bounds[1] - bounds[0])
    beta = np.asarray(beta)
    return bool(np.mean((beta < bounds[0] + margin) | (beta > bounds[1] - margin)) > _EDGE_SHARE)
