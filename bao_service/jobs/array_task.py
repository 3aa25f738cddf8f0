"""Run a job as one of several equal tasks, which may start and end at any time."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from bao_service.executors.array import ArrayExecutor, Pulse, beating, in_background, take_orders
from bao_service.jobs.job import Runtime
from bao_service.jobs.lifecycle import require_same_job, run_job
from bao_service.jobs.progress import Observer
from bao_service.specs.base import JobSpec
from bao_service.store.fence import SupersededError, numbered
from bao_service.store.folder import JobFolder
from bao_service.store.provenance import input_checksums

_POLL_SECONDS = 0.2


def run_array_task(spec: JobSpec, path: Path, threads: int, observer: Observer) -> dict[str, Any]:
    """Advance one chain at a time until the job has finished, and lead it if no other task does."""
    folder, checksums = JobFolder(path.absolute()), input_checksums(spec)
    checked = False

    def check_job() -> None:
        nonlocal checked
        if not checked and folder.holds_job():
            require_same_job(folder, spec, checksums)
            checked = True

    while True:
        check_job()
        number = _newest_term(folder)
        term = folder.array_path / str(number)
        if number and not (term / "left").exists():
            observer.note(f"Another task leads the job. See `baofield report {path}` for progress.")
            leader = Pulse(term / "leader")
            with in_background(partial(take_orders, term, threads)):
                while leader.alive() and not (term / "left").exists():
                    check_job()
                    time.sleep(_POLL_SECONDS)
            check_job()
            if (term / "finished").exists() and _finished_as(spec, folder):
                return folder.result()
        term = term.with_name(str(number + 1))
        try:
            term.mkdir(parents=True)
        except FileExistsError:
            continue
        try:
            return _lead(spec, folder, term, threads, observer)
        except SupersededError:
            if _newest_term(folder) == number + 1:  # Not by a task of the array.
                raise


def _lead(
    spec: JobSpec, folder: JobFolder, term: Path, threads: int, observer: Observer
) -> dict[str, Any]:
    try:
        with beating(term / "leader"), in_background(partial(take_orders, term, threads)):
            result = run_job(spec, folder.path, Runtime(ArrayExecutor(term, threads), observer))
        (term / "finished").touch()
        return result
    finally:
        with suppress(OSError):  # The others then notice the silence.
            (term / "left").touch()


def _newest_term(folder: JobFolder) -> int:
    return max(numbered(folder.array_path), default=0)


def _finished_as(spec: JobSpec, folder: JobFolder) -> bool:
    """Whether there is a result, and this task does not ask for a longer job than the leader."""
    return bool(folder.result()) and folder.runs()[-1]["stopping"] == spec.extendable()
