"""What both fits of β to P(k) share: their bins, their grid of β, and their result."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bao_kernels.cosmology import named_scales
from bao_kernels.errors import InputError
from bao_kernels.measure.detection import why_unconstrained

_BETA_STEP = 5e-4
_MARGINAL_POINTS = 601


@dataclass(frozen=True, eq=False, kw_only=True)
class WiggleFit(ABC):
    """A fit of one BAO scale to a power spectrum, or of two to its multipoles.

    Attributes
    ----------
    beta_grid, delta_chi2 : array
        -2 ln L over the prior's range, less its minimum, with one axis for each scale.
    no_wiggle_delta_chi2 : float
        The same for the model without wiggles.
    chi2, degrees_of_freedom
        The goodness of the best fit.
    k, power, error, model, smooth : array
        For each bin: the measurement and its Gaussian error, the best fit, and that fit without
        its wiggles. Powers are in (Mpc/h)³, with the shot noise removed. In redshift space they
        have a row for each multipole.
    """

    beta_grid: np.ndarray
    delta_chi2: np.ndarray
    no_wiggle_delta_chi2: float
    chi2: float
    degrees_of_freedom: int
    k: np.ndarray
    power: np.ndarray
    error: np.ndarray
    model: np.ndarray
    smooth: np.ndarray

    @property
    def posterior(self) -> np.ndarray:
        """The posterior on the grid, relative to its peak."""
        return np.exp(-self.delta_chi2 / 2)

    @property
    def significance(self) -> float:
        """The detection of the wiggles in σ: the root of the χ² that they remove."""
        return max(self.no_wiggle_delta_chi2, 0.0) ** 0.5

    @property
    def verdict(self) -> str:
        """Either "constrained" or "unconstrained"."""
        return "unconstrained" if self.why_unconstrained else "constrained"

    @property
    @abstractmethod
    def why_unconstrained(self) -> str | None:
        """The reason not to quote the errors, if there is one."""

    @abstractmethod
    def marginal(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return an even grid of a scale, and its posterior there, up to a factor."""

    def _why_not(self, name: str, symbol: str) -> str | None:
        grid, weights = self.marginal(name)
        return why_unconstrained(self.significance, grid, (grid[0], grid[-1]), weights, symbol)


@dataclass(frozen=True, eq=False, kw_only=True)
class BaoFit(WiggleFit):
    """A fit of β = r_s / r_fid in real space.

    Attributes
    ----------
    beta, sd : float
        The estimate and its error. Quote them only if `why_unconstrained` is None.
    beta_mc_error, sd_mc_error : float
        How much `beta` and `sd` would change with other mocks behind the templates.
    """

    beta: float
    sd: float
    beta_mc_error: float = 0.0
    sd_mc_error: float = 0.0

    @property
    def best_beta(self) -> float:
        """Where the likelihood is highest."""
        return float(self.beta_grid[np.argmin(self.delta_chi2)])

    @property
    def why_unconstrained(self) -> str | None:
        reason = self._why_not("beta", "β")
        if reason or np.isfinite(self.sd):
            return reason
        return "The parabola through χ² has no minimum. Do not quote an error on β."

    def marginal(self, name: str = "beta") -> tuple[np.ndarray, np.ndarray]:
        return self.beta_grid, self.posterior


class AnisotropicFit(WiggleFit):
    """A fit of β∥ and β⊥, which are the two axes of `delta_chi2`, in this order."""

    @cached_property
    def scales(self) -> dict[str, np.ndarray]:
        """Both β, both α = 1 / β, α_iso and α_AP, by name, at every point of the grid."""
        return named_scales(*np.meshgrid(self.beta_grid, self.beta_grid, indexing="ij"))

    def estimate(self, name: str) -> tuple[float, float]:
        """Return the posterior mean and standard deviation of one of the `scales`."""
        return mean_and_sd(self.scales[name], self.posterior)

    def best(self, name: str) -> float:
        """Return its value where the likelihood is highest."""
        return float(self.scales[name].flat[self.delta_chi2.argmin()])

    def correlation(self, first: str = "beta_parallel", second: str = "beta_perp") -> float:
        """Return the correlation coefficient of two of the `scales`."""
        pair = [self.scales[name].ravel() for name in (first, second)]
        covariance = np.cov(pair, aweights=self.posterior.ravel(), bias=True)
        return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))

    @property
    def why_unconstrained(self) -> str | None:
        return self._why_not("beta_parallel", "β∥") or self._why_not("beta_perp", "β⊥")

    def marginal(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        if name in ("beta_parallel", "beta_perp"):
            return self.beta_grid, self.posterior.sum(axis=int(name == "beta_parallel"))
        values, weights = self.scales[name].ravel(), self.posterior.ravel()
        held = values[weights > 1e-12]
        grid, step = np.linspace(held.min(), held.max(), _MARGINAL_POINTS, retstep=True)
        edges = grid[0] - step / 2, grid[-1] + step / 2
        return grid, np.histogram(values, _MARGINAL_POINTS, edges, weights=weights)[0]


def mean_and_sd(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the first two moments of a posterior on a grid."""
    mean = np.average(values, weights=weights)
    return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))


def fit_edges(k_max: float, k_min: float = 0.02, width: float = 0.005) -> np.ndarray:
    """Return linear bin edges in h/Mpc that end at `k_max`, as near `width` apart as can be."""
    if not (0 <= k_min < k_max < np.inf and 0 < width <= k_max - k_min):
        raise InputError(
            f"No bin of width {width:g} fits between k_min = {k_min:g} and k_max = {k_max:g} h/Mpc."
        )
    return np.linspace(k_min, k_max, round((k_max - k_min) / width) + 1)


def beta_grid(bounds: tuple[float, float], scales: int = 1) -> np.ndarray:
    """Return the values of β at which a fit of so many scales evaluates its likelihood."""
    low, high = bounds
    if not 0.5 <= low < high <= 1.5:
        raise InputError(f"The bounds of beta must ascend within 0.5 to 1.5, not {bounds}.")
    return np.linspace(low, high, max(round((high - low) / (scales * _BETA_STEP)), 100) + 1)


def gaussian_error(total_power: np.ndarray, n_modes: np.ndarray) -> np.ndarray:
    """Return the scatter of a bin's power, noise included, for a Gaussian field (eq. 6.3)."""
    return total_power * np.sqrt(2 / n_modes)
