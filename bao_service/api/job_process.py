"""The process that checks, runs or reports one job for the service, and never outlives it."""

import errno
import json
import os
import signal
import sys
import threading
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, cast

import psutil

from bao_kernels.errors import BaofieldError, InputError
from bao_service.api.job_files import JobFiles, replace_json
from bao_service.executors.base import Executor
from bao_service.executors.local import LocalExecutor
from bao_service.jobs.progress import Progress

Action = Literal["check", "run", "report"]

# Exit statuses. Any other is a crash.
DONE, REFUSED, FAILED, DISK_FULL = 0, 3, 4, 5
# Workers give up a slow draw after 3 s, and then need a moment to checkpoint the one before.
GRACE_SECONDS = 4.0
# Sampling gives way to the service, so that polls stay quick when every core is busy.
_NICENESS = 3


@dataclass(frozen=True)
class Order:
    """All that the process is told."""

    action: Action
    path: str
    job: dict[str, Any]
    cores: int
    memory_bytes: int
    scheduler: str | None

    def arguments(self) -> list[str]:
        """Return the arguments with which Python carries out this order."""
        return ["-m", "bao_service.api.job_process", json.dumps(asdict(self))]


def open_executor(scheduler: str | None, cores: int | None) -> AbstractContextManager[Executor]:
    """Return this machine, or the workers of a Dask scheduler."""
    if scheduler is None:
        return nullcontext(LocalExecutor(cores))
    from bao_service.executors.dask import DaskExecutor

    return DaskExecutor(scheduler, cores)


class _Share:
    """An executor, held to the memory that the queue gave to one job."""

    def __init__(self, executor: Executor, order: Order) -> None:
        self._executor, self._order = executor, order

    def available_memory(self) -> int:
        if self._order.action == "check":  # Running jobs will have given theirs back.
            return self._order.memory_bytes
        return min(self._order.memory_bytes, self._executor.available_memory())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._executor, name)


class _Reporter:
    """Passes on the notes and progress of a job, and of the jobs that it runs in sub-folders."""

    def __init__(self, files: JobFiles) -> None:
        self._files = files

    def note(self, text: str) -> None:
        if [text] != self._files.read_notes()[-1:]:  # The check has already given the estimate.
            self._files.add_note(text)

    def progress(self, progress: Progress) -> None:
        replace_json(self._files.progress, asdict(progress))


def _carry_out(order: Order, files: JobFiles) -> dict[str, Any]:
    if order.action == "report":
        from bao_service.report.files import write_report

        write_report(files.output)
        return {}

    from bao_service.jobs.job import Runtime
    from bao_service.jobs.kinds import parse_job
    from bao_service.jobs.lifecycle import prepare_job, run_job

    spec = parse_job(order.job, files.input_file)
    with open_executor(order.scheduler, order.cores) as executor:
        runtime = Runtime(cast(Executor, _Share(executor, order)), _Reporter(files))
        if order.action == "check":
            return {"estimate": asdict(prepare_job(spec, files.output.path, runtime))}
        return {"verdict": run_job(spec, files.output.path, runtime).get("verdict")}


def _stop_when_input_closes() -> None:
    """The service closes the pipe to cancel the job, and so does its death."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    for worker in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    os.kill(os.getpid(), signal.SIGKILL)


def main() -> int:
    """Carry out the order, write its outcome, and return the exit status."""
    order = Order(**json.loads(sys.argv[1]))
    files = JobFiles(Path(order.path))
    os.nice(_NICENESS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    try:
        try:
            status, outcome = DONE, _carry_out(order, files)
        except BaofieldError as error:
            status = REFUSED if isinstance(error, InputError) else FAILED
            outcome = {"message": files.without_paths(str(error))}
        replace_json(files.outcome(order.action), outcome)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        return DISK_FULL
    except KeyboardInterrupt:
        sys.exit("It was interrupted by a signal.")
    return status


if __name__ == "__main__":
    sys.exit(main())
