"""Find the posterior's peaks. The model is quadratic in b2, so there are often two."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from bao_kernels.one_loop.posterior import OneLoopPosterior

_STARTS = 32
_RELEVANT_CHI2 = 12.0  # Above the best, beyond which a peak holds no weight.


class Optima(NamedTuple):
    """Positions of the peaks that matter, best first, and a rough covariance around each."""

    positions: np.ndarray
    covariances: np.ndarray


def find_optima(
    posterior: OneLoopPosterior, guess: Mapping[str, float], rng: np.random.Generator
) -> Optima:
    """Descend from random points of the prior, of which half begin with the guessed parameters."""
    low, high = posterior.bounds.T
    starts = rng.uniform(low, high, (_STARTS, len(low)))
    for name in guess.keys() & posterior.names:
        starts[::2, posterior.names.index(name)] = guess[name]
    fits = [
        least_squares(
            posterior.residuals, start, bounds=(low, high), x_scale=high - low, max_nfev=200
        )
        for start in starts.clip(low, high)
    ]
    fits.sort(key=lambda fit: fit.cost)
    positions: list[np.ndarray] = []
    precisions: list[np.ndarray] = []
    for fit in fits:
        is_new = all(
            (fit.x - peak) @ precision @ (fit.x - peak) > 1
            for peak, precision in zip(positions, precisions, strict=True)
        )
        if is_new and 2 * (fit.cost - fits[0].cost) < _RELEVANT_CHI2:
            positions.append(fit.x)
            # The prior's own variance bounds the directions that the data leave free.
            precisions.append(fit.jac.T @ fit.jac + np.diag(12 / (high - low) ** 2))
    return Optima(np.array(positions), np.linalg.inv(precisions))
