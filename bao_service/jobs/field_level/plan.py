"""How a field-level job samples, and what that will take."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from bao_service.executors.base import Executor
from bao_service.jobs.convergence import StoppingRule
from bao_service.jobs.estimates import INTERPRETER_BYTES, Estimate
from bao_service.jobs.field_level.result import CONVENTIONS
from bao_service.jobs.pool import Layout
from bao_service.jobs.rounds import ROUNDS_AHEAD, Rounds
from bao_service.jobs.sampling import SamplingPlan
from bao_service.jobs.worker import StoredChain
from bao_service.specs.field_level import FieldLevelSpec
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays, read_arrays

ROUND_DRAWS = 10

# Typical figures. The progress display replaces them by measured ones.
_GRADIENT_SECONDS_PER_PARTICLE = 80e-9
_GRADIENTS_PER_DRAW = 19
_DRAWS_PER_EFFECTIVE_SAMPLE = {"joint": 1.5, "paper": 10}
_CHECKPOINT_BYTES_PER_CELL = 48
_TRACE_BYTES_PER_ITERATION = 600


def sampling_plan(spec: FieldLevelSpec, prepared: Arrays, executor: Executor) -> SamplingPlan:
    """Return the plan that [sampler] describes."""
    sampler = spec.sampler
    per_sample = _DRAWS_PER_EFFECTIVE_SAMPLE[sampler.scheme]
    expected_draws = math.ceil(per_sample * sampler.target_ess / sampler.chains)
    return SamplingPlan(
        source=chain_source,
        layout=Layout.fit(sampler.chains, _worker_bytes(prepared), executor),
        rounds=Rounds(int(prepared["warmup"]), ROUND_DRAWS, sampler.max_draws),
        rule=StoppingRule(spec.scales + ("sigma8",) * spec.priors.sigma8, sampler.target_ess),
        expected_draws=min(expected_draws, sampler.max_draws),
        snapshot_every=sampler.save_field_every,
        snapshot_shapes={"initial_field": [int(prepared["grid_size"])] * 3},
        pool_averages=pool_moments,
        attributes={"conventions": CONVENTIONS},
    )


def estimate(spec: FieldLevelSpec, prepared: Arrays, executor: Executor) -> Estimate:
    """Return the time to the target, the workers' memory, and the disk space at `max_draws`."""
    plan = sampling_plan(spec, prepared, executor)
    layout, rounds, cells = plan.layout, plan.rounds, int(prepared["grid_size"]) ** 3
    gradients = _GRADIENTS_PER_DRAW * (rounds.warmup + plan.expected_draws) * layout.chains
    seconds_per_particle = _GRADIENT_SECONDS_PER_PARTICLE * spec.model.cost_per_particle
    core_seconds = gradients * seconds_per_particle * int(prepared["particles"])
    snapshots = rounds.max_draws // plan.snapshot_every if plan.snapshot_every else 0
    chain_bytes = (
        (ROUNDS_AHEAD + 4) * _CHECKPOINT_BYTES_PER_CELL * cells
        + rounds.last * _TRACE_BYTES_PER_ITERATION
        + snapshots * 4 * cells
    )
    return Estimate(
        seconds=core_seconds / (layout.workers * layout.threads),
        memory_bytes=layout.workers * _worker_bytes(prepared),
        disk_bytes=layout.chains * chain_bytes + sum(array.nbytes for array in prepared.values()),
        layout=str(layout),
    )


def chain_source(folder: JobFolder, threads: int) -> Callable[[int], StoredChain]:
    """In a worker, build the posterior from the job folder alone."""
    from bao_service.jobs.field_level.chains import chain_maker, forward_model

    spec = FieldLevelSpec.model_validate(folder.identity()["spec"])
    prepared, model = read_arrays(folder.prepared_file), forward_model(spec, threads)
    return chain_maker(spec, prepared, model, folder.has_rescaled_fields())


def pool_moments(chains: Iterable[Arrays]) -> dict[str, Arrays]:
    """Return the mean and sample variance of the initial field over all chains' draws."""
    total, mean, squares = 0, np.zeros(()), np.zeros(())
    for moments in chains:
        count = int(moments["count"])
        offset = moments["mean"].astype(float) - mean
        total += count
        between = offset**2 * count * (total - count) / total
        squares = squares + (count - 1) * moments["variance"] + between
        mean = mean + offset * count / total
    pooled = {"mean": mean, "variance": squares / (total - 1)}
    return {"initial_field": {name: grid.astype(np.float32) for name, grid in pooled.items()}}


def _worker_bytes(prepared: Arrays) -> int:
    return int(prepared["memory_bytes"]) + INTERPRETER_BYTES
