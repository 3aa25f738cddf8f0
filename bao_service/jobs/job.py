"""What a runner is given, and what it must offer."""

import time
from dataclasses import asdict, dataclass
from typing import Any, Literal, Protocol

from bao_service.executors.base import Executor
from bao_service.jobs.estimates import Estimate
from bao_service.jobs.progress import Observer, Progress
from bao_service.specs.base import JobSpec
from bao_service.store.fence import Fence
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays, encode_json

State = Literal["running", "interrupted", "failed", "finished"]


@dataclass(frozen=True)
class Runtime:
    """Where a job computes and who watches it. Neither can change its result."""

    executor: Executor
    observer: Observer


class Job:
    """A job whose inputs are checked and whose folder this process now owns."""

    def __init__(
        self, spec: JobSpec, prepared: Arrays, folder: JobFolder, fence: Fence, runtime: Runtime
    ) -> None:
        self.spec, self.prepared = spec, prepared
        self.folder, self.fence, self.runtime = folder, fence, runtime
        earlier = folder.status()
        self._progress = earlier.get("progress")
        self._clock_origin = time.monotonic() - earlier.get("seconds", 0.0)

    @property
    def seconds(self) -> float:
        """The wall time of this run and all earlier ones."""
        return time.monotonic() - self._clock_origin

    def report_progress(self, progress: Progress) -> None:
        """Show progress, and store it for whoever polls the folder."""
        self._progress = asdict(progress)
        self.report_state("running")
        self.runtime.observer.progress(progress)

    def report_state(self, state: State, message: str | None = None) -> None:
        """Write status.json, whose size does not grow with the chains."""
        status = {
            "state": state,
            "message": message,
            "updated": time.time(),
            "seconds": self.seconds,
            "progress": self._progress,
        }
        self.fence.write(self.folder.status_file, encode_json(status), durable=state != "running")


class Runner(Protocol):
    """The functions of a module that runs one kind of job."""

    def prepare(self, spec: Any, runtime: Runtime) -> Arrays:
        """Check the inputs and reduce them to arrays. Runs once, before the folder exists."""

    def estimate(self, spec: Any, prepared: Arrays, executor: Executor) -> Estimate:
        """Say what the job will take. Runs at every start, so it must be quick."""

    def run(self, job: Job) -> dict[str, Any]:
        """Do the work or continue it, and return the kind's part of result.json."""
