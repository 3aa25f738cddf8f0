"""Threads that take up short tasks at once.

A gradient hands out work twenty times. Waking a sleeping thread takes as long as a small task, so
both sides watch a counter for a moment before they sleep. Queues alone carry tasks and outcomes.
"""

import weakref
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from bao_kernels.native.compile import helper, kernel

_PATIENCE = 1_500_000  # Reads of a counter: some tenths of a millisecond.
_COURTESY = 40_000  # Lets the caller leave Python first, as waiting for the GIL means sleeping.
_GIVEN, _DONE = 0, 16  # Counters on separate cache lines.


@intrinsic
def _fresh(_: Any, counters: Any, index: Any) -> Any:
    """Read a counter that another thread changes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data = context.make_array(counters)(context, builder, args[0]).data
        return builder.load_atomic(builder.gep(data, [args[1]]), "acquire", 8)

    return types.int64(counters, types.intp), emit


@helper
def _watch(counters: np.ndarray, index: int, awaited: int, reads: int) -> None:
    for _ in range(reads):
        if _fresh(counters, index) >= awaited:  # type: ignore[call-arg]
            return


@kernel
def _await_done(counters: np.ndarray) -> None:
    _watch(counters, _DONE, counters[_GIVEN], _PATIENCE)


@kernel
def _await_task(counters: np.ndarray) -> None:
    counters[_DONE] += 1
    _watch(counters, _GIVEN, counters[_DONE] + 1, _PATIENCE)
    _watch(counters, _GIVEN, counters[_DONE] + 2, _COURTESY)


class Assistant:
    """A thread that runs one task at a time, and ends when this object does."""

    def __init__(self) -> None:
        self._tasks: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._outcomes: SimpleQueue[BaseException | None] = SimpleQueue()
        self._counters = np.zeros(_DONE + 1, np.int64)
        shared = self._tasks, self._outcomes, self._counters
        Thread(target=_serve, args=shared, name="baofield", daemon=True).start()
        weakref.finalize(self, self._tasks.put, None)

    def start(self, task: Callable[[], object]) -> None:
        self._tasks.put(task)
        self._counters[_GIVEN] += 1

    def finish(self) -> BaseException | None:
        """Wait for the task, and return what it raised."""
        _await_done(self._counters)
        return self._outcomes.get()


def _serve(tasks: SimpleQueue, outcomes: SimpleQueue, counters: np.ndarray) -> None:
    for task in iter(tasks.get, None):
        outcome = None
        try:
            task()
        except BaseException as error:
            outcome = error
        del task  # It refers to the assistant's owner, whose end is what ends this thread.
        outcomes.put(outcome)
        _await_task(counters)
