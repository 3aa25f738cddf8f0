"""Run a job's chains round by round, until its stopping rule is met or its draws run out."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from bao_service.jobs.convergence import StoppingRule, Summaries, summarise_all
from bao_service.jobs.job import Job
from bao_service.jobs.pool import Layout, Pool
from bao_service.jobs.progress import Progress, Task
from bao_service.jobs.rounds import Rounds
from bao_service.jobs.worker import Assignment, ChainSource
from bao_service.store.chain import ChainFolder, ChainWriter
from bao_service.store.formats import Arrays, encode_record, read_record

_POLL_SECONDS = 0.1
_PROGRESS_SECONDS = 0.5
# Update chains.zarr at most this often, and for at most this share of the time.
_PUBLISH_SECONDS, _PUBLISH_SHARE = 10.0, 0.01
_SHOWN_DIAGNOSTICS = ("mean", "ess", "tau", "r_hat")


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
    return _Coordinator(job, plan).run()


class _Coordinator:
    """Reads what workers commit, decides on each round, and publishes the draws."""

    def __init__(self, job: Job, plan: SamplingPlan) -> None:
        self._job, self._plan = job, plan
        self._chains = [ChainFolder(job.folder, index) for index in range(plan.layout.chains)]
        record = job.folder.rounds_file
        started = record.exists() or job.folder.chains_path.exists()
        self._rounds = plan.rounds.advanced_past(
            read_record(record)["pending"] - 1 if started else 0
        )
        self._trace: Arrays = {}
        self._examined = self._published = 0
        self._summaries: Summaries = {}
        self._publish_due = self._progress_due = 0.0

    def run(self) -> Samples:
        self._raise_failure()
        self._repair()
        self._record_rounds()
        with Pool(self._job.runtime.executor, self._job.folder, self._assignments()) as pool:
            while not self._decide():
                self._raise_failure()
                for note in pool.keep_running():
                    self._job.runtime.observer.note(note)
                if time.monotonic() > self._progress_due:
                    self._report_progress()
                time.sleep(_POLL_SECONDS)
        self._publish()
        self._report_progress(finished=True)
        return Samples(self._trace, self._rounds.warmup)

    def _assignments(self) -> list[Assignment]:
        plan = self._plan
        return [
            Assignment(
                folder=str(self._job.folder.path),
                # Turns vanish with this run's stage, which stops its workers after a takeover.
                turns=str(self._job.fence.stage),
                source=f"{plan.source.__module__}:{plan.source.__qualname__}",
                worker=worker,
                chains=plan.layout.chains_of(worker),
                threads=plan.layout.threads,
                snapshot_every=plan.snapshot_every,
            )
            for worker in range(plan.layout.workers)
        ]

    def _repair(self) -> None:
        note, rounds = self._job.runtime.observer.note, self._rounds
        for chain in self._chains:
            damage = ChainWriter(chain).repair(required=rounds.undecided())
            resumes_at = chain.committed()
            if damage:
                note(f"{damage.path} is damaged, so chain {chain.index} goes back to before it.")
            if resumes_at:
                note(f"Chain {chain.index} resumes at iteration {resumes_at}.")
            elif rounds.pending > rounds.end_after(rounds.warmup):
                note(f"Chain {chain.index} has lost its checkpoints and starts again.")

    def _record_rounds(self) -> None:
        self._job.fence.write(self._job.folder.rounds_file, encode_record(asdict(self._rounds)))

    def _raise_failure(self) -> None:
        """Stop for a chain that cannot complete the pending round, and withdraw the draws.

        A failure further ahead waits: the job may stop before it, however fast that chain ran.
        """
        for chain in self._chains:
            if (failure := chain.failure()) and failure[0] <= self._rounds.pending:
                self._job.fence.discard(self._job.folder.result_file)
                self._job.fence.discard(self._job.folder.zarr_path)
                raise failure[1]

    def _decide(self) -> bool:
        """Examine each round that all chains have completed, and return whether to stop."""
        rule = self._plan.rule
        while all(chain.committed() >= self._rounds.pending for chain in self._chains):
            self._extend_trace()
            draws = Samples(self._trace, self._rounds.warmup).parameters()
            self._summaries = summarise_all({name: draws[name] for name in rule.parameters})
            if rule.met(self._summaries) or self._examined == self._rounds.last:
                return True
            if time.monotonic() > self._publish_due:
                self._publish()
            self._rounds = self._rounds.advanced_past(self._examined)
            self._record_rounds()
        return False

    def _extend_trace(self) -> None:
        rows = [chain.trace(self._rounds.pending, start=self._examined) for chain in self._chains]
        for key in rows[0]:
            earlier = self._trace.get(key, np.empty((len(rows), 0)))
            self._trace[key] = np.hstack([earlier, np.stack([row[key] for row in rows])])
        self._examined = self._rounds.pending

    def _publish(self) -> None:
        from bao_service.store.publisher import Contents, publish  # Zarr is slow to import.

        started, job, plan = time.monotonic(), self._job, self._plan
        every, draws = plan.snapshot_every, self._examined - self._rounds.warmup
        contents = Contents(
            trace=self._trace,
            warmup=self._rounds.warmup,
            snapshot_shapes=plan.snapshot_shapes,
            snapshot_draws=range(every - 1, draws, every) if every else range(0),
            grids=plan.pool_averages(chain.averages(self._examined) for chain in self._chains),
            attributes={**plan.attributes, "job": job.folder.identity()},
        )
        publish(job.folder.zarr_path, job.fence, contents, already_published=self._published)
        self._published = self._examined
        now = time.monotonic()
        self._publish_due = now + max(_PUBLISH_SECONDS, (now - started) / _PUBLISH_SHARE)

    def _report_progress(self, finished: bool = False) -> None:
        warmup = self._rounds.warmup
        end = self._examined if finished else self._expected_end()
        tasks, work_seconds = [], []
        for chain in self._chains:
            figures = chain.activity()
            iteration = min(figures.pop("iteration", 0), end)
            if step_seconds := figures.pop("step_seconds", None):
                work_seconds.append((end - iteration) * step_seconds)
            phase = "starting" if not iteration else "warm-up" if iteration < warmup else "sampling"
            tasks.append(Task(f"chain {chain.index}", phase, iteration, end, figures))
        seconds_left = None
        if work_seconds:
            chains_per_worker = len(self._chains) / self._plan.layout.workers
            seconds_left = max(*work_seconds, float(np.mean(work_seconds)) * chains_per_worker)
        parameters = {
            name: {key: summary[key] for key in _SHOWN_DIAGNOSTICS}
            for name, summary in self._summaries.items()
        }
        self._job.report_progress(Progress(tasks, parameters, seconds_left))
        self._progress_due = time.monotonic() + _PROGRESS_SECONDS

    def _expected_end(self) -> int:
        """Guess the last iteration, supposing that the ESS grows in proportion to the draws."""
        rounds, draws = self._rounds, self._plan.expected_draws
        ess = min((summary["ess"] or 0 for summary in self._summaries.values()), default=0)
        if ess:
            draws = math.ceil((self._examined - rounds.warmup) * self._plan.rule.target_ess / ess)
        return max(rounds.end_after(rounds.warmup + draws - 1), rounds.pending)
