"""The posterior of cosmology and bias, given measured spectra and flat priors."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bao_kernels.cosmology import growth_factor
from bao_kernels.one_loop import kernels
from bao_kernels.one_loop.bias import BiasModel
from bao_kernels.one_loop.theory import BinnedTerms, Theory

COSMOLOGY = ("h", "omega_c", "As_1e9")


class Measurement(NamedTuple):
    """(bin, spectrum) power, its (bin, spectrum, spectrum) covariance, and each bin's mean k²."""

    power: np.ndarray
    covariance: np.ndarray
    k2: np.ndarray


class OneLoopPosterior:
    """A position holds the parameters in the order of `priors`; `fixed` has any others."""

    def __init__(
        self,
        data: Measurement,
        theory: Theory,
        terms: BinnedTerms,
        bias: BiasModel,
        priors: Mapping[str, tuple[float, float]],
        fixed: Mapping[str, float],
        sigma8_today: bool = False,
    ) -> None:
        self.names = tuple(priors)
        self.bounds = np.array(list(priors.values()), dtype=float)
        self._data, self._theory, self._bias = data, theory, bias
        self._terms = lru_cache(maxsize=1)(terms)  # A step asks twice for one cosmology.
        self._limits, self._fixed = list(priors.values()), dict(fixed)
        self._sigma8_today = sigma8_today
        self._whitening = np.linalg.inv(np.linalg.cholesky(data.covariance))

    def contains(self, position: np.ndarray) -> bool:
        """Whether the prior allows a position."""
        for value, (low, high) in zip(position.tolist(), self._limits, strict=True):
            if not low <= value <= high:
                return False
        return True

    def log_density(self, position: np.ndarray) -> float:
        """Return -χ²/2 inside the prior, and -inf outside."""
        if not self.contains(position):
            return -math.inf
        residuals = self.residuals(position)
        return -0.5 * float(residuals.dot(residuals))

    def residuals(self, position: np.ndarray) -> np.ndarray:
        """Return the data less the model, whitened so that their squares sum to χ²."""
        return kernels.whitened(self.predict(position), self._data.power, self._whitening)

    def predict(self, position: np.ndarray) -> np.ndarray:
        """Return the model averaged over each bin, with shape (bin, spectrum)."""
        values, sigma8, terms = self._evaluate(position)
        coefficients = np.array(self._bias.coefficients(values, sigma8))
        return kernels.model_power(coefficients, terms, self._data.k2)

    def best_mix(
        self, position: np.ndarray, changes: Mapping[str, float], penalty: float
    ) -> np.ndarray:
        """Return the multiple s of each change that minimises χ² + penalty s², to linear order.

        A change takes one nuisance parameter from the position to the given value.
        """
        values, sigma8, terms = self._evaluate(position)
        variants = [values, *(values | {name: value} for name, value in changes.items())]
        coefficients = np.array([self._bias.coefficients(v, sigma8) for v in variants])
        return kernels.least_squares_step(
            coefficients, terms, self._data.k2, self._data.power, self._whitening, penalty
        )

    def derived(self, position: np.ndarray) -> dict[str, float]:
        """Return Ω_m, the σ8 that scales the bias parameters, and those parameters unscaled."""
        values, sigma8, _ = self._evaluate(position)
        derived = {"Omega_m": self._matter_fraction(values), "sigma8": sigma8}
        if self._bias.spectra == "mm":
            return derived
        names = ("b1", "b2", "gamma2", "gamma21")
        return derived | dict(zip(names, self._bias.biases(values, sigma8), strict=True))

    def _evaluate(self, position: np.ndarray) -> tuple[dict[str, float], float, np.ndarray]:
        values = dict(zip(self.names, position.tolist(), strict=True), **self._fixed)
        sigma8, terms = self._terms(values["h"], values["omega_c"], values["As_1e9"])
        if self._sigma8_today:
            sigma8 /= growth_factor(self._matter_fraction(values), self._theory.redshift)
        return values, sigma8, terms

    def _matter_fraction(self, values: Mapping[str, float]) -> float:
        return (values["omega_c"] + self._theory.omega_b) / values["h"] ** 2
