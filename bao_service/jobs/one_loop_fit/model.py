"""Build the library's posterior from a spec and its prepared inputs."""

import numpy as np

from bao_kernels.one_loop.bias import BiasModel
from bao_kernels.one_loop.eft import Damping
from bao_kernels.one_loop.interpolation import TABLE_ARRAYS, interpolated_terms, nested_terms
from bao_kernels.one_loop.posterior import Measurement, OneLoopPosterior
from bao_kernels.one_loop.theory import BinnedTerms, Ratio, Theory, direct_terms
from bao_service.jobs.one_loop_fit.plan import bias_settings, sampled_parameters
from bao_service.specs.one_loop_fit import OneLoopFitSpec
from bao_service.store.formats import Arrays

TABLE_PREFIX, FINE_PREFIX, FINE_REGION = "table/", "fine_table/", "fine_region"


def theory_of(spec: OneLoopFitSpec, prepared: Arrays) -> Theory:
    """Return what [cosmology] and [model] fix."""
    return Theory(
        spec.data.redshift,
        spec.cosmology.omega_b,
        spec.cosmology.n_s,
        Damping(**spec.model.eft.model_dump()) if spec.model.matter == "eft" else None,
        Ratio(*prepared["linear_ratio"]) if "linear_ratio" in prepared else None,
    )


def fiducial_values(spec: OneLoopFitSpec, prepared: Arrays) -> dict[str, float]:
    """Return the cosmological parameters, by their names in the chains."""
    fiducial = spec.cosmology
    return {"h": fiducial.h, "omega_c": fiducial.omega_c, "As_1e9": float(prepared["As_1e9"])}


def posterior_of(spec: OneLoopFitSpec, prepared: Arrays, *, interpolate: bool) -> OneLoopPosterior:
    """Return the posterior at the largest k_max."""
    theory, nodes, weights = theory_of(spec, prepared), prepared["nodes"], prepared["term_weights"]
    if interpolate:
        terms = _tabulated(prepared, TABLE_PREFIX)
        if FINE_REGION in prepared:
            terms = nested_terms(_tabulated(prepared, FINE_PREFIX), prepared[FINE_REGION], terms)
    else:
        terms = direct_terms(theory, nodes, weights)
    k2 = np.sum(prepared["node_weights"] * nodes**2, axis=1)
    priors = {name: tuple(getattr(spec.priors, name)) for name in sampled_parameters(spec)}
    return OneLoopPosterior(
        Measurement(prepared["power"], prepared["covariance"], k2),
        theory,
        terms,
        BiasModel(**bias_settings(spec), shot_noise=float(prepared["shot_noise"])),
        priors,
        {name: x for name, x in fiducial_values(spec, prepared).items() if name not in priors},
        sigma8_today=spec.model.sigma8_at == "today",
    )


def interpolation_error(spec: OneLoopFitSpec, prepared: Arrays, positions: np.ndarray) -> float:
    """Return the largest change in χ² from calling CAMB directly, at positions in the prior."""
    tabulated, direct = (posterior_of(spec, prepared, interpolate=flag) for flag in (True, False))
    return max(2 * abs(direct.log_density(x) - tabulated.log_density(x)) for x in positions)


def _tabulated(prepared: Arrays, prefix: str) -> BinnedTerms:
    table = {name: prepared[prefix + name] for name in TABLE_ARRAYS}
    return interpolated_terms(table, prepared["nodes"], prepared["term_weights"])
