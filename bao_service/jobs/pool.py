"""Share cores and memory among a job's workers, and keep those workers alive."""

import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bao_kernels.errors import BaofieldError
from bao_service.executors.base import LOST, Executor, Worker
from bao_service.executors.local import wind_down
from bao_service.jobs.turns import Turns
from bao_service.jobs.worker import EXIT_DAMAGED, EXIT_DISK_FULL
from bao_service.store.chain import ChainFolder
from bao_service.store.fence import DiskFullError, numbered
from bao_service.store.folder import JobFolder
from bao_service.store.formats import DamagedError

# Stops in a row without a new checkpoint. An error will recur; being ended from outside may not.
MAX_CRASHES, MAX_KILLS = 3, 10
_ENDED_FROM_OUTSIDE = (0, LOST, -signal.SIGKILL, -signal.SIGTERM, -signal.SIGALRM)


@dataclass(frozen=True)
class Layout:
    """How many workers advance the chains, with how many threads each."""

    chains: int
    workers: int
    threads: int

    @classmethod
    def fit(
        cls, chains: int, worker_bytes: int, executor: Executor, max_workers: int | None = None
    ) -> Layout:
        """Give each chain its own worker, unless cores or memory make them take turns."""
        workers = min(chains, max_workers or chains)
        if executor.remote_threads:
            return cls(chains, workers, executor.remote_threads)
        workers = max(1, min(workers, executor.cores, executor.available_memory() // worker_bytes))
        return cls(chains, workers, executor.cores // workers)

    def __str__(self) -> str:
        return self.described("chain")

    def described(self, unit: str) -> str:
        """Return the layout in words, given the name of what the workers share out."""
        units = _counted(self.chains, unit, f"{unit}s")
        processes = _counted(self.workers, "process", "processes")
        return f"{units} in {processes} of {_counted(self.threads, 'thread', 'threads')}"


class Assignment(Protocol):
    """What a pool must know of a worker: its number, its threads, and where it takes turns."""

    @property
    def worker(self) -> int: ...

    @property
    def threads(self) -> int: ...

    @property
    def turns(self) -> str: ...

    def arguments(self) -> list[str]:
        """Return the arguments with which Python runs this worker."""


def committed_iterations(job: JobFolder) -> int:
    """Return the iterations of all chains that would survive a crash."""
    return sum(ChainFolder(job, index).committed() for index in numbered(job.chains_path))


class Pool:
    """A job's running workers. Leaving the context ends them.

    `committed` grows with the saved work, and tells whether restarting a worker is of any use.
    """

    def __init__(
        self,
        executor: Executor,
        job: JobFolder,
        assignments: Sequence[Assignment],
        committed: Callable[[JobFolder], int] = committed_iterations,
    ) -> None:
        self._executor, self._job, self._assignments = executor, job, assignments
        self._committed = committed
        self._workers: dict[int, Worker] = {}
        self._committed_at_start: dict[int, int] = {}
        self._fruitless = dict.fromkeys(range(len(assignments)), 0)

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *_: object) -> None:
        wind_down(self._workers.values())
        for assignment in self._assignments:  # Their dangling links would trip up a copy.
            Turns(Path(assignment.turns), assignment.worker).release_predecessors()

    def keep_running(self) -> list[str]:
        """Start the workers that are not running, and return why any had stopped."""
        notes = []
        for assignment in self._assignments:
            number = assignment.worker
            if worker := self._workers.get(number):
                if (status := worker.poll()) is None:
                    continue
                self._workers.pop(number).kill()
                notes.append(self._account_for_exit(assignment, status))
            # At once, for the others to take over while its successor waits for a place.
            Turns(Path(assignment.turns), number).release_predecessors()
            self._committed_at_start[number] = self._committed(self._job)
            self._workers[number] = self._executor.start(
                assignment.arguments(), assignment.threads, self._job.log_file(number)
            )
        return notes

    def _account_for_exit(self, assignment: Assignment, status: int) -> str:
        """Return a note on a worker's exit, or raise if starting it again is of no use."""
        number, log = assignment.worker, self._job.log_file(assignment.worker)
        cause = stop_cause(status, log)
        if status == EXIT_DISK_FULL:
            raise DiskFullError(self._job.path)
        if status == EXIT_DAMAGED:
            raise DamagedError(self._job.chains_path, cause)
        progressed = self._committed(self._job) > self._committed_at_start[number]
        self._fruitless[number] = tries = 0 if progressed else self._fruitless[number] + 1
        if tries >= (MAX_KILLS if status in _ENDED_FROM_OUTSIDE else MAX_CRASHES):
            raise BaofieldError(
                f"Worker {number} stopped {tries} times without progress: {cause}\n"
                f"Its log is {log}."
            )
        return f"Worker {number} stopped ({cause}); resuming from its checkpoint."


def stop_cause(status: int, log: Path) -> str:
    """Say why a process ended, from its exit status and its log."""
    if status == LOST:
        return "its machine went away"
    if status == -signal.SIGKILL:
        return "killed by signal 9, as happens when memory runs out"
    if status < 0:
        return f"killed by signal {-status}"
    lines = log.read_text(errors="replace").splitlines() if status and log.exists() else []
    return lines[-1] if lines else f"exit status {status}"


def _counted(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"
