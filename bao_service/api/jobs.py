"""The jobs of a service, and what clients may do to them.

Everything here runs on the event loop, so each change of state is atomic without a lock.
"""

import asyncio
import hashlib
import json
import logging
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import HTTPException

from bao_kernels.errors import InputError
from bao_service.api.entry import Entry, Ticket, with_setting
from bao_service.api.job_files import JobFiles
from bao_service.api.models import Limits
from bao_service.api.uploads import Uploads
from bao_service.jobs.kinds import parse_job
from bao_service.specs.base import nearest
from bao_service.store.fence import DiskFullError, Fence
from bao_service.store.formats import DamagedError, encode_record, read_record

log = logging.getLogger("baofield")


class Jobs:
    """An index in memory of the job folders, which are the only state."""

    def __init__(self, data: Path, limits: Limits) -> None:
        self.limits, self._path, self._fence = limits, data / "jobs", Fence(data)
        self.uploads = Uploads(data / "uploads", self._fence)
        self._path.mkdir(exist_ok=True)
        self._entries = {entry.id: entry for entry in self._load()}
        self._clock = max((entry.ticket.queued_us for entry in self.all()), default=0)

    def all(self) -> list[Entry]:
        """Return every job, the oldest first."""
        return list(self._entries.values())

    def get(self, job_id: str) -> Entry:
        """Return a job, or refuse the request."""
        if job_id not in self._entries:
            raise HTTPException(404, f"There is no job {job_id}.")
        return self._entries[job_id]

    def submit(self, job: dict[str, Any], cores: int | None, key: str | None) -> tuple[Entry, bool]:
        """Return a job, and whether it is new. A key fixes the id, so no retry makes a second."""
        digest = _digest(json.dumps([job, cores], sort_keys=True))
        job_id = _digest(key)[:16] if key else secrets.token_hex(8)
        if known := self._entries.get(job_id):
            if known.ticket.request_digest != digest:
                raise InputError(f"This Idempotency-Key was used for another job, {job_id}.")
            return known, False
        spec = parse_job(job, self.uploads.locate)
        if cores and cores > self.limits.cores:
            raise InputError(f"cores = {cores}, and the service has {self.limits.cores}.")
        self._require_room()
        files = JobFiles(self._path / job_id)
        if files.path.exists():
            raise HTTPException(409, f"Job {job_id} is damaged or being deleted. Use a new key.")

        now, cores = self._tick(), cores or self.limits.job_cores
        ticket = Ticket(
            job=job, request_digest=digest, submitted_us=now, queued_us=now, cores=cores
        )
        staged = JobFiles(self._fence.stage / secrets.token_hex(8))
        for reference in set(spec.input_locations().values()):
            staged.link_input(reference)
        self._write(staged, ticket)
        staged.path.rename(files.path)
        self._entries[job_id] = Entry(files, ticket)
        return self._entries[job_id], True

    async def cancel(self, entry: Entry) -> None:
        """Stop a job unless it has ended, and wait until its cores are free."""
        if entry.active:
            self.record(entry, state="cancelled", message=None)
        if process := entry.process:
            process.stop()
            await until(lambda: entry.process is not process)

    def resume(self, entry: Entry, extension: dict[str, float]) -> None:
        """Queue a job again, with higher stopping settings if any are given."""
        job, before = entry.ticket.job, entry.spec().extendable()
        for name, value in extension.items():
            if name not in before:
                hint = nearest(name, list(before)) if before else "this kind of job has none"
                raise InputError(f"'{name}' is not a setting that can be raised; {hint}")
            if value < before[name]:
                raise InputError(f"{name} is {before[name]:g}, and can be raised but not lowered.")
            job = with_setting(job, name, value)
        unchanged = parse_job(job, lambda reference: reference).extendable() == before
        if entry.active and unchanged:
            return
        if not entry.active:
            self._require_room()
        self.save(
            entry,
            job=job,
            state="queued" if entry.ticket.estimate else "checking",
            queued_us=entry.ticket.queued_us if entry.active else self._tick(),
            message=None,
            verdict=None,
        )
        entry.crashes, entry.refused = 0, False
        if entry.process:
            entry.process.stop()

    async def delete(self, entry: Entry) -> None:
        """Remove a job that has ended, and all that it wrote."""
        if entry.active or entry.process:
            raise HTTPException(409, f"Job {entry.id} has not ended. Cancel it first.")
        if entry.reports:
            raise HTTPException(409, f"The figures of job {entry.id} are being drawn. Try again.")
        if self._entries.pop(entry.id, None):
            await asyncio.to_thread(self._fence.discard, entry.files.path)

    def delete_upload(self, sha256: str) -> None:
        """Remove an upload that no job uses."""
        self.uploads.describe(sha256)
        for entry in self.all():
            if (entry.files.inputs / sha256).exists():
                raise HTTPException(409, f"Job {entry.id} uses this upload. Delete the job first.")
        (self.uploads.path / sha256).unlink()

    def save(self, entry: Entry, **changes: Any) -> None:
        """Change a ticket, or raise and leave it as it was."""
        ticket = entry.ticket.model_copy(update=changes)
        self._write(entry.files, ticket)
        entry.ticket = ticket

    def record(self, entry: Entry, **changes: Any) -> None:
        """Change a ticket even on a full disk. A restart then merely runs the job again."""
        try:
            self.save(entry, **changes)
        except (OSError, DiskFullError) as error:
            entry.ticket = entry.ticket.model_copy(update=changes)
            log.warning("Cannot write %s: %s", entry.files.ticket, error)
        log.info("Job %s is %s.", entry.id, entry.state)

    def _write(self, files: JobFiles, ticket: Ticket) -> None:
        self._fence.write(files.ticket, encode_record(ticket.model_dump(mode="json")))

    def _load(self) -> list[Entry]:
        entries = []
        for files in map(JobFiles, filter(Path.is_dir, self._path.iterdir())):
            try:
                entries.append(Entry(files, Ticket(**read_record(files.ticket))))
            except DamagedError:
                log.warning("%s is damaged, so that job is kept but not served.", files.ticket)
        return sorted(entries, key=lambda entry: entry.ticket.submitted_us)

    def _require_room(self) -> None:
        if sum(entry.active for entry in self.all()) >= self.limits.max_queue:
            raise HTTPException(
                429, f"The queue is full: {self.limits.max_queue} jobs are unfinished. Try later."
            )

    def _tick(self) -> int:
        self._clock = max(self._clock + 1, time.time_ns() // 1000)
        return self._clock


async def until(condition: Callable[[], bool], seconds: float = float("inf")) -> None:
    """Wait for a condition, for at most some time."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.02)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
