"""The usual fit of β to P(k): damped wiggles on a broad band that is marginalised.

P(k) - V/N = [P_smooth(k) (c_0 + c_1 k + ...) + a] [1 + w(k, β) exp(-k² Σ² / 2)]

In redshift space β² = β∥² μ² + β⊥² (1 - μ²), and likewise Σ². The first bracket takes a Kaiser
factor, and each of c and a is a polynomial in μ², with a term for each multipole.
"""

from itertools import product
from math import ceil
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp, spherical_jn

from bao_kernels.cosmology import LinearSpectrum, WiggleTemplate, scale_along
from bao_kernels.errors import InputError
from bao_kernels.measure.bao_fit import AnisotropicFit, BaoFit, beta_grid, mean_and_sd
from bao_kernels.measure.bins import Bins
from bao_kernels.measure.broad_band import Anisotropy, MonopoleBand, MultipoleBand
from bao_kernels.measure.power import PowerSpectrum

Damping = float | tuple[float, float]  # Σ, or (Σ∥, Σ⊥), in Mpc/h.

_NODE_STRIDE = 8  # The likelihood is smooth in β, so it is splined between these points.
_NODES_PER_WIGGLE = 16  # With two scales: while the last wiggle moves by one period.
# For one scale and for two, in units of the prior's width.
_DAMPING_NODES = {1: np.linspace(-4, 4, 25), 2: np.linspace(-3, 3, 9)}
_COVARIANCE_ROUNDS = 3
_SPARE_BINS = 3
_WIGGLE_PERIOD = 0.06  # h/Mpc
_MOST_TERMS = 8


def fit_damped_wiggles(
    measured: PowerSpectrum,
    template: WiggleTemplate,
    *,
    damping: Damping,
    damping_sd: float = 2.0,
    terms: int | None = None,
    bounds: tuple[float, float] = (0.8, 1.2),
    anisotropy: Anisotropy | None = None,
    hexadecapole: bool = True,
) -> BaoFit | AnisotropicFit:
    """Return the posterior of β, or for multipoles of β∥ and β⊥, for flat priors within `bounds`.

    Parameters
    ----------
    measured : PowerSpectrum
        All its bins are fitted, and the model is averaged over the modes of each.
    damping, damping_sd
        The Gaussian prior on Σ ≥ 0, in Mpc/h. See `expected_damping`. A width of 0 fixes Σ.
        Multipoles need the two centres (Σ∥, Σ⊥), whose priors are independent.
    terms : int, optional
        The coefficients c of the polynomial. By default `default_terms`.
    anisotropy : callable, optional
        For multipoles: the Kaiser factor, given k and μ². It need only be rough.
    hexadecapole : bool
        For multipoles: whether to fit l = 4 as well as 0 and 2.

    Notes
    -----
    The likelihood is that of a Gaussian field, for which a bin's power has a gamma distribution.
    With many modes this is χ² with the covariance 2 P² / modes, and with few it stays unbiased.
    Multipoles have χ² with the Gaussian covariance of the best fit, found by iteration.
    The broad band is maximised over, which marginalises it under Jeffreys' prior.
    """
    terms = default_terms(measured.bins) if terms is None else terms
    centres = np.array(damping, float, ndmin=1)
    _check(measured, centres, damping_sd, terms)
    scales, band = len(centres), _band(measured, template, terms, anisotropy, hexadecapole)
    grid = beta_grid(bounds, scales)
    nodes = np.linspace(*bounds, _node_count(grid, scales, measured.k_hi[-1]))

    def along(values: Any) -> np.ndarray:
        """Return β or Σ in the direction of each of the band's points."""
        return scale_along(band.mu2, values[0], values[-1])

    def envelope(sigmas: np.ndarray) -> np.ndarray:
        return np.exp(-((band.k * along(sigmas)) ** 2) / 2)

    undamped = np.array([template.wiggles(band.k, along(x)) for x in product(nodes, repeat=scales)])
    pulls = np.array([*product(_DAMPING_NODES[scales] if damping_sd else [0.0], repeat=scales)])
    pulls = pulls[np.all(centres + damping_sd * pulls >= 0, axis=1)]
    envelopes = np.array([envelope(centres + damping_sd * pull) for pull in pulls])
    log_prior = -np.sum(pulls**2, axis=1) / 2
    log_prior -= logsumexp(log_prior)
    if isinstance(band, MultipoleBand):
        _settle_covariance(band, undamped, envelopes, log_prior)

    deviances = np.array([band.fit(band.design(envelopes * each))[1] for each in undamped])
    curve = -2 * logsumexp(log_prior - deviances / 2, axis=1).reshape([len(nodes)] * scales)
    for axis in range(scales):
        curve = CubicSpline(nodes, curve, axis)(grid)

    peak = grid[[*np.unravel_index(curve.argmin(), curve.shape)]]
    wiggles = envelopes * template.wiggles(band.k, along(peak))
    coefficients, deviance = band.fit(band.design(wiggles))
    best = np.argmax(log_prior - deviance / 2)
    model = band.model(coefficients[best], wiggles[best])
    shared: dict[str, Any] = {
        "beta_grid": grid,
        "delta_chi2": curve - curve.min(),
        "no_wiggle_delta_chi2": float(band.fit(band.smooth_design)[1] - curve.min()),
        "chi2": float(deviance[best]),
        "degrees_of_freedom": band.rank - len(band.smooth_design) - scales,
        "k": measured.k_mean,
        "power": band.power,
        "error": band.error(model),
        "model": model,
        "smooth": band.model(coefficients[best], 0.0),
    }
    if scales == 2:
        return AnisotropicFit(**shared)
    beta, sd = mean_and_sd(grid, np.exp(-shared["delta_chi2"] / 2))
    return BaoFit(beta=beta, sd=sd, **shared)


def default_terms(bins: Bins) -> int:
    """Return one term for each wiggle in the bins, since more would begin to absorb the wiggles.

    Three is the least: with the constant, as many as field level has to rescale its spectrum.
    """
    wiggles = round(float(bins.k_hi[-1] - bins.k_lo[0]) / _WIGGLE_PERIOD)
    return min(max(wiggles, 3), _MOST_TERMS)


def expected_damping(
    spectrum: LinearSpectrum, smoothing: float | None = None, noise_power: float = 0.0
) -> float:
    """Return Σ in Mpc/h: the rms relative displacement, along one axis, of pairs r_s apart.

    After a reconstruction with a Gaussian `smoothing` in Mpc/h, only the displacement that it
    missed counts, and the one that it made from noise. `noise_power` is V / (N b²).
    """
    k = np.geomspace(1e-4, 10, 4000)
    removed = 0.0 if smoothing is None else np.exp(-((k * smoothing) ** 2) / 2)
    power = (1 - removed) ** 2 * spectrum(k) + removed**2 * noise_power
    phase = k * spectrum.bao_scale
    relative = 1 - spherical_jn(0, phase) + 2 * spherical_jn(2, phase)
    return float(np.sqrt(np.trapezoid(power * relative, k) / (3 * np.pi**2)))


def _band(
    measured: PowerSpectrum, template: WiggleTemplate, terms: int, anisotropy: Anisotropy | None,
    hexadecapole: bool,
) -> MonopoleBand | MultipoleBand:  # fmt: skip
    if measured.multipoles is None:
        return MonopoleBand(measured, template, terms)
    return MultipoleBand(measured, template, terms, 2 + hexadecapole, anisotropy)


def _node_count(grid: np.ndarray, scales: int, k_max: float) -> int:
    if scales == 1:
        return len(grid) // _NODE_STRIDE + 1
    return max(ceil(_NODES_PER_WIGGLE * (grid[-1] - grid[0]) * k_max / _WIGGLE_PERIOD), 6) + 1


def _settle_covariance(
    band: MultipoleBand, undamped: np.ndarray, envelopes: np.ndarray, log_prior: np.ndarray
) -> None:
    """Take the covariance from the fit without wiggles, then from the best β and Σ in turn."""
    for _ in range(_COVARIANCE_ROUNDS):
        band.adopt(band.fit(band.smooth_design)[0], 0.0)
    best = log_prior.argmax()
    for _ in range(_COVARIANCE_ROUNDS):
        wiggles = (
            envelopes * undamped[band.fit(band.design(undamped * envelopes[best]))[1].argmin()]
        )
        coefficients, chi2 = band.fit(band.design(wiggles))
        best = np.argmax(log_prior - chi2 / 2)
        band.adopt(coefficients[best], wiggles[best])


def require_bins(bins: int, terms: int) -> None:
    """Refuse a fit whose broad band could pass through nearly every bin."""
    if bins < (needed := terms + 2 + _SPARE_BINS):
        raise InputError(
            f"The fit needs at least {needed} bins with modes in them, and has {bins}. "
            "Raise k_max, or use narrower bins or a larger box."
        )


def _check(measured: PowerSpectrum, damping: np.ndarray, damping_sd: float, terms: int) -> None:
    if damping.shape != (1 if measured.multipoles is None else 2,):
        raise InputError("Give one damping for a real-space P(k), and (Σ∥, Σ⊥) for multipoles.")
    if not all(0 <= value < np.inf for value in (*damping, damping_sd)):
        centres = ", ".join(f"{value:g}" for value in damping)
        raise InputError(f"The damping, {centres} ± {damping_sd}, must not be negative.")
    if not 1 <= terms <= _MOST_TERMS:
        raise InputError(f"The broad band must have 1 to {_MOST_TERMS} terms, not {terms}.")
    require_bins(len(measured.power), terms)
    if not (np.isfinite(measured.total) & (measured.total > 0)).all():
        raise InputError("The power, with its shot noise, must be positive in every bin.")
