"""The threads and scratch memory that the stages of one model share."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
import pyfftw
from numpy.typing import DTypeLike

from bao_kernels.errors import InputError
from bao_kernels.native.threads import Assistant

Precision = Literal["single", "double"]
_DTYPES = {"single": (np.float32, np.complex64), "double": (np.float64, np.complex128)}
_PAGE = 4096
_STAGGER = 23 * 64  # Whole cache lines.


class Workspace:
    """Runs kernels on `threads` threads. Results never depend on the number of threads."""

    def __init__(self, precision: Precision = "single", threads: int = 1) -> None:
        if precision not in _DTYPES:
            raise InputError(f"precision must be 'single' or 'double', not {precision!r}.")
        if threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}.")
        self.real, self.complex = map(np.dtype, _DTYPES[precision])
        self.threads = threads
        self._idle: list[Assistant] = []
        self._allocations = itertools.count()
        self._scratch = self.empty(0)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike | None = None) -> np.ndarray:
        """Allocate an array that starts on a cache line; real unless a type is given."""
        item = np.dtype(self.real if dtype is None else dtype)
        size = int(np.prod(shape)) * item.itemsize
        # Arrays that start at the same place in a page compete for the same sets of the cache.
        offset = next(self._allocations) * _STAGGER % _PAGE
        block = pyfftw.empty_aligned(offset + size, np.uint8, n=_PAGE)
        return block[offset:].view(item).reshape(shape)

    def scratch(self, size: int) -> np.ndarray:
        """Lend real numbers until the next call. Reusing one block keeps it in the CPU's cache."""
        if size > self._scratch.size:
            self._scratch = self.empty(size)
        return self._scratch[:size]

    def share(self, count: int, work: Callable[[int, range], object]) -> None:
        """Call `work(thread, items)` on each thread, with consecutive parts of `range(count)`."""
        threads = min(self.threads, max(count, 1))
        edges = [count * thread // threads for thread in range(threads + 1)]
        # A wait that is interrupted drops its assistants, so no stale outcome is ever read.
        assistants = [self._idle.pop() if self._idle else Assistant() for _ in range(1, threads)]
        for thread, assistant in enumerate(assistants, start=1):
            assistant.start(partial(work, thread, range(edges[thread], edges[thread + 1])))
        try:
            work(0, range(edges[1]))
        finally:
            errors = [error for assistant in assistants if (error := assistant.finish())]
            self._idle += reversed(assistants)
        if errors:
            raise errors[0]
