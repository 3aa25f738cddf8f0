"""A second table around the posterior's peaks, for fits that the one over the prior cannot serve.

That table is good to about 1e-5 in power. Its effect on χ² grows with the residuals and with the
signal-to-noise ratio, so no one table is both quick and fine enough for all data.
"""

import numpy as np

from bao_kernels.one_loop.interpolation import build_table
from bao_kernels.one_loop.straightened import Straightened
from bao_service.jobs.one_loop_fit.model import (
    FINE_PREFIX,
    FINE_REGION,
    interpolation_error,
    posterior_of,
    theory_of,
)
from bao_service.jobs.progress import Observer
from bao_service.specs.one_loop_fit import OneLoopFitSpec
from bao_service.store.formats import Arrays

_PROBES = 6  # Besides the best fit.
_ALLOWED_CHI2 = 0.02  # Well under the job's limit of 0.1, since a few probes miss the worst point.
_REACH = 6.0  # In standard deviations from each peak.
_TOLERANCE = 1e-7


def fine_table(
    spec: OneLoopFitSpec, prepared: Arrays, bounds: np.ndarray, observer: Observer
) -> Arrays:
    """Return the arrays to add to `prepared`: none, if its table over `bounds` is good enough."""
    if (error := interpolation_error(spec, prepared, _probes(spec, prepared))) < _ALLOWED_CHI2:
        return {}
    observer.note(f"The table changes χ² by {error:.2g}, so a finer one is made around the fit.")
    free = len(spec.free_cosmology)  # These come first, and the shear leaves them alone.
    peaks = prepared["peaks"][:, :free]
    reach = _REACH * np.sqrt(np.diagonal(prepared["peak_covariances"], 0, 1, 2)[:, :free])
    region = bounds.copy()
    region[:free] = np.column_stack([(peaks - reach).min(axis=0), (peaks + reach).max(axis=0)])
    region = region.clip(bounds[:, :1], bounds[:, 1:])
    table = build_table(theory_of(spec, prepared), region, prepared["nodes"].max(), _TOLERANCE)
    return {FINE_REGION: region} | {FINE_PREFIX + name: array for name, array in table.items()}


def _probes(spec: OneLoopFitSpec, prepared: Arrays) -> np.ndarray:
    """Return the best fit, and draws from a Gaussian around it that the prior allows."""
    posterior, best = posterior_of(spec, prepared, interpolate=True), prepared["best_fit"]
    straightened = Straightened(posterior, best)
    points = np.random.default_rng(spec.seed).multivariate_normal(
        prepared["peaks"][0], prepared["peak_covariances"][0], 20 * _PROBES, method="cholesky"
    )
    allowed = [point for point in points if np.isfinite(straightened.log_density(point))]
    return np.array([best, *map(straightened.position, allowed[:_PROBES])])
