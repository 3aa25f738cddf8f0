"""What both fits of β to P(k) share: their bins, their grid of β, and their result."""

from dataclasses import dataclass

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.measure.detection import why_unconstrained

_BETA_STEP = 5e-4


@dataclass(frozen=True, eq=False)
class BaoFit:
    """A fit of β = r_s / r_fid to a power spectrum.

    Attributes
    ----------
    beta, sd : float
        The estimate and its error. Quote them only if `why_unconstrained` is None.
    beta_grid, delta_chi2 : array
        -2 ln L over the prior's range, less its minimum.
    no_wiggle_delta_chi2 : float
        The same for the model without wiggles.
    chi2, degrees_of_freedom
        The goodness of the best fit.
    k, power, error, model, smooth : array
        For each bin: the measurement and its Gaussian error, the best fit, and that fit without
        its wiggles. Powers are in (Mpc/h)³, with the shot noise removed.
    beta_mc_error, sd_mc_error : float
        How much `beta` and `sd` would change with other mocks behind the templates.
    """

    beta: float
    sd: float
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
    beta_mc_error: float = 0.0
    sd_mc_error: float = 0.0

    @property
    def best_beta(self) -> float:
        """Where the likelihood is highest."""
        return float(self.beta_grid[np.argmin(self.delta_chi2)])

    @property
    def significance(self) -> float:
        """The detection of the wiggles in σ: the root of the χ² that they remove."""
        return max(self.no_wiggle_delta_chi2, 0.0) ** 0.5

    @property
    def why_unconstrained(self) -> str | None:
        """The reason not to quote the error, if there is one."""
        bounds = self.beta_grid[0], self.beta_grid[-1]
        weights = np.exp(-self.delta_chi2 / 2)
        reason = why_unconstrained(self.significance, self.beta_grid, bounds, weights)
        if reason or np.isfinite(self.sd):
            return reason
        return "The parabola through χ² has no minimum. Do not quote an error on β."

    @property
    def verdict(self) -> str:
        """Either "constrained" or "unconstrained"."""
        return "unconstrained" if self.why_unconstrained else "constrained"


def fit_edges(k_max: float, k_min: float = 0.02, width: float = 0.005) -> np.ndarray:
    """Return linear bin edges in h/Mpc that end at `k_max`, as near `width` apart as can be."""
    if not (0 <= k_min < k_max < np.inf and 0 < width <= k_max - k_min):
        raise InputError(
            f"No bin of width {width:g} fits between k_min = {k_min:g} and k_max = {k_max:g} h/Mpc."
        )
    return np.linspace(k_min, k_max, round((k_max - k_min) / width) + 1)


def beta_grid(bounds: tuple[float, float]) -> np.ndarray:
    """Return the values of β at which a fit evaluates its likelihood."""
    low, high = bounds
    if not 0.5 <= low < high <= 1.5:
        raise InputError(f"The bounds of beta must ascend within 0.5 to 1.5, not {bounds}.")
    return np.linspace(low, high, max(round((high - low) / _BETA_STEP), 100) + 1)


def gaussian_error(total_power: np.ndarray, n_modes: np.ndarray) -> np.ndarray:
    """Return the scatter of a bin's power, noise included, for a Gaussian field (eq. 6.3)."""
    return total_power * np.sqrt(2 / n_modes)
