"""Workers in the tasks of a batch array, which have nothing in common but the job folder.

One task leads: it runs the job, and posts an order for each worker. Every task, the leader too,
takes one order at a time. Each leader has a numbered folder, its term, with these files:

    leader       rewritten while the leader lives
    left         the leader has left
    finished     the job has run to its end
    ID.open      an order, which a task takes by renaming it to ID.taken
    ID.alive     rewritten while that task lives
    ID.stop      the order is withdrawn
    ID.exit      the worker's exit status

A mistake about who lives costs only time: the store's fences shut out whoever was given up on.
"""

import json
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bao_service.executors.base import LOST
from bao_service.executors.local import LocalExecutor, LocalWorker, supervise

# Longer than network filesystems usually cache a file.
SILENCE_SECONDS = 60.0
_BEAT_SECONDS = 1.0


class Pulse:
    """Watches a file that a living process keeps changing. No two clocks are compared."""

    def __init__(self, file: Path) -> None:
        self._file, self._content, self._changed = file, b"", time.monotonic()

    def alive(self) -> bool:
        """Whether the file has changed lately, or has been watched too briefly to tell."""
        with suppress(OSError):
            if (content := self._file.read_bytes()) != self._content:
                self._content, self._changed = content, time.monotonic()
        return time.monotonic() - self._changed < SILENCE_SECONDS


@contextmanager
def beating(file: Path) -> Iterator[None]:
    """Keep changing a file for the length of a block, whatever the block does."""

    def beat(done: threading.Event) -> None:
        while not done.wait(_BEAT_SECONDS):
            with suppress(OSError):
                file.write_text(uuid.uuid4().hex)

    with in_background(beat):
        yield


@contextmanager
def in_background(function: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run a function beside a block. It is given an event that tells it to return."""
    done = threading.Event()
    thread = threading.Thread(target=function, args=[done], daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class Order:
    """A worker that any task of the array may run."""

    def __init__(self, term: Path, arguments: Sequence[str], log: Path) -> None:
        draft = term / f"{uuid.uuid4().hex}.draft"
        self._file = draft.with_suffix
        self._pulse: Pulse | None = None
        draft.write_text(json.dumps({"arguments": arguments, "log": str(log)}))
        draft.rename(self._file(".open"))
        self._withdrawn = False

    def poll(self) -> int | None:
        with suppress(FileNotFoundError, ValueError):
            return int(self._file(".exit").read_text())
        if not self._file(".taken").exists():
            return 0 if self._withdrawn else None
        self._pulse = self._pulse or Pulse(self._file(".alive"))
        return None if self._pulse.alive() else LOST

    def stop(self) -> None:
        self._withdrawn = True
        self._file(".open").unlink(missing_ok=True)
        with suppress(OSError):
            self._file(".stop").touch()

    kill = stop


class ArrayExecutor(LocalExecutor):
    """The leader's view of the array."""

    def __init__(self, term: Path, threads: int | None = None) -> None:
        super().__init__(threads)
        self.remote_threads, self._term = self.cores, term

    def start(self, arguments: Sequence[str], threads: int, log: Path) -> Order:
        return Order(self._term, arguments, log)


def take_orders(term: Path, threads: int, done: threading.Event) -> None:
    """Run the workers that a leader orders, one at a time."""
    while not done.wait(0.2):
        for order in term.glob("*.open"):
            with suppress(FileNotFoundError):  # Another task was quicker.
                _carry_out(order.rename(order.with_suffix(".taken")), threads, done)
                break


def _carry_out(order: Path, threads: int, done: threading.Event) -> None:
    wish, stop = json.loads(order.read_text()), order.with_suffix(".stop")
    with beating(order.with_suffix(".alive")):
        worker = LocalWorker(wish["arguments"], threads, Path(wish["log"]))
        status = supervise(worker, wanted=lambda: not (done.is_set() or stop.exists()))
    with suppress(OSError):  # The leader then notices the silence.
        order.with_suffix(".exit").write_text(str(status))
