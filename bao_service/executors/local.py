"""Workers as subprocesses of this one."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bao_service.executors import limits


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

    def __init__(self, threads: int | None = None) -> None:
        available = limits.available_cores()
        self.cores = min(threads or available, available)

    def available_memory(self) -> int:
        return limits.available_memory()

    def start(self, arguments: Sequence[str], threads: int, log: Path) -> LocalWorker:
        return LocalWorker(arguments, threads, log)
