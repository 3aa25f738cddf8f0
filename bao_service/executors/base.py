"""What the sampling loop asks of an executor.

Workers talk to the loop through the job folder alone, and the store shuts out a worker that runs
twice. So an executor needs a shared filesystem, but no guarantee of single execution.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

LOST = -1000
"""The exit status of a worker whose machine has gone."""


class Worker(Protocol):
    """A running worker process."""

    def poll(self) -> int | None:
        """Return the exit status, or None while it runs or waits for a place."""

    def stop(self) -> None:
        """Ask it to checkpoint and exit, without waiting."""

    def kill(self) -> None:
        """End it now, if it still runs."""


class Executor(Protocol):
    """A place with cores and memory in which to run workers."""

    @property
    def cores(self) -> int:
        """How many threads may compute at once on this machine."""

    @property
    def remote_threads(self) -> int | None:
        """The threads of each worker if they run elsewhere, or None if they share `cores`."""

    def available_memory(self) -> int:
        """Return how many bytes the job may take on this machine."""

    def start(self, arguments: Sequence[str], threads: int, log: Path) -> Worker:
        """Run `python ARGUMENTS`, appending its output to a log."""
