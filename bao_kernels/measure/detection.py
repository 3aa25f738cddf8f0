"""Whether a posterior of β is a measurement: are the wiggles there, and is the prior idle?"""

import numpy as np

DETECTION_THRESHOLD = 2.0  # Standard deviations.
_EDGE_WIDTH = 0.05  # Of the prior's range, on each side.
_EDGE_SHARE = 0.025  # Of the posterior.


def why_unconstrained(
    significance: float,
    beta: np.ndarray,
    bounds: tuple[float, float],
    weights: np.ndarray | None = None,
    name: str = "β",
) -> str | None:
    """Return the reason not to quote an error, given draws of β or a grid with its weights."""
    if not significance >= DETECTION_THRESHOLD:
        return (
            f"The wiggles are not detected: {significance:.2f}σ, where "
            f"{DETECTION_THRESHOLD:g}σ is needed. Do not quote an error on β."
        )
    low, high = bounds
    margin = _EDGE_WIDTH * (high - low)
    if np.average((beta < low + margin) | (beta > high - margin), weights=weights) > _EDGE_SHARE:
        return (
            f"{name} reaches the edges of its prior, {low:g} to {high:g}. Do not quote its error."
        )
    return None
