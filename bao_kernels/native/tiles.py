"""Order points by the column of the box that they lie in, so that stencils stay in cache."""

import numpy as np

from bao_kernels.native.compile import helper, kernel
from bao_kernels.native.workspace import Workspace

Array = np.ndarray


@helper
def _wrap(x: float) -> float:
    return x - np.floor(x)


@kernel
def _count(points: Array, box: float, tiles: int, slots: Array, counts: Array) -> None:
    """Write each point's tile to `slots`. `tiles` is a power of two, so a mask wraps any value."""
    per_length, mask = points.dtype.type(tiles / box), np.int32(tiles - 1)
    for i in range(np.uintp(len(slots))):
        x = np.int32(np.floor(points[i, 0] * per_length)) & mask
        y = np.int32(np.floor(points[i, 1] * per_length)) & mask
        slots[i] = x * np.int32(tiles) + y
    for i in range(np.uintp(len(slots))):
        counts[slots[i]] += np.uint32(1)


@kernel
def _place(points: Array, box: float, slots: Array, cursors: Array, ordered: Array) -> None:
    """Move points to their tiles, and replace each one's tile in `slots` by its new place."""
    per_length = 1 / box
    for i in range(np.uintp(len(slots))):
        tile = slots[i]
        slots[i] = slot = cursors[tile]
        cursors[tile] = slot + np.uint32(1)
        for axis in range(3):
            ordered[axis, slot] = _wrap(points[i, axis] * per_length)


@kernel
def _restore(vectors: Array, slots: Array, out: Array) -> None:
    for i in range(np.uintp(len(slots))):
        for axis in range(3):
            out[i, axis] = vectors[axis, slots[i]]


@kernel
def subtract_and_wrap(points: Array, shifts: Array, origin: float, box: float) -> None:
    """Replace flat `shifts` by `points` - `shifts`, wrapped into [origin, origin + box)."""
    real = shifts.dtype.type
    low, high = real(origin), real(origin + box)
    for i in range(np.uintp(len(shifts))):
        x = np.float64(points[i]) - shifts[i]
        wrapped = real(x - box * np.floor((x - origin) / box))
        shifts[i] = wrapped if low <= wrapped < high else low


class Tiled:
    """Up to `capacity` points at a time, in tiles of a grid of `size` cubed.

    The sort is stable, so the order does not depend on the number of threads.
    """

    def __init__(self, capacity: int, box: float, size: int, workspace: Workspace) -> None:
        self._box, self._workspace = float(box), workspace
        self._tiles = 16 if size <= 384 else 32 if size <= 768 else 64
        self._slots = np.empty(capacity, np.uint32)
        self._ordered = np.empty(3 * capacity, workspace.real)

    def sort(self, points: Array) -> Array:
        """Return (N, 3) points as (3, N) in units of the box, valid until the next call."""
        slots = self.slots = self._slots[: len(points)]
        ordered = self._ordered[: 3 * len(points)].reshape(3, -1)
        counts = np.zeros((self._workspace.threads, self._tiles**2), np.uint32)

        def count(thread: int, part: range) -> None:
            own = slice(part.start, part.stop)
            _count(points[own], self._box, self._tiles, slots[own], counts[thread])

        self._workspace.share(len(points), count)
        ends = np.cumsum(counts.T, dtype=np.uint32).reshape(counts.T.shape).T

        def place(thread: int, part: range) -> None:
            own = slice(part.start, part.stop)
            _place(points[own], self._box, slots[own], ends[thread] - counts[thread], ordered)

        self._workspace.share(len(points), place)
        return ordered

    def restore(self, vectors: Array, out: Array) -> None:
        """Write (3, N) vectors of the sorted points to `out` (N, 3), in the points' own order."""

        def restore(_: int, part: range) -> None:
            own = slice(part.start, part.stop)
            _restore(vectors, self.slots[own], out[own])

        self._workspace.share(len(out), restore)
