"""Workers as subprocesses of this one."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from bao_service.executors import limits
from bao_service.executors.base import Worker

# A stopped worker computes for 3 s at most. The rest is for writing to a slow filesystem.
_GRACE_SECONDS = 25.0


class LocalWorker:
    """A subprocess that stops when its standard input closes, so it never outlives its parent."""

    def __init__(self, arguments: Sequence[str], threads: int, log: Path) -> None:
        log.parent.mkdir(exist_ok=True)
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", *arguments],  # -P: no imports from the working directory.
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=os.environ | limits.thread_variables(threads),
                process_group=0,  # Ctrl-C goes to the parent, which stops workers in order.
            )

    def poll(self) -> int | None:
        return self._process.poll()

    def stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self.stop()


class LocalExecutor:
    """This machine, up to an optional limit on threads."""

    remote_threads: int | None = None

    def __init__(self, threads: int | None = None) -> None:
        available = limits.available_cores()
        self.cores = min(threads or available, available)

    def available_memory(self) -> int:
        return limits.available_memory()

    def start(self, arguments: Sequence[str], threads: int, log: Path) -> Worker:
        return LocalWorker(arguments, threads, log)


def wind_down(workers: Iterable[Worker]) -> None:
    """Let workers checkpoint and exit, and end those that do not."""
    workers = list(workers)
    try:
        for worker in workers:
            worker.stop()
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline and any(worker.poll() is None for worker in workers):
            time.sleep(0.02)
    finally:
        for worker in workers:
            worker.kill()


def supervise(worker: Worker, wanted: Callable[[], bool]) -> int:
    """Wait for a worker to exit, stop it once it is not wanted, and return its exit status."""
    try:
        while worker.poll() is None and wanted():
            time.sleep(0.1)
    finally:
        wind_down([worker])
    return worker.poll() or 0
