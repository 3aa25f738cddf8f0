"""Coordinates in which the posterior's curved degeneracies are straight.

The model is quadratic in b2, so b1 and the parameters that enter linearly follow it along thin
parabolas, where a random walk stalls. Chains therefore move those parameters relative to their
best values for the cosmology, b2 and γ2 at hand. This is a shear: it has unit Jacobian and leaves
the posterior as it is, however roughly the best values are known.
"""

import math

import numpy as np

from bao_kernels.one_loop.optima import Optima
from bao_kernels.one_loop.posterior import COSMOLOGY, OneLoopPosterior

_LEADING = (*COSMOLOGY, "b2_sigma8_2", "gamma2_sigma8_2")
_STEP = 1e-4  # Of a prior's width, for derivatives.


class Straightened:
    """The posterior at sheared points. The model is linearised about the position `centre`."""

    def __init__(self, posterior: OneLoopPosterior, centre: np.ndarray) -> None:
        self._posterior, self._centre = posterior, centre
        self._follows = np.array([name not in _LEADING for name in posterior.names])
        self._steps = _STEP * np.ptp(posterior.bounds, axis=1)
        self._to_shift = np.diag(self._steps)[:, self._follows]
        self._stepped = {
            name: float(centre[i] + self._steps[i])
            for i, name in enumerate(posterior.names)
            if self._follows[i]
        }

    def log_density(self, point: np.ndarray) -> float:
        """Return the posterior's log density at the position of a point."""
        anchor = np.where(self._follows, self._centre, point)
        if not self._posterior.contains(anchor):
            return -math.inf
        return self._posterior.log_density(point + self._shift(anchor))

    def position(self, point: np.ndarray) -> np.ndarray:
        """Return the parameters at a point."""
        return point + self._shift(np.where(self._follows, self._centre, point))

    def point(self, position: np.ndarray) -> np.ndarray:
        """Invert `position`."""
        return 2 * position - self.position(position)

    def optima(self, optima: Optima) -> Optima:
        """Return the peaks and their covariances in these coordinates."""
        points = np.array([self.point(peak) for peak in optima.positions])
        moved = [[self.point(x) for x in peak + np.diag(self._steps)] for peak in optima.positions]
        slopes = (moved - points[:, None]) / self._steps[:, None]
        return Optima(points, slopes.mT @ optima.covariances @ slopes)

    def _shift(self, anchor: np.ndarray) -> np.ndarray | float:
        if not self._stepped:
            return 0.0
        # The penalty is a Gaussian as wide as the prior, for where the data say little.
        return self._to_shift.dot(self._posterior.best_mix(anchor, self._stepped, 12 * _STEP**2))
