"""A worker process of a coverage job: it analyses one free mock after another."""

import errno
import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from bao_kernels.errors import BaofieldError
from bao_service.executors.limits import granted_threads
from bao_service.jobs.coverage.records import MockFolder
from bao_service.jobs.stop import Abandoned, StopRequest
from bao_service.jobs.throttle import Throttle
from bao_service.jobs.turns import Turns
from bao_service.jobs.worker import EXIT_DISK_FULL
from bao_service.specs.coverage import CoverageSpec
from bao_service.store.fence import DiskFullError, Fence, SupersededError
from bao_service.store.folder import JobFolder
from bao_service.store.formats import (
    Arrays,
    DamagedError,
    encode_arrays,
    encode_json,
    encode_record,
    read_arrays,
)

_IDLE_SECONDS = 0.2
_CHECKPOINT_SECONDS = 30.0


@dataclass(frozen=True)
class Assignment:
    """All that a worker is told. It reads the rest from the job folder."""

    folder: str
    turns: str
    worker: int
    mocks: int
    threads: int

    def arguments(self) -> list[str]:
        """Return the arguments with which Python runs this worker."""
        return ["-m", "bao_service.jobs.coverage.worker", json.dumps(asdict(self))]


class Checkpoints:
    """Saves the chains of the mock in hand now and then, and says how far they are."""

    def __init__(self, folder: MockFolder, index: int, worker: int, fence: Fence) -> None:
        self._file, self._activity_file = (
            folder.checkpoint_file(index),
            folder.activity_file(worker),
        )
        self._index, self._fence = index, fence
        self._saving = Throttle(_CHECKPOINT_SECONDS, share=0.005)
        self._saving.postpone()
        self._reporting = Throttle(seconds=1, share=0.002)
        self._shown_after = time.monotonic() + _CHECKPOINT_SECONDS

    def saved(self) -> Arrays:
        try:
            return read_arrays(self._file)
        except DamagedError:  # Starting again gives the same draws.
            return {}

    def offer(self, iteration: int, checkpoint: Callable[[], Arrays]) -> None:
        if self._saving.due:
            with self._saving.doing():
                self._fence.write(self._file, encode_arrays(checkpoint()))
        # Quick mocks come and go too fast to be shown one by one.
        if self._reporting.due and time.monotonic() > self._shown_after:
            with self._reporting.doing():
                activity = encode_json({"mock": self._index, "iteration": iteration})
                self._fence.write(self._activity_file, activity, durable=False)


def work(assignment: Assignment) -> None:
    """Take the first mock that is neither finished nor in hand, for as long as the run lasts."""
    from bao_kernels.cosmology import LinearSpectrum
    from bao_service.jobs.coverage.ensemble import Ensemble
    from bao_service.jobs.coverage.methods import analyse

    job, number = JobFolder(Path(assignment.folder)), assignment.worker
    folder, turns = MockFolder(job), Turns(Path(assignment.turns), number)
    if not turns.open:  # Its fence would shut out the worker of a later run.
        return
    turns.release_predecessors()
    fence, prepared = Fence(folder.worker_path(number)), read_arrays(job.prepared_file)
    ensemble = Ensemble(
        CoverageSpec.model_validate(job.identity()["spec"]),
        LinearSpectrum(prepared["k"], prepared["power"]),
        min(assignment.threads, granted_threads()),
        scratch=fence.stage,
    )
    while turns.open:
        waiting = sorted(set(range(assignment.mocks)).difference(folder.finished()))
        index = next(filter(turns.switch_to, waiting), None)
        if index is None:  # Another worker may yet die, and leave its mock.
            time.sleep(_IDLE_SECONDS)
        elif not folder.record_file(index).exists():
            record = analyse(ensemble, index, Checkpoints(folder, index, number, fence))
            fence.write(folder.record_file(index), encode_record(record))
            with suppress(FileNotFoundError):
                fence.discard(folder.checkpoint_file(index))


def main() -> None:
    """Run the assignment on the command line."""
    stop = StopRequest()
    stop.listen()
    try:
        with suppress(Abandoned, SupersededError), stop.abandonable():
            work(Assignment(**json.loads(sys.argv[1])))
    except DiskFullError:
        sys.exit(EXIT_DISK_FULL)
    except OSError as error:  # From a scratch file, which is written without the fence.
        sys.exit(EXIT_DISK_FULL if error.errno in (errno.ENOSPC, errno.EDQUOT) else str(error))
    except BaofieldError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
