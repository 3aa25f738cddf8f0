"""The paper's fit of β to P(k): mock-mean templates, Gaussian covariance and a parabola."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from scipy.interpolate import CubicSpline

from bao_kernels.errors import InputError
from bao_kernels.measure.bao_fit import BaoFit, beta_grid, gaussian_error
from bao_kernels.measure.power import PowerSpectrum

_PARABOLA_DELTA_CHI2 = 4.0


class MockTemplates(NamedTuple):
    """Spectra of mocks, with the shot noise removed, in the bins of the measurement.

    `level` (samples, bins) is at `beta0`. `shape` (samples, β, bins) gives the change with β: each
    sample shares its random numbers between `betas` and, in a last row, mocks without wiggles.
    All samples are independent of each other.
    """

    betas: np.ndarray
    shape: np.ndarray
    beta0: float
    level: np.ndarray


def fit_mock_templates(measured: PowerSpectrum, templates: MockTemplates) -> BaoFit:
    """Return the minimum of the parabola and where it has risen by 1 (Babić et al., eq. 6.2).

    Everything but β is fixed, and the covariance is that of the template at `beta0` (eq. 6.3).
    The parabola is fitted where Δχ² < 4. Monte Carlo errors are from a jackknife of the samples.
    """
    _check(templates, len(measured.power))
    betas, shapes, beta0, levels = templates
    grid, shape, level = beta_grid((betas[0], betas[-1])), shapes.mean(axis=0), levels.mean(axis=0)
    noise = measured.shot_noise
    error = gaussian_error(level + noise, measured.n_modes)

    def models(shape: np.ndarray, level: np.ndarray, at: np.ndarray) -> np.ndarray:
        """Return the template at each β of `at`, and then the one without wiggles."""
        spline = CubicSpline(betas, shape[:-1])
        unscaled = np.vstack([spline(at), shape[-1]]) + noise
        return unscaled * (level + noise) / (spline(beta0) + noise) - noise

    def chi2(model: np.ndarray) -> np.ndarray:
        return np.sum(((measured.power - model) / error) ** 2, axis=-1)

    on_grid = models(shape, level, grid)
    curve = chi2(on_grid[:-1])
    valley = grid[_around_minimum(curve)]

    def estimate(shape: np.ndarray, level: np.ndarray) -> tuple[float, float]:
        return _parabola(valley, chi2(models(shape, level, valley)[:-1]))

    beta, sd = estimate(shape, level)
    beta_mc_error, sd_mc_error = np.sqrt(
        _jackknife_variance(shapes, lambda other: estimate(other, level))
        + _jackknife_variance(levels, lambda other: estimate(shape, other))
    )
    return BaoFit(
        beta=beta,
        sd=sd,
        beta_grid=grid,
        delta_chi2=curve - curve.min(),
        no_wiggle_delta_chi2=float(chi2(on_grid[-1]) - curve.min()),
        chi2=float(curve.min()),
        degrees_of_freedom=len(error) - 1,
        k=measured.k_mean,
        power=measured.power,
        error=error,
        model=on_grid[curve.argmin()],
        smooth=on_grid[-1],
        beta_mc_error=float(beta_mc_error),
        sd_mc_error=float(sd_mc_error),
    )


def _check(templates: MockTemplates, bins: int) -> None:
    betas, shape, beta0, level = templates
    if shape.shape[1:] != (len(betas) + 1, bins) or level.shape[1:] != (bins,):
        raise InputError(
            f"Templates for {len(betas)} values of β and {bins} bins cannot have the shapes "
            f"{shape.shape} and {level.shape}."
        )
    if min(len(shape), len(level)) < 2:
        raise InputError("The templates need at least two samples each of shape and level.")
    if not betas[0] <= beta0 <= betas[-1]:
        raise InputError(f"β = {beta0:g} is outside the range {betas[0]:g} to {betas[-1]:g}.")


def _jackknife_variance(
    samples: np.ndarray, of_mean: Callable[[np.ndarray], tuple[float, float]]
) -> np.ndarray:
    left_out = (samples.sum(axis=0) - samples) / (len(samples) - 1)
    return (len(samples) - 1) * np.var([of_mean(mean) for mean in left_out], axis=0)


def _around_minimum(curve: np.ndarray) -> slice:
    """Return the deepest valley, without any other that is nearly as deep."""
    best = int(curve.argmin())
    high = np.flatnonzero(curve - curve[best] > _PARABOLA_DELTA_CHI2)
    start = high[high < best].max(initial=-1) + 1
    stop = high[high > best].min(initial=len(curve))
    return slice(max(min(start, best - 2), 0), max(stop, best + 3))


def _parabola(beta: np.ndarray, chi2: np.ndarray) -> tuple[float, float]:
    """Return the vertex and the half-width at Δχ² = 1, or NaN if it has no minimum."""
    centre = beta.mean()
    _, slope, curvature = polynomial.polyfit(beta - centre, chi2, 2)
    if curvature <= 0:
        return np.nan, np.nan
    return float(centre - slope / (2 * curvature)), float(curvature**-0.5)
