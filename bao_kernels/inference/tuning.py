"""Measure the geometry of the posterior around a point, for `Coordinates`."""

import numpy as np
from scipy.linalg import eigh

from bao_kernels.inference.coordinates import Geometry, stretch_score
from bao_kernels.inference.posterior import FieldLevelPosterior, Point
from bao_kernels.mesh import Modes

_STRETCH_TERMS, _TILTED_TERMS = 4, 2
_BANDS, _WIDE_BANDS = 24, 4
_FEWEST_PER_BAND = 8
_PROBES = 4
PARAMETER_SPEED = 1.2  # The frequency of the nuisance parameters, over that of the field.
_BETA_SPEED = 0.85  # A trajectory then swings beta to the far side of its posterior, and not back.


def band_average(modes: Modes, sums: np.ndarray) -> np.ndarray:
    """Turn sums over shells into a mean per mode that is smooth in k and in mu."""
    mean = _radial_average(modes, sums, _BANDS, _FEWEST_PER_BAND)
    if modes.axis is None:
        return mean
    # The dependence on mu is nearly the same at all k, so it is measured in much wider bands.
    tilt = modes.shell_mu2 - 1 / 3
    relative = np.divide(sums, mean, out=np.zeros_like(mean), where=mean != 0)
    moment = _radial_average(modes, relative * tilt, _WIDE_BANDS, 8 * _FEWEST_PER_BAND)
    return mean * np.exp(np.clip(45 / 4 * moment, -3, 3) * tilt)


def _radial_average(modes: Modes, sums: np.ndarray, bands: int, fewest: int) -> np.ndarray:
    k, counts = modes.shell_k, modes.shell_counts
    band = np.floor(k / k[-1] * (bands - 1e-9))
    band = np.maximum(band, band[np.searchsorted(np.cumsum(counts)[:-1], fewest)])
    starts = np.unique(band, return_index=True)[1]
    total, band_k, band_sums = (np.add.reduceat(x, starts) for x in (counts, counts * k, sums))
    return np.interp(k, band_k / total, band_sums / total)


def measure_precision(
    posterior: FieldLevelPosterior, point: Point, rng: np.random.Generator
) -> np.ndarray:
    """Return the Gauss-Newton diagonal of each shell, in units of the prior's precision.

    Long modes move all the short ones, so it is far above what linear theory gives.
    """
    modes = posterior.modes
    model = posterior.model
    bias = dict(zip(model.operator_names, posterior.fit_bias(point).mean, strict=True))
    inverse_sd = posterior.noise_variance(point.parameters)[modes.shell] ** -0.5
    pulled = np.zeros(len(modes.shell_k))
    for _ in range(_PROBES):
        _, pullback = model(point.delta, posterior.growth_rate(point.parameters))
        noise = modes.white_noise(rng) * inverse_sd
        probe = pullback(np.outer(model.coefficients(bias), noise)).delta
        pulled += posterior.products(probe)[:, 0, 0] / _PROBES
    return 1 + band_average(modes, pulled) * posterior.linear_variance(point.parameters)


def field_geometry(point: Point, precision: np.ndarray) -> Geometry:
    """Return a geometry for moves of the field alone."""
    count, flat = len(point.parameters), np.zeros((2, len(precision)))
    return Geometry(
        point.parameters, np.zeros_like(point.delta), precision, flat,
        np.zeros((count, *flat.shape)), np.eye(count), np.ones(count),
    )  # fmt: skip


def joint_geometry(
    posterior: FieldLevelPosterior, point: Point, centre: np.ndarray, precision: np.ndarray
) -> Geometry:
    """Choose how the field follows each parameter, so that the parameter is most free."""
    deviation = point.delta - centre
    exponents, beta_curvature = _follow_wiggles(posterior, point, deviation, centre, precision)
    basis = posterior.smooth_basis(_STRETCH_TERMS)
    if posterior.model.in_redshift_space:
        basis = np.vstack([basis, basis[:_TILTED_TERMS] * (posterior.modes.shell_mu2 - 1 / 3)])
    hessian = _stretch_hessian(posterior, point, deviation, centre, basis)
    stretches = 2 * len(basis)
    by_stretch, across = hessian[:stretches, :stretches], hessian[:stretches, stretches:]
    held = hessian[stretches:, stretches:]
    # The best stretch per unit of each parameter minimises the curvature that is left.
    best = -np.linalg.solve(
        _positive(by_stretch, np.diag(np.abs(by_stretch.diagonal())), 1e-6), across
    )
    left = held + across.T @ best
    # The curvature fluctuates between draws, by a few parts in sqrt(modes) of its separate terms.
    fluctuation = 3 / np.sqrt(2 * len(posterior.modes))
    held = _positive(held, np.diag(np.abs(held.diagonal())), 1e-6)

    count = len(point.parameters)
    curvature, responses = np.zeros((count, count)), np.zeros((count, *exponents.shape))
    wiggling, others = posterior.wiggling, slice(posterior.wiggling.stop, None)
    curvature[wiggling, wiggling] = beta_curvature / _BETA_SPEED**2
    curvature[others, others] = _positive(left, held, fluctuation) / PARAMETER_SPEED**2
    responses[others] = best.T.reshape(-1, 2, len(basis)) @ basis
    curvature += np.diag(12 / np.ptp(posterior.bounds, axis=1) ** 2)
    steps = np.linalg.inv(np.linalg.cholesky(curvature)).T
    widths = curvature.diagonal() ** -0.5
    return Geometry(point.parameters, centre, precision, exponents, responses, steps, widths)


def _follow_wiggles(
    posterior: FieldLevelPosterior, point: Point, deviation: np.ndarray, centre: np.ndarray,
    precision: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Return the exponents that minimise the variance of the scales' score, and its covariance.

    Wiggles average out the coupling between shells, so each mode can be treated alone.
    """
    modes = posterior.modes
    products = posterior.products(deviation, centre, point.delta)
    products /= posterior.linear_variance(point.parameters)[:, None, None]
    overlaps = np.array([band_average(modes, products[:, part, 2]) for part in (0, 1)])
    stiffness = precision * [band_average(modes, products[:, part, part]) for part in (0, 1)]
    stiffness[0] += 1
    exponents = np.clip(overlaps / stiffness, 0, 1)
    left = np.maximum(1 - 2 * (exponents * overlaps).sum(axis=0), (1 - 1 / precision) ** 2 / 2)
    full_strength = point.parameters.copy()
    full_strength[posterior.strength] = 1  # A passing low value would make beta's steps too long.
    slopes = posterior.spectrum_slopes(full_strength)[posterior.wiggling]
    return exponents, modes.shell_counts * left * slopes @ slopes.T


def _stretch_hessian(
    posterior: FieldLevelPosterior, point: Point, deviation: np.ndarray, centre: np.ndarray,
    basis: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Return the curvature along smooth stretches of A and B, then the other parameters."""
    stretches, held = 2 * len(basis), posterior.wiggling.stop

    def score(offset: np.ndarray) -> np.ndarray:
        factors = np.exp(offset[:stretches].reshape(2, -1) @ basis)
        delta = posterior.mixture((factors[0], deviation), (factors[1], centre))
        gradient = posterior(delta, point.parameters + np.pad(offset[stretches:], (held, 0)))[1]()
        by_stretch = stretch_score(posterior, gradient, deviation, centre, factors) @ basis.T
        return np.append(by_stretch, gradient.parameters[held:])

    size = stretches + len(point.parameters) - held
    steps = np.full(size, 0.3 / np.sqrt(2 * len(posterior.modes)))
    if not posterior.marginalise_bias:
        bias_sd = np.linalg.norm(posterior.fit_bias(point).root, axis=1)
        steps[-len(bias_sd) :] = 0.3 * bias_sd
    here = score(np.zeros(size))
    hessian = np.array([here - score(offset) for offset in np.diag(steps)]) / steps[:, None]
    return (hessian + hessian.T) / 2


def _positive(matrix: np.ndarray, scale: np.ndarray, floor: float) -> np.ndarray:
    """Make a symmetric matrix positive, and at least `floor` times the matrix `scale`."""
    values, vectors = eigh(matrix, scale)
    back = scale @ vectors
    return back * (np.abs(values) + floor) @ back.T
