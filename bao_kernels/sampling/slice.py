"""Univariate slice sampling with stepping out (Neal 2003)."""

from collections.abc import Callable

import numpy as np

_MOST_WIDTHS = 50


def slice_step(
    rng: np.random.Generator,
    x: float,
    log_density: float,
    target: Callable[[float], float],
    width: float,
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> float:
    """Move from `x`, whose log density is given. The last call of `target` is at the result."""
    level = log_density - rng.exponential()
    left = x - width * rng.random()
    right = left + width
    steps_left = int(rng.integers(_MOST_WIDTHS))
    for _ in range(steps_left):
        if left <= bounds[0] or not target(left) >= level:
            break
        left -= width
    for _ in range(_MOST_WIDTHS - 1 - steps_left):
        if right >= bounds[1] or not target(right) >= level:
            break
        right += width
    left, right = max(left, bounds[0]), min(right, bounds[1])
    while True:
        proposal = rng.uniform(left, right)
        # Rounding in the target can put even x below the level; the interval then closes on x.
        if target(proposal) >= level or right - left < 1e-12 * width:
            return proposal
        left, right = (proposal, right) if proposal < x else (left, proposal)
