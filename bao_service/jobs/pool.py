"""Share cores and memory among a job's workers, and keep those workers alive."""

import time
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType

from bao_kernels.errors import BaofieldError
from bao_service.executors.base import Executor, Worker
from bao_service.jobs.rounds import Turns
from bao_service.jobs.worker import Assignment
from bao_service.store.chain import ChainFolder
from bao_service.store.folder import JobFolder

MAX_TRIES_WITHOUT_PROGRESS = 3
# Long enough to finish a draw of a large box. A worker killed after it loses only time.
_GRACE_SECONDS = 25.0


@dataclass(frozen=True)
class Layout:
    """How many workers advance the chains, with how many threads each."""

    chains: int
    workers: int
    threads: int

    @classmethod
    def fit(
        cls, chains: int, worker_bytes: int, executor: Executor, max_workers: int | None = None
    ) -> "Layout":
        """Give each chain its own worker, unless cores or memory make them take turns."""
        affordable = executor.available_memory() // worker_bytes
        workers = max(1, min(chains, executor.cores, affordable, max_workers or chains))
        return cls(chains, workers, executor.cores // workers)

    def chains_of(self, worker: int) -> list[int]:
        """Return the chains that a worker may advance."""
        return [worker] if self.workers == self.chains else list(range(self.chains))

    def __str__(self) -> str:
        chains = _counted(self.chains, "chain", "chains")
        processes = _counted(self.workers, "process", "processes")
        return f"{chains} in {processes} of {_counted(self.threads, 'thread', 'threads')}"


class Pool:
    """A job's running workers. Leaving the context ends them."""

    def __init__(self, executor: Executor, job: JobFolder, assignments: list[Assignment]) -> None:
        self._executor, self._job, self._assignments = executor, job, assignments
        self._workers: dict[int, Worker] = {}
        self._tries: dict[int, tuple[int, int]] = {}  # Iterations at the last start, and tries.

    def __enter__(self) -> "Pool":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        try:
            if kind is not None and issubclass(kind, KeyboardInterrupt):
                self._let_workers_checkpoint()
        finally:
            for worker in self._workers.values():
                worker.kill()

    def keep_running(self) -> list[str]:
        """Start the workers that are not running, and return why any had stopped."""
        notes = []
        for assignment in self._assignments:
            number = assignment.worker
            log = self._job.log_file(number)
            if number in self._workers:
                if (status := self._workers[number].poll()) is None:
                    continue
                cause = _cause(status, log)
                Turns(Path(assignment.turns)).release_all(number)
                notes.append(f"Worker {number} stopped ({cause}); resuming from its checkpoint.")
            if self._count_try(assignment) > MAX_TRIES_WITHOUT_PROGRESS:
                raise BaofieldError(
                    f"Worker {number} stopped {MAX_TRIES_WITHOUT_PROGRESS} times without "
                    f"progress: {cause}\nIts log is {log}."
                )
            self._workers[number] = self._executor.start(
                assignment.arguments(), assignment.threads, log
            )
        return notes

    def _count_try(self, assignment: Assignment) -> int:
        iterations = sum(ChainFolder(self._job, index).committed() for index in assignment.chains)
        before, tries = self._tries.get(assignment.worker, (iterations, 0))
        tries = 1 if iterations > before else tries + 1
        self._tries[assignment.worker] = iterations, tries
        return tries

    def _let_workers_checkpoint(self) -> None:
        workers = self._workers.values()
        for worker in workers:
            worker.stop()
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline and any(worker.poll() is None for worker in workers):
            time.sleep(0.02)


def _cause(status: int, log: Path) -> str:
    if status < 0:
        return f"killed by signal {-status}"
    lines = log.read_text(errors="replace").splitlines() if status else []
    return lines[-1] if lines else f"exit status {status}"


def _counted(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"
