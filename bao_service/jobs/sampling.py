"""Run a job's chains round by round, until its stopping rule is met or its draws run out."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from bao_kernels.errors import BaofieldError
from bao_service.jobs.chain_progress import ChainProgress
from bao_service.jobs.convergence import StoppingRule, summarise_all
from bao_service.jobs.job import Job
from bao_service.jobs.pool import Layout, Pool
from bao_service.jobs.rounds import Rounds
from bao_service.jobs.throttle import Throttle
from bao_service.jobs.worker import Assignment, ChainSource
from bao_service.store.chain import BLOCK_ROWS, SNAPSHOT_GROUP, ChainFolder, ChainWriter
from bao_service.store.fence import SupersededError
from bao_service.store.formats import (
    Arrays,
    DamagedError,
    encode_arrays,
    encode_record,
    read_record,
)

_POLL_SECONDS = 0.1
_REPAIRS = 3
# Cheap chains have long rounds, and would otherwise make thousands of files.
_ROUNDS_PER_CHUNK = 16


@dataclass(frozen=True)
class SamplingPlan:
    """All that a kind of job says about its chains."""

    source: ChainSource
    """A module-level function, which each worker imports and calls."""
    layout: Layout
    rounds: Rounds
    rule: StoppingRule
    expected_draws: int
    """A guess per chain, for the time left until there is a measured ESS."""
    snapshot_every: int | None = None
    snapshot_shapes: Mapping[str, list[int]] = field(default_factory=dict)
    pool_averages: Callable[[Iterable[Arrays]], dict[str, Arrays]] = lambda _: {}
    """Combines the chains' running averages into further groups of chains.zarr."""
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Samples:
    """The (chain, iteration) arrays of all chains up to one round, warm-up included."""

    trace: Arrays
    warmup: int

    def parameters(self) -> Arrays:
        return self._select("parameters/", slice(self.warmup, None))

    def stats(self) -> Arrays:
        return self._select("stats/", slice(self.warmup, None))

    def warmup_stats(self) -> Arrays:
        return self._select("stats/", slice(self.warmup))

    def _select(self, prefix: str, span: slice) -> Arrays:
        return {
            key.removeprefix(prefix): values[:, span]
            for key, values in self.trace.items()
            if key.startswith(prefix)
        }


def sample(job: Job, plan: SamplingPlan) -> Samples:
    """Sample, or continue to, and return the draws up to the round at which the job stops."""
    for _ in range(_REPAIRS):
        coordinator = _Coordinator(job, plan)
        coordinator.repair()
        try:
            return coordinator.run()
        except DamagedError as error:
            damage = error
            job.runtime.observer.note(f"Found damage in {error.path}; checking every file.")
            job.fence.write(job.folder.prepared_file, encode_arrays(job.prepared))
    raise DamagedError(damage.path, f"That happened {_REPAIRS} times, so check the disk.")


class _Coordinator:
    """Reads what workers commit, decides on each round, and publishes the draws."""

    def __init__(self, job: Job, plan: SamplingPlan) -> None:
        self._job, self._plan, self._note = job, plan, job.runtime.observer.note
        self._chains = [ChainFolder(job.folder, index) for index in range(plan.layout.chains)]
        record = job.folder.rounds_file
        self._resuming = record.exists() or job.folder.chains_path.exists()
        self._rounds = plan.rounds.advanced_past(
            read_record(record)["pending"] - 1 if self._resuming else 0
        )
        self._trace: Arrays = {}
        self._examined = self._published = 0
        self._progress = ChainProgress(
            self._chains, plan.layout.workers, plan.rule.target_ess, plan.expected_draws
        )
        self._publishing = Throttle(seconds=10, share=0.005)
        self._reporting = Throttle(seconds=0.5, share=0.1)

    def repair(self) -> None:
        """Shut out earlier writers, and take each chain back to before any damage."""
        self._record_rounds()
        if self._failure():
            return
        # This also gives every chain its folder before any draws, so readers never see only some.
        for chain in self._chains:
            if damage := self._repair(chain):
                self._note(f"{damage.path} is damaged, so chain {chain.index} goes back before it.")
            if resumes_at := chain.committed():
                self._note(f"Chain {chain.index} resumes at iteration {resumes_at}.")
            elif self._resuming:
                self._note(f"Chain {chain.index} has no checkpoint, and starts again.")

    def run(self) -> Samples:
        with Pool(self._job.runtime.executor, self._job.folder, self._assignments()) as pool:
            while not (failure := self._failure()):
                complete = all(chain.committed() >= self._rounds.pending for chain in self._chains)
                if complete and self._stops_at_pending_round():
                    break
                for note in pool.keep_running():
                    self._note(note)
                if self._reporting.due:
                    self._report_progress(finished=False)
                if not complete:
                    time.sleep(_POLL_SECONDS)
        if failure:  # Its draws would give a misleading error bar.
            self._job.fence.discard(self._job.folder.result_file)
            self._job.fence.discard(self._job.folder.zarr_path)
            raise failure
        for chain in self._chains:
            chain.verify(self._examined, known_intact=set())
        self._published = 0
        self._publish()
        self._report_progress(finished=True)
        return Samples(self._trace, self._rounds.warmup)

    def _repair(self, chain: ChainFolder) -> DamagedError | None:
        while self._job.fence.held:
            with suppress(SupersededError):  # By a stale worker, which will not keep the chain.
                writer = ChainWriter(chain)
                if self._job.fence.held:  # Else the schedule is outdated, and must delete nothing.
                    return writer.repair(required=self._rounds.undecided())
        raise SupersededError(self._job.folder.path)

    def _assignments(self) -> list[Assignment]:
        plan = self._plan
        return [
            Assignment(
                folder=str(self._job.folder.path),
                # Turns vanish with this run's stage, which stops its workers after a takeover.
                turns=str(self._job.fence.stage),
                source=f"{plan.source.__module__}:{plan.source.__qualname__}",
                worker=worker,
                chains=plan.layout.chains,
                threads=plan.layout.threads,
                snapshot_every=plan.snapshot_every,
            )
            for worker in range(plan.layout.workers)
        ]

    def _record_rounds(self) -> None:
        self._job.fence.write(self._job.folder.rounds_file, encode_record(asdict(self._rounds)))

    def _failure(self) -> BaofieldError | None:
        """Return the error of a chain that cannot complete the pending round.

        A failure further ahead waits: the job may stop before it, however fast that chain ran.
        """
        for chain in self._chains:
            if (failure := chain.failure()) and failure[0] <= self._rounds.pending:
                return failure[1]
        return None

    def _stops_at_pending_round(self) -> bool:
        """Decide on a round that all chains have completed, and move on unless the job stops."""
        if self._rounds.judged:
            self._extend_trace()
            rule, draws = self._plan.rule, Samples(self._trace, self._rounds.warmup).parameters()
            deciding = {name: draws[name] for name in rule.parameters}
            summaries = summarise_all(deciding)
            # An antithetic sampler's ESS can exceed its draws, on which the error bar still rests.
            enough = all(values.size >= rule.target_ess for values in deciding.values())
            stops = (enough and rule.met(summaries)) or self._examined == self._rounds.last
            self._progress.update(deciding, summaries, final=stops)
            if stops:
                return True
            if self._publishing.due:
                self._publish()
        self._rounds = self._rounds.advanced_past(self._rounds.pending)
        self._record_rounds()
        return False

    def _extend_trace(self) -> None:
        rows = [chain.trace(self._rounds.pending, start=self._examined) for chain in self._chains]
        for key in rows[0]:
            earlier = self._trace.get(key, np.empty((len(rows), 0)))
            self._trace[key] = np.hstack([earlier, np.stack([row[key] for row in rows])])
        self._examined = self._rounds.pending

    def _publish(self) -> None:
        """Add to chains.zarr. With nothing known to be published, check and mend all of it."""
        from bao_service.store import publisher  # Zarr is slow to import.

        job, plan = self._job, self._plan
        if not self._published:
            for file in publisher.damaged_files(job.folder.zarr_path):
                # A saved field is not a copy: it is the chain's to compute again.
                if not file.is_relative_to(job.folder.zarr_path / SNAPSHOT_GROUP):
                    self._note(f"{file} is missing or damaged; writing it again.")
        every, draws = plan.snapshot_every, self._examined - self._rounds.warmup
        with self._publishing.doing():
            contents = publisher.Contents(
                trace=self._trace,
                warmup=self._rounds.warmup,
                snapshot_shapes=plan.snapshot_shapes,
                snapshot_draws=range(every - 1, draws, every) if every else range(0),
                grids=plan.pool_averages(chain.averages(self._examined) for chain in self._chains),
                attributes={**plan.attributes, "job": job.folder.identity()},
                chunk_draws=max(BLOCK_ROWS, _ROUNDS_PER_CHUNK * self._rounds.round_draws),
            )
            publisher.publish(job.folder.zarr_path, job.fence, contents, self._published)
        self._published = self._examined

    def _report_progress(self, finished: bool) -> None:
        with self._reporting.doing():
            self._job.report_progress(self._progress.current(self._rounds, finished))
