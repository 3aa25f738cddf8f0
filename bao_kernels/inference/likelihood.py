"""The EFT likelihood (Babić et al., eqs. 2.17 to 2.19), from products summed over shells."""

from typing import NamedTuple

import numpy as np


class BiasFit(NamedTuple):
    """The Gaussian posterior of the bias coefficients, given the operators and the noise."""

    mean: np.ndarray
    root: np.ndarray  # The covariance is root @ root.T.

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self.mean + self.root @ rng.standard_normal(len(self.mean))


class Likelihood(NamedTuple):
    """The log likelihood times the bias prior, up to a constant, and its derivatives.

    The cotangent of field a is the sum over b of `field_factors`[shell, a, b] times field b,
    where the fields are the operators followed by the data.
    """

    log_density: float
    field_factors: np.ndarray
    log_variance_cot: np.ndarray
    bias_cot: np.ndarray


class EFTLikelihood:
    """Gaussian noise, independent between modes, on a sum of operators.

    `gram` (shells, fields, fields) holds Re(f_a conj(f_b)) summed over each shell's packed modes,
    and `variance` is P_eps / V for each shell.
    """

    def __init__(
        self, counts: np.ndarray, bias_mean: np.ndarray, bias_precision: np.ndarray
    ) -> None:
        self._counts, self._mean, self._precision = counts, bias_mean, bias_precision

    def fit_bias(self, gram: np.ndarray, variance: np.ndarray) -> BiasFit:
        return self._fit(self._weigh(gram, variance))

    def __call__(
        self, gram: np.ndarray, variance: np.ndarray, bias: np.ndarray | None
    ) -> Likelihood:
        """Evaluate at the given coefficients, or integrate over them if there are none."""
        weighed = self._weigh(gram, variance)
        second_moment, volume = np.zeros_like(weighed), 0.0
        if bias is None:
            bias, root = self._fit(weighed)
            second_moment[:-1, :-1] = root @ root.T
            volume = np.log(root.diagonal()).sum()
        residual = np.append(bias, -1.0)
        second_moment += np.outer(residual, residual)
        pull = self._precision * (bias - self._mean)
        chi2 = residual @ weighed @ residual + pull @ (bias - self._mean)
        residual_power = gram.reshape(len(gram), -1) @ second_moment.ravel()
        return Likelihood(
            log_density=volume - chi2 / 2 - self._counts @ np.log(variance),
            field_factors=np.multiply.outer(-2 / variance, second_moment),
            log_variance_cot=residual_power / variance - self._counts,
            bias_cot=-(weighed @ residual)[:-1] - pull,
        )

    @staticmethod
    def _weigh(gram: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return (2 / variance @ gram.reshape(len(gram), -1)).reshape(gram.shape[1:])

    def _fit(self, weighed: np.ndarray) -> BiasFit:
        precision = weighed[:-1, :-1] + np.diag(self._precision)
        try:
            root = np.linalg.inv(np.linalg.cholesky(precision)).T
        except np.linalg.LinAlgError:  # Only on a lost trajectory, which NaN then rejects.
            root = np.full_like(precision, np.nan)
        return BiasFit(root @ (root.T @ (weighed[:-1, -1] + self._precision * self._mean)), root)
