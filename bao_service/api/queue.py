"""Start jobs in their order, within a budget of cores and memory, and see how they end."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException

from bao_service.api.draws import chain_sets
from bao_service.api.entry import Entry, Process
from bao_service.api.job_process import DISK_FULL, DONE, FAILED, REFUSED, Action, Order
from bao_service.api.jobs import Jobs, log, until
from bao_service.api.models import Estimate
from bao_service.jobs.pool import stop_cause
from bao_service.store.folder import read_optional_json

MAX_CRASHES_WITHOUT_PROGRESS = 5
_STEP_SECONDS = 0.1


class Queue:
    """Beside the jobs that run, it checks one job at a time and draws the figures of one."""

    def __init__(self, jobs: Jobs, scheduler: str | None) -> None:
        self._jobs, self._limits, self._scheduler = jobs, jobs.limits, scheduler
        self._drawing = asyncio.Lock()

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Run jobs within the block. Those that it interrupts resume at the next start."""
        task = asyncio.create_task(self._work())
        try:
            yield
        finally:
            task.cancel()
            processes = [entry.process for entry in self._jobs.all() if entry.process]
            for process in processes:
                process.stop()
            await until(lambda: all(process.poll() is not None for process in processes))

    async def report(self, entry: Entry) -> None:
        """Write a job's figures and exports as `baofield report` does, whatever its state."""
        if not entry.files.output.identity_file.exists():
            raise HTTPException(409, f"Job {entry.id} has not started.")
        entry.reports += 1
        try:
            async with self._drawing:
                order = Order("report", str(entry.files.path), {}, 1, 0, None)
                process = Process(order, entry.files.log, 0)
                try:
                    await until(lambda: process.poll() is not None)
                finally:
                    process.stop()
        finally:
            entry.reports -= 1
        if status := process.poll():
            raise HTTPException(409, f"Cannot draw the figures: {_cause(entry, order, status)}")

    async def _work(self) -> None:
        while True:
            for entry in self._jobs.all():
                if entry.process:
                    self._watch(entry, entry.process)
            self._start_what_fits()
            await asyncio.sleep(_STEP_SECONDS)

    def _watch(self, entry: Entry, process: Process) -> None:
        status = process.poll()
        try:
            if status is not None:
                entry.process = None
                if not process.stopping:
                    self._conclude(entry, process.order, status)
            entry.refresh()
        except Exception as error:  # One job's trouble must not stop the queue.
            log.exception("Cannot follow job %s.", entry.id)
            process.stop()
            self._jobs.record(entry, state="failed", message=f"The service lost track: {error}")

    def _start_what_fits(self) -> None:
        entries = self._jobs.all()
        processes = [entry.process for entry in entries if entry.process]
        waiting = [entry for entry in entries if entry.active and not entry.process]
        waiting.sort(key=lambda entry: entry.ticket.queued_us)
        unchecked = [entry for entry in waiting if entry.state == "checking"]
        if unchecked and all(process.order.action == "run" for process in processes):
            self._start(unchecked[0], "check", self._limits.memory_bytes)

        running = [process for process in processes if process.order.action == "run"]
        cores = self._limits.cores - sum(process.order.cores for process in running)
        memory = self._limits.memory_bytes - sum(process.memory_bytes for process in running)
        # Only the first in line may start, so that small jobs never starve a large one.
        first = next((entry for entry in waiting if entry.state == "queued"), None)
        if first and self._cores_of(first) <= cores and self._memory_of(first) <= memory:
            self._start(first, "run", int(memory))

    def _cores_of(self, entry: Entry) -> int:
        return min(entry.ticket.cores, self._limits.cores)  # A restart can shrink the budget.

    def _memory_of(self, entry: Entry) -> float:
        estimate = entry.ticket.estimate
        return min(estimate.memory_bytes if estimate else 0, self._limits.memory_bytes)

    def _start(self, entry: Entry, action: Action, memory_bytes: int) -> None:
        scheduler = self._scheduler if action == "run" else None
        path, cores = str(entry.files.path), self._cores_of(entry)
        order = Order(action, path, entry.ticket.job, cores, memory_bytes, scheduler)
        try:
            entry.process = Process(order, entry.files.log, self._memory_of(entry))
            log.info("Job %s is %s.", entry.id, entry.state)
        except OSError as error:
            self._jobs.record(entry, state="failed", message=f"Cannot start: {error.strerror}.")

    def _conclude(self, entry: Entry, order: Order, status: int) -> None:
        record, outcome = self._jobs.record, read_optional_json(entry.files.outcome(order.action))
        if status == DONE and order.action == "check":
            record(entry, state="queued", message=None, estimate=Estimate(**outcome["estimate"]))
        elif status == DONE:
            record(entry, state="finished", message=None, verdict=outcome["verdict"])
        elif status in (REFUSED, FAILED, DISK_FULL):
            entry.refused = status == REFUSED and order.action == "check"
            record(entry, state="failed", message=_cause(entry, order, status))
        else:
            self._count_crash(entry, _cause(entry, order, status))

    def _count_crash(self, entry: Entry, cause: str) -> None:
        work = _work_done(entry)
        entry.crashes = 1 if work > entry.work_at_last_crash else entry.crashes + 1
        entry.work_at_last_crash = work
        if entry.crashes < MAX_CRASHES_WITHOUT_PROGRESS:
            entry.files.add_note(f"The job's process stopped ({cause}); starting it again.")
        else:
            message = f"The job's process stopped {entry.crashes} times without progress: {cause}"
            self._jobs.record(entry, state="failed", message=message)


def _cause(entry: Entry, order: Order, status: int) -> str:
    if status in (REFUSED, FAILED):
        return read_optional_json(entry.files.outcome(order.action))["message"]
    if status == DISK_FULL:
        return "The disk is full. Free some space and try again."
    return entry.files.without_paths(stop_cause(status, entry.files.log))


def _work_done(entry: Entry) -> int:
    """Count what a crash cannot undo: committed iterations, and finished sub-jobs."""
    output = entry.files.output.path
    iterations = sum(chains.committed() for chains in chain_sets(output).values())
    return iterations + sum(1 for _ in output.glob("**/result.json"))
