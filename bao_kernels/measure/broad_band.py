"""The linear part of the damped fit: a broad band under given wiggles, and its likelihood.

Each class names the points (`k`, `mu2`) at which it needs the model, and averages over the modes
of each bin. A design has the shape (..., terms, data).
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre

from bao_kernels.cosmology import WiggleTemplate
from bao_kernels.measure.bao_fit import gaussian_error
from bao_kernels.measure.power import PowerSpectrum
from bao_kernels.measure.redshift_space import MULTIPOLE_WEIGHTS

# P(k, mu) / P(k, 0), roughly, as a function of k and mu^2.
Anisotropy = Callable[[np.ndarray, np.ndarray], np.ndarray]

_REWEIGHTINGS = 6
_LOWEST_MODEL = 0.01  # Of the measured power. A poor fit can stray below zero.
_LOWEST_AT_ANY_MU = 0.2  # Of the monopole. For f = b, Kaiser's formula has 0.54.
_DEPENDENT = 1e-6  # Of the largest variance in a bin.


class MonopoleBand:
    """Real space. A bin's power has the gamma distribution of a Gaussian field."""

    mu2 = np.zeros(1)

    def __init__(self, measured: PowerSpectrum, template: WiggleTemplate, terms: int) -> None:
        self._measured, self.k, self.rank = measured, measured.bins.shell_k, len(measured.bins)
        self.power = measured.power
        self._basis = _radial_basis(self.k, template, terms)
        self.smooth_design = measured.bins.average(self._basis)

    def design(self, wiggles: np.ndarray) -> np.ndarray:
        """Return the design for each of the wiggles (cases, points)."""
        return self.smooth_design + self._measured.bins.average(wiggles[:, None] * self._basis)

    def fit(self, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the best coefficients, and their -2 ln L.

        Least squares with the variance taken from the previous model converge to the maximum.
        """
        measured = self._measured
        total = model = measured.total
        for _ in range(_REWEIGHTINGS):
            weighed = design * (measured.n_modes / model**2)[..., None, :]
            coefficients, model = _least_squares(design, weighed, measured.power)
            model = np.maximum(model + measured.shot_noise, _LOWEST_MODEL * total)
        ratio = total / model
        return coefficients, (ratio - 1 - np.log(ratio)) @ measured.n_modes

    def model(self, coefficients: np.ndarray, wiggles: np.ndarray | float) -> np.ndarray:
        """Return the power in the bins, without shot noise."""
        return self._measured.bins.average(coefficients @ self._basis * (1 + wiggles))

    def error(self, model: np.ndarray) -> np.ndarray:
        """Return the scatter of the measurement about a model."""
        return gaussian_error(model + self._measured.shot_noise, self._measured.n_modes)


class MultipoleBand:
    """Redshift space. The multipoles are Gaussian, and correlated within each bin.

    Designs are in units of the errors, along the principal axes of each bin's covariance. So they
    last only until `adopt` changes it.
    """

    def __init__(
        self, measured: PowerSpectrum, template: WiggleTemplate, terms: int, poles: int,
        anisotropy: Anisotropy | None,
    ) -> None:  # fmt: skip
        assert measured.multipoles is not None
        self._measured, self.power = measured, measured.multipoles[:poles]
        self.k, self.mu2, moments = measured.bins.quadrature()
        weights = MULTIPOLE_WEIGHTS[:poles]
        pairs = np.array([[np.convolve(first, second) for second in weights] for first in weights])
        self._projection = np.einsum("lj,bjn->bln", weights, moments[:, :3])
        self._pair_projection = np.einsum("lmj,bjn->blmn", pairs, moments)

        shape = anisotropy(self.k, self.mu2) if anisotropy else np.ones_like(self.k)
        # All terms share their shapes in mu. Otherwise they could cancel in the fitted multipoles,
        # and yet change the wiggles' amplitude from one direction to another.
        radial = _radial_basis(self.k, template, terms) * shape
        angular = np.polynomial.polynomial.polyval(self.mu2, weights.T)
        self._basis = (angular[:, None, None] * radial).reshape(-1, *self.k.shape)
        self._set_covariance(measured.total[:, None] * shape / self._monopole(shape))

    def adopt(self, coefficients: np.ndarray, wiggles: np.ndarray | float) -> None:
        """Take the covariance from a model. That of the measurement itself would bias the fit."""
        measured = self._measured
        total = self._at_points(coefficients, wiggles) + measured.shot_noise[:, None]
        monopole = np.maximum(self._monopole(total), _LOWEST_MODEL * measured.total[:, None])
        self._set_covariance(np.maximum(total, _LOWEST_AT_ANY_MU * monopole))

    def design(self, wiggles: np.ndarray) -> np.ndarray:
        """Return the design for each of the wiggles (cases, bins, points)."""
        by_bin = wiggles.swapaxes(0, 1) @ self._response
        by_term = by_bin.reshape(len(by_bin), -1, len(self.power)).swapaxes(0, 1)
        return self.smooth_design + by_term.reshape(len(wiggles), *self.smooth_design.shape)

    def fit(self, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the best coefficients, and their χ²."""
        coefficients, model = _least_squares(design, design, self._whitened)
        return coefficients, np.sum((model - self._whitened) ** 2, axis=-1)

    def model(self, coefficients: np.ndarray, wiggles: np.ndarray | float) -> np.ndarray:
        """Return the multipoles (poles, bins), without shot noise."""
        return np.einsum("bln,bn->lb", self._projection, self._at_points(coefficients, wiggles))

    def error(self, model: np.ndarray) -> np.ndarray:
        """Return the scatter of each multipole, in the covariance that was last adopted."""
        return np.sqrt(np.maximum(np.einsum("bll->lb", self.covariance), 0))

    def _at_points(self, coefficients: np.ndarray, wiggles: np.ndarray | float) -> np.ndarray:
        return np.tensordot(coefficients, self._basis, 1) * (1 + wiggles)

    def _monopole(self, values: np.ndarray) -> np.ndarray:
        return np.sum(self._projection[:, 0] * values, axis=1, keepdims=True)

    def _set_covariance(self, total: np.ndarray) -> None:
        variance = gaussian_error(total, self._measured.n_modes[:, None]) ** 2
        self.covariance = np.einsum("blmn,bn->blm", self._pair_projection, variance)
        variances, axes = np.linalg.eigh(self.covariance)
        # The first bins have fewer values of mu than there are multipoles.
        free = variances > _DEPENDENT * variances[:, -1:]
        whiten = axes * (free / np.sqrt(np.where(free, variances, 1)))[:, None]
        self.rank = int(free.sum())
        self._whitened = np.einsum("bla,lb->ba", whiten, self.power).ravel()
        projection = np.einsum("bla,bln->bna", whiten, self._projection)
        response = np.einsum("tbn,bna->bnta", self._basis, projection)
        self.smooth_design = response.sum(axis=1).swapaxes(0, 1).reshape(len(self._basis), -1)
        self._response = response.reshape(*self.k.shape, -1)


def _radial_basis(k: np.ndarray, template: WiggleTemplate, terms: int) -> np.ndarray:
    """Return the smooth spectrum times each polynomial, and last a constant."""
    polynomials = legendre.legvander(2 * (k - k.min()) / np.ptp(k) - 1, terms - 1)
    smooth = template.smooth(k)
    return np.array([*np.moveaxis(polynomials, -1, 0) * smooth / smooth.mean(), np.ones_like(k)])


def _least_squares(
    design: np.ndarray, weighed: np.ndarray, data: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and the model."""
    normal = weighed @ np.swapaxes(design, -1, -2)
    coefficients = np.linalg.solve(normal, (weighed @ data)[..., None])[..., 0]
    return coefficients, np.einsum("...t,...tb->...b", coefficients, design)
