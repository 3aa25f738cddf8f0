"""The usual fit of β to P(k): damped wiggles on a broad band that is marginalised.

P(k) - V/N = [P_smooth(k) (c_0 + c_1 k + ...) + a] [1 + w(k, β) exp(-k² Σ² / 2)]
"""

import numpy as np
from numpy.polynomial import legendre
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp, spherical_jn

from bao_kernels.cosmology import LinearSpectrum, WiggleTemplate
from bao_kernels.errors import InputError
from bao_kernels.measure.bao_fit import BaoFit, beta_grid, gaussian_error
from bao_kernels.measure.bins import Bins
from bao_kernels.measure.power import PowerSpectrum

_NODE_STRIDE = 8  # The likelihood is smooth in β, so it is splined between these points.
_DAMPING_NODES = np.linspace(-4, 4, 25)  # In units of the prior's width.
_REWEIGHTINGS = 6
_SPARE_BINS = 3
_WIGGLE_PERIOD = 0.06  # h/Mpc
_MOST_TERMS = 8


def fit_damped_wiggles(
    measured: PowerSpectrum,
    template: WiggleTemplate,
    *,
    damping: float,
    damping_sd: float = 2.0,
    terms: int | None = None,
    bounds: tuple[float, float] = (0.8, 1.2),
) -> BaoFit:
    """Return the posterior mean and standard deviation of β, for a flat prior within `bounds`.

    Parameters
    ----------
    measured : PowerSpectrum
        All its bins are fitted, and the model is averaged over the modes of each.
    damping, damping_sd : float
        The Gaussian prior on Σ ≥ 0, in Mpc/h. See `expected_damping`. A width of 0 fixes Σ.
    terms : int, optional
        The coefficients c of the polynomial. By default `default_terms`.

    Notes
    -----
    The likelihood is that of a Gaussian field, for which a bin's power has a gamma distribution.
    With many modes this is χ² with the covariance 2 P² / modes, and with few it stays unbiased.
    The broad band is maximised over, which marginalises it under Jeffreys' prior.
    """
    terms = default_terms(measured.bins) if terms is None else terms
    _check(measured, damping, damping_sd, terms)
    grid, k = beta_grid(bounds), measured.bins.shell_k
    nodes = np.linspace(*bounds, len(grid) // _NODE_STRIDE + 1)
    pulls = _DAMPING_NODES if damping_sd else np.zeros(1)
    pulls = pulls[damping + damping_sd * pulls >= 0]
    envelopes = np.exp(-(np.outer(damping + damping_sd * pulls, k) ** 2) / 2)
    log_prior = -(pulls**2) / 2 - logsumexp(-(pulls**2) / 2)

    polynomials = legendre.legvander(2 * (k - k[0]) / (k[-1] - k[0]) - 1, terms - 1).T
    smooth = template.smooth(k)
    basis = np.vstack([polynomials * smooth / smooth.mean(), np.ones_like(k)])
    smooth_design = measured.bins.average(basis)

    def fit_at(beta: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the design, the coefficients and the deviance for each Σ."""
        wiggles = envelopes * template.wiggles(k, beta)
        design = smooth_design + measured.bins.average(wiggles[:, None] * basis)
        return design, *_fit_broad_band(measured, design)

    marginal = [-2 * logsumexp(log_prior - fit_at(beta)[2] / 2) for beta in nodes]
    curve = CubicSpline(nodes, marginal)(grid)
    weights = np.exp((curve.min() - curve) / 2)
    mean = np.average(grid, weights=weights)

    design, coefficients, deviance = fit_at(grid[curve.argmin()])
    best = np.argmax(log_prior - deviance / 2)
    model = coefficients[best] @ design[best]
    return BaoFit(
        beta=float(mean),
        sd=float(np.sqrt(np.average((grid - mean) ** 2, weights=weights))),
        beta_grid=grid,
        delta_chi2=curve - curve.min(),
        no_wiggle_delta_chi2=float(_fit_broad_band(measured, smooth_design)[1] - curve.min()),
        chi2=float(deviance[best]),
        degrees_of_freedom=len(model) - len(basis) - 1,
        k=measured.k_mean,
        power=measured.power,
        error=gaussian_error(model + measured.shot_noise, measured.n_modes),
        model=model,
        smooth=coefficients[best] @ smooth_design,
    )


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


def _fit_broad_band(measured: PowerSpectrum, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the best coefficients of designs (..., terms, bins), and their -2 ln L.

    Least squares with the variance taken from the previous model converge to the maximum.
    """
    total = model = measured.total
    for _ in range(_REWEIGHTINGS):
        weighed = design * (measured.n_modes / model**2)[..., None, :]
        normal = weighed @ np.swapaxes(design, -1, -2)
        coefficients = np.linalg.solve(normal, (weighed @ measured.power)[..., None])[..., 0]
        model = np.einsum("...t,...tb->...b", coefficients, design) + measured.shot_noise
        model = np.maximum(model, total / 100)  # A poor fit can stray below zero.
    ratio = total / model
    return coefficients, (ratio - 1 - np.log(ratio)) @ measured.n_modes


def require_bins(bins: int, terms: int) -> None:
    """Refuse a fit whose broad band could pass through nearly every bin."""
    if bins < (needed := terms + 2 + _SPARE_BINS):
        raise InputError(
            f"The fit needs at least {needed} bins with modes in them, and has {bins}. "
            "Raise k_max, or use narrower bins or a larger box."
        )


def _check(measured: PowerSpectrum, damping: float, damping_sd: float, terms: int) -> None:
    if not (0 <= damping < np.inf and 0 <= damping_sd < np.inf):
        raise InputError(f"The damping, {damping} ± {damping_sd}, must not be negative.")
    if not 1 <= terms <= _MOST_TERMS:
        raise InputError(f"The broad band must have 1 to {_MOST_TERMS} terms, not {terms}.")
    require_bins(len(measured.power), terms)
    if not (np.isfinite(measured.total) & (measured.total > 0)).all():
        raise InputError("The power, with its shot noise, must be positive in every bin.")
