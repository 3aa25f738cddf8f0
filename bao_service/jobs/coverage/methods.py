"""Analyse one mock by each method, and make its record."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bao_kernels.errors import BaofieldError
from bao_kernels.sampling.calibration import outcome_of_curve, outcome_of_draws
from bao_service.jobs.compare.fits import analysis_of, damped_fits
from bao_service.jobs.convergence import StoppingRule
from bao_service.jobs.coverage.chains import Keeper, run_chains
from bao_service.jobs.coverage.ensemble import DrawnMock, Ensemble
from bao_service.jobs.coverage.parts import compare_spec
from bao_service.jobs.coverage.records import Record
from bao_service.jobs.field_level.chains import chain_maker
from bao_service.jobs.field_level.plan import ROUND_DRAWS
from bao_service.jobs.field_level.result import field_level_result
from bao_service.jobs.rounds import Rounds
from bao_service.readers import Catalogue
from bao_service.store.fence import DiskFullError, SupersededError

Methods = dict[str, dict[str, Any]]


def analyse(ensemble: Ensemble, index: int, keeper: Keeper) -> Record:
    """Return the record of a mock. A method that fails on it is recorded as failed."""
    spec, mock = ensemble.spec, ensemble.draw(index)
    methods: Methods = {}
    if spec.fitted:
        methods |= _attempt(spec.fitted, lambda: _fit(ensemble, mock))
    if spec.sampled:
        methods |= _attempt(["field_level"], lambda: _sample(ensemble, mock, keeper))
    return {"index": index, "truth": mock.truth, "catalog": mock.facts or None, "methods": methods}


def _attempt(names: list[str], method: Callable[[], Methods]) -> Methods:
    try:
        results = method()
    except DiskFullError, SupersededError:  # These are no fault of the mock's.
        raise
    except (BaofieldError, np.linalg.LinAlgError) as error:
        return {name: {"verdict": "failed", "reason": str(error), "outcomes": {}} for name in names}
    return {name: results[name] for name in names}


def _fit(ensemble: Ensemble, mock: DrawnMock) -> Methods:
    spec, spectrum, threads = compare_spec(ensemble.spec), ensemble.spectrum, ensemble.threads
    catalogue = Catalogue(mock.data, None, spec.source.box, origin=0.0)
    analysis = analysis_of(spec, catalogue, spectrum, threads)
    fits = damped_fits(spec, spectrum, analysis, analysis.spectra(mock.data, threads=threads))
    methods = {}
    for stage, fit in fits.stages.items():
        _require_finite(fit.delta_chi2)
        outcomes = {
            name: outcome_of_curve(mock.truth[name], *fit.marginal(name))._asdict()
            for name in ensemble.spec.scales
        }
        methods[stage] = {
            "verdict": fit.verdict,
            "reason": fit.why_unconstrained,
            "outcomes": outcomes,
            "wiggle_significance": fit.significance,
            "chi2": fit.chi2,
            "degrees_of_freedom": fit.degrees_of_freedom,
            "bias": analysis.bias,
        }
    return methods


def _sample(ensemble: Ensemble, mock: DrawnMock, keeper: Keeper) -> Methods:
    spec, sampler, prepared = ensemble.spec, mock.job.sampler, ensemble.prepared(mock)
    make_chain = chain_maker(mock.job, prepared, ensemble.model)
    chains = [make_chain(number).chain for number in range(sampler.chains)]
    rule = StoppingRule(spec.must_converge, sampler.target_ess)
    rounds = Rounds(chains[0].warmup, ROUND_DRAWS, sampler.max_draws)
    samples = run_chains(chains, rounds, rule, keeper)

    draws, outcomes = samples.parameters(), {}
    on_scales = StoppingRule(mock.job.scales, sampler.target_ess)
    result = field_level_result(mock.job, prepared, samples, on_scales)
    for name in spec.tested(result.get("growth_measured", False)):
        _require_finite(draws[name])
        if not np.ptp(draws[name]):
            raise BaofieldError(f"The chains of {name} never moved.")
        # Draws that alternate about the mean have a high bulk ESS, though their sizes correlate.
        ess = min(result["parameters"][name][key] or 0 for key in ("ess", "ess_tail"))
        outcomes[name] = outcome_of_draws(mock.truth[name], draws[name], ess, mock.rng)._asdict()
    for name, summary in result["parameters"].items():
        summary["converged"] = rule.converged(name, summary)
    lagging = [name for name in rule.parameters if not result["parameters"][name]["converged"]]
    if lagging and result["verdict"] != "unconstrained":
        result["verdict"] = "unconverged"
        result["reason"] = f"Not converged within sampler.max_draws: {', '.join(lagging)}."
    for shared in "conventions", "fiducial", "warnings":
        del result[shared]
    return {"field_level": result | {"converged": not lagging, "outcomes": outcomes}}


def _require_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise BaofieldError("The posterior is not finite.")
