"""How a one-loop fit samples, and what that will take."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bao_kernels.one_loop.bias import BiasModel
from bao_kernels.sampling.metropolis import MetropolisChain, Schedule
from bao_service.executors.base import Executor
from bao_service.jobs.convergence import StoppingRule
from bao_service.jobs.estimates import Estimate
from bao_service.jobs.pool import Layout
from bao_service.jobs.rounds import Rounds
from bao_service.jobs.sampling import SamplingPlan
from bao_service.jobs.worker import StoredChain
from bao_service.specs.one_loop_fit import OneLoopFitSpec
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays, read_arrays

ROUND_DRAWS = 100

# Typical figures. The progress display replaces them by measured ones.
_INTERPOLATED_SECONDS, _DIRECT_SECONDS, _START_SECONDS = 45e-6, 0.15, 4.0
_STEPS_PER_EFFECTIVE_SAMPLE = 100
_WORKER_BYTES = 350_000_000
_TRACE_BYTES_PER_ITERATION = 600


def bias_settings(spec: OneLoopFitSpec) -> dict[str, Any]:
    """Return the arguments of `BiasModel` that do not depend on the data."""
    shared = {"gamma2", "gamma21", "gamma2_lagrangian", "gamma21_lagrangian", "k_hd"}
    return {
        "spectra": spec.data.fitted,
        "extension": spec.model.bias,
        "counterterm": spec.model.matter == "eft",
        **spec.model.model_dump(include=shared),
    }


def sampled_parameters(spec: OneLoopFitSpec) -> tuple[str, ...]:
    """Return the names of a position's coordinates."""
    return (*spec.free_cosmology, *BiasModel(**bias_settings(spec)).parameters)


def sampling_plan(spec: OneLoopFitSpec, prepared: Arrays, executor: Executor) -> SamplingPlan:
    """Return the plan that [sampler] describes."""
    sampler = spec.sampler
    steps = _STEPS_PER_EFFECTIVE_SAMPLE * sampler.target_ess / sampler.chains
    return SamplingPlan(
        source=chain_source,
        layout=Layout.fit(sampler.chains, _WORKER_BYTES, executor),
        rounds=Rounds(_schedule(spec).warmup, ROUND_DRAWS, sampler.max_draws),
        rule=StoppingRule(sampled_parameters(spec), sampler.target_ess, sampler.max_r_hat),
        expected_draws=min(math.ceil(steps / sampler.steps_per_draw), sampler.max_draws),
    )


def estimate(spec: OneLoopFitSpec, prepared: Arrays, executor: Executor) -> Estimate:
    """Return the time, memory and disk space of every fit of the scan."""
    plan, fits = sampling_plan(spec, prepared, executor), len(spec.model.scan)
    layout, rounds = plan.layout, plan.rounds
    steps = (rounds.warmup + plan.expected_draws) * spec.sampler.steps_per_draw * layout.chains
    step_seconds = _INTERPOLATED_SECONDS if spec.model.interpolate else _DIRECT_SECONDS
    fit_bytes = layout.chains * rounds.last * _TRACE_BYTES_PER_ITERATION
    return Estimate(
        seconds=fits * (_START_SECONDS + steps * step_seconds / layout.workers),
        memory_bytes=layout.workers * _WORKER_BYTES,
        disk_bytes=fits * (fit_bytes + sum(array.nbytes for array in prepared.values())),
        layout=str(layout),
    )


def chain_source(folder: JobFolder, threads: int) -> Callable[[int], StoredChain]:
    """In a worker, build the posterior from the job folder alone."""
    from bao_kernels.one_loop.straightened import Straightened
    from bao_service.jobs.one_loop_fit.model import posterior_of

    spec = OneLoopFitSpec.model_validate(folder.identity()["spec"])
    prepared = read_arrays(folder.prepared_file)
    posterior = posterior_of(spec, prepared, interpolate=spec.model.interpolate)
    straightened = Straightened(posterior, prepared["best_fit"])

    def describe(point: np.ndarray) -> dict[str, float]:
        position = straightened.position(point)
        sampled = dict(zip(posterior.names, position.tolist(), strict=True))
        return sampled | posterior.derived(position)

    def make(index: int) -> StoredChain:
        chain = MetropolisChain(
            straightened.log_density,
            describe,
            prepared["peaks"],
            prepared["peak_covariances"],
            _schedule(spec),
            seed=spec.seed,
            index=index,
        )
        return StoredChain(chain)

    return make


def _schedule(spec: OneLoopFitSpec) -> Schedule:
    sampler = spec.sampler
    return Schedule(sampler.steps_per_draw, sampler.pilot_rounds, sampler.pilot_draws)
