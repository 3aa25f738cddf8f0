"""How well a model does: the paper's three performance metrics, and its breakdown scale.

The definitions are the usual ones, and were not checked against the paper's equations.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

_OUTSIDE = (1 - 0.6826895, 1 - 0.9544997)


class Performance(NamedTuple):
    """The metrics of one fit, with the 68% and 95% limits that a perfect model would keep."""

    figure_of_bias: float
    figure_of_bias_68: float
    figure_of_bias_95: float
    figure_of_merit: float
    goodness_of_fit: float
    goodness_of_fit_68: float
    goodness_of_fit_95: float

    @property
    def criterion(self) -> float:
        """The sum that decides the breakdown scale."""
        return (
            self.figure_of_bias / self.figure_of_bias_68
            + self.goodness_of_fit / self.goodness_of_fit_95
        )


def performance(draws: np.ndarray, truth: np.ndarray, chi2: float, dof: int) -> Performance:
    """Judge draws of shape (parameter, draw) against the true values, and a total χ²."""
    covariance = np.atleast_2d(np.cov(draws))
    offset = draws.mean(axis=1) - truth
    bias_68, bias_95 = np.sqrt(chdtri(len(truth), _OUTSIDE)).tolist()
    fit_68, fit_95 = (chdtri(dof, [0.32, 0.05]) / dof - 1).tolist()
    if (volume := np.linalg.det(covariance / np.outer(truth, truth))) > 0:
        bias, merit = float(np.sqrt(offset @ np.linalg.solve(covariance, offset))), volume**-0.5
    else:  # Chains that never moved.
        bias = merit = np.nan
    return Performance(bias, bias_68, bias_95, float(merit), chi2 / dof - 1, fit_68, fit_95)


def breakdown_scale(
    k_max: Sequence[float], criteria: Sequence[float], threshold: float
) -> float | None:
    """Return the smallest k_max whose `Performance.criterion` exceeds the threshold, if any."""
    return min((k for k, c in zip(k_max, criteria, strict=True) if c > threshold), default=None)
