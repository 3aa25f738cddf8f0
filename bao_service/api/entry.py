"""One job in the queue: its ticket on disk, and what polls are answered from in memory."""

import copy
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from bao_service.api.job_files import JobFiles
from bao_service.api.job_process import GRACE_SECONDS, Order
from bao_service.api.models import ACTIVE_STATES, Estimate, JobStatus, Progress, State
from bao_service.executors.local import LocalExecutor
from bao_service.jobs.kinds import parse_job
from bao_service.specs.base import JobSpec
from bao_service.store.folder import read_optional_json


class Ticket(BaseModel):
    """All that a restarted service needs. A running job's ticket says "queued"."""

    job: dict[str, Any]
    request_digest: str
    submitted_us: int
    """Microseconds since 1970. No two jobs share one, so it is also the cursor for paging."""
    queued_us: int
    cores: int
    state: State = "checking"
    message: str | None = None
    verdict: str | None = None
    estimate: Estimate | None = None


class Process:
    """A job's running process, and the share of the budget that it holds."""

    def __init__(self, order: Order, log: Path, memory_bytes: float) -> None:
        self.order, self.memory_bytes = order, memory_bytes
        self._worker = LocalExecutor().start(order.arguments(), order.cores, log)
        self._deadline: float | None = None

    @property
    def stopping(self) -> bool:
        return self._deadline is not None

    def stop(self) -> None:
        """Ask it to checkpoint and exit. `poll` ends it if it takes too long."""
        if self._deadline is None:
            self._deadline = time.monotonic() + GRACE_SECONDS + 0.3
            self._worker.stop()

    def poll(self) -> int | None:
        """Return the exit status, or None while it runs."""
        overdue = self._deadline is not None and time.monotonic() > self._deadline
        if overdue or self._worker.poll() is not None:
            self._worker.kill()
        return self._worker.poll()


class Entry:
    """A job that the service knows."""

    def __init__(self, files: JobFiles, ticket: Ticket) -> None:
        self.id, self.files, self.ticket = files.path.name, files, ticket
        self.process: Process | None = None
        self.reports = 0
        """How many requests are waiting for its figures."""
        self.refused = False
        """Whether the check found fault with the job itself."""
        self.crashes, self.work_at_last_crash = 0, 0
        self.notes: list[str] = []
        self._notes_bytes = 0
        self._progress: Progress | None = None
        self.refresh()

    @property
    def state(self) -> State:
        if self.ticket.state == "queued" and self.process and not self.process.stopping:
            return "running"
        return self.ticket.state

    @property
    def active(self) -> bool:
        return self.state in ACTIVE_STATES

    def spec(self) -> JobSpec:
        """Return the job, with references to uploads in place of paths."""
        return parse_job(self.ticket.job, lambda reference: reference)

    def refresh(self) -> None:
        """Read what the job's process last wrote."""
        with suppress(ValidationError):  # None yet, or damaged. It will be written again.
            self._progress = Progress.model_validate(read_optional_json(self.files.progress))
        if self.files.notes.exists() and self.files.notes.stat().st_size != self._notes_bytes:
            self._notes_bytes = self.files.notes.stat().st_size
            self.notes = self.files.read_notes()

    def status(self) -> JobStatus:
        """Describe the job, without touching the disk."""
        ticket, progress = self.ticket, self._progress
        if progress and self.state != "running":
            progress = progress.model_copy(update={"seconds_left": None})
        return JobStatus(
            id=self.id,
            kind=ticket.job["kind"],
            name=ticket.job.get("name"),
            state=self.state,
            message=ticket.message,
            verdict=ticket.verdict,
            submitted=datetime.fromtimestamp(ticket.submitted_us / 1e6, UTC),
            cores=ticket.cores,
            estimate=ticket.estimate,
            progress=progress,
            notes=len(self.notes),
        )


def with_setting(job: dict[str, Any], dotted_name: str, value: Any) -> dict[str, Any]:
    """Return a copy of a job in which one setting is changed."""
    changed = copy.deepcopy(job)
    *tables, key = dotted_name.split(".")
    reduce(lambda table, name: table.setdefault(name, {}), tables, changed)[key] = value
    return changed
