"""Spread particles on a periodic grid, and gather from it, for any piecewise-polynomial window.

Weights are interleaved as channels in the last axis of the grid, which has ghost cells along y
and z, so that one row of the stencil is one vector. Positions are in units of the box.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np

from bao_kernels.native.compile import helper, kernel
from bao_kernels.native.simd import (
    every,
    fold,
    hold,
    horner,
    interleave,
    load,
    prefetch,
    store,
    unzip,
    zeros,
)
from bao_kernels.native.workspace import Workspace

Array = np.ndarray
_BATCH = 32  # Few enough for their rows of the grid to stay in the innermost cache.
_LANES = 16
_AHEAD = 4 * _BATCH
_STRIDE = 8  # Neighbours write overlapping rows, which stalls the CPU, so they take turns.


@helper
def _copy(source: Array, start: int, target: Array, target_start: int, count: int) -> None:
    """Move a batch to or from scratch memory, where every loop has a fixed length."""
    if count == _BATCH:
        for p in range(0, _BATCH, _LANES):
            store(target, target_start + p, load(source, start + p, _LANES))
    else:
        for p in range(count):
            store(target, target_start + p, load(source, start + p, 1))


@helper
def _locate(
    positions: Array, axis: int, first: int, count: int, shift: Any, size: int, cells: Array,
    offsets: Array,
) -> None:  # fmt: skip
    """Find each particle's first node along an axis, and its offset, between -1/2 and 1/2."""
    real = positions.dtype.type
    _copy(positions, axis * positions.shape[1] + first, offsets, axis * _BATCH, count)
    for p in range(_BATCH):
        x = offsets[axis, p] + shift
        u = (x - np.floor(x)) * real(size)
        u = u if u < real(size) else real(0)  # Rounding can reach the far edge. NaN lands here too.
        cell = np.floor(u)
        cells[axis, p] = np.uint32(np.int32(cell))
        offsets[axis, p] = u - cell - real(0.5)


@helper
def _prefetch_batch(array: Array, first: int) -> None:
    for row in range(len(array)):
        for p in range(first, first + _BATCH, _LANES):
            prefetch(array, row * array.shape[1] + p)


@helper
def _prefetch_rows(grid: Array, at: int, width: int, ahead: int, plane: int) -> None:
    """Fetch what a lattice needs next: rows further along y, and the next plane."""
    prefetch(grid, at + (width + 1) * grid.shape[2])
    if plane == width - 1:
        prefetch(grid, at + ahead)


@helper
def _tabulate(window: Array, terms: int, width: int, offsets: Array, out: Array, slot: int) -> None:
    """Write the weights (slot 0) or their slopes (1) along x and y, for a whole batch."""
    for axis in range(2):
        for node in range(width):
            for p in range(0, _BATCH, _LANES):
                t = load(offsets, axis * _BATCH + p, _LANES)
                value = zeros(out, _LANES) + load(window, slot * terms * width + node, 1)
                for term in range(1, terms):
                    value = value * t + load(window, (slot * terms + term) * width + node, 1)
                store(out, ((slot * 2 + axis) * width + node) * _BATCH + p, value)


@helper
def _find_corners(cells: Array, row_length: int, channels: int) -> None:
    """Replace each particle's cell along y by its place in a plane of the grid."""
    for p in range(_BATCH):
        cells[1, p] = cells[1, p] * np.uint32(row_length) + cells[2, p] * np.uint32(channels)


@cache
def _kernels(width: int, terms: int, weighted: int, unit: bool) -> tuple[Any, Any]:
    """Compile for one stencil shape: the loops over nodes and channels then unroll.

    The kernels may close over numbers alone: a function there would defeat the cache on disk.
    """
    channels = _padded(weighted + unit)
    lanes = width * channels
    skip, masks = int(unit), max(weighted, 1)
    record = 4 * channels  # A particle's gathered value, then its three slopes.

    @kernel
    def spread(
        positions: Array, weights: Array, shift: Any, window: Array, rows: Array, planes: Array,
        lowest: int, span: int, grid: Array, ahead: int,
    ) -> None:  # fmt: skip
        size, row_length = len(planes) - width + 1, grid.shape[2]
        wanted = np.empty(_BATCH, np.int32)
        cells = np.zeros((3, _BATCH), np.uint32)
        offsets = np.zeros((3, _BATCH), grid.dtype)
        table = np.empty(2 * width * _BATCH, grid.dtype)
        z_window = hold(rows, 0, lanes, terms, lanes)
        first_channel = hold(rows, 2 * terms * lanes, lanes, 1, lanes)[0]
        channel = hold(rows, (2 * terms + skip * min(weighted, 1)) * lanes, lanes, masks, lanes)
        for first in range(0, positions.shape[1], _BATCH):
            count = min(_BATCH, positions.shape[1] - first)
            _locate(positions, 0, first, count, shift, size, cells, offsets)
            prefetch(positions, first + 4 * _AHEAD)
            found = np.int32(0)
            for n in range(_BATCH):  # Only `span` cells along x reach this thread's planes.
                above = np.int32(np.int32(cells[0, n]) - np.int32(lowest))
                above = np.int32(above + np.int32(size)) if above < 0 else above
                wanted[n] = above < np.int32(span)
                found = np.int32(found | wanted[n])
            if not found:
                continue
            for axis in range(1, 3):
                _locate(positions, axis, first, count, shift, size, cells, offsets)
            _find_corners(cells, row_length, channels)
            _prefetch_batch(positions, first + _AHEAD)
            _prefetch_batch(weights, first + _AHEAD)
            _tabulate(window, terms, width, offsets, table, 0)
            for phase in range(_STRIDE):
                for q in range(np.uintp(phase), np.uintp(count), np.uintp(_STRIDE)):
                    p, x, corner = np.intp(q), cells[0, q], np.intp(cells[1, q])
                    if not wanted[q]:
                        continue
                    strength = first_channel * grid.dtype.type(unit)
                    for c in range(weighted):
                        strength = strength + channel[c] * weights[c, np.uintp(first + p)]
                    strength = strength * horner(z_window, offsets[2, q])
                    along_y = hold(table, width * _BATCH + p, _BATCH, width, 1)
                    for i in range(width):
                        row = strength * table[np.uintp(i * _BATCH + p)]
                        at = planes[np.uintp(x + i)] + corner
                        _prefetch_rows(grid, at, width, ahead, i)
                        for j in range(width):
                            store(grid, at, load(grid, at, lanes) + row * along_y[j])
                            at += row_length

    @kernel
    def gather(
        positions: Array, weights: Array, shift: Any, window: Array, rows: Array, planes: Array,
        grid: Array, start: int, stop: int, ahead: int, values: Array, slopes: Array | None,
    ) -> None:  # fmt: skip
        size, row_length = len(planes) - width + 1, grid.shape[2]
        cells = np.zeros((3, _BATCH), np.uint32)
        offsets = np.zeros((3, _BATCH), grid.dtype)
        table = np.empty(4 * width * _BATCH, grid.dtype)
        sums = np.zeros(_BATCH * record, grid.dtype)
        split = np.empty(record * _BATCH, grid.dtype)
        carried, total = np.zeros(masks * _BATCH, grid.dtype), positions.shape[1]
        z_window = hold(rows, 0, lanes, terms, lanes)
        z_slopes = hold(rows, terms * lanes, lanes, terms, lanes)
        for first in range(start, stop, _BATCH):
            count = min(_BATCH, stop - first)
            for axis in range(3):
                _locate(positions, axis, first, count, shift, size, cells, offsets)
            _find_corners(cells, row_length, channels)
            _prefetch_batch(positions, first + _AHEAD)
            _prefetch_batch(weights, first + _AHEAD)
            _tabulate(window, terms, width, offsets, table, 0)
            if slopes is not None:
                _tabulate(window, terms, width, offsets, table, 1)
            for q in range(np.uintp(count)):
                p, x, corner = np.intp(q), cells[0, q], np.intp(cells[1, q])
                value = slope_x = slope_y = zeros(grid, lanes)
                for i in range(width):
                    at = planes[np.uintp(x + i)] + corner
                    _prefetch_rows(grid, at, width, ahead, i)
                    across = across_slope = zeros(grid, lanes)
                    for j in range(width):
                        row = load(grid, at + j * row_length, lanes)
                        across = across + row * table[np.uintp((width + j) * _BATCH + p)]
                        y_slope = table[np.uintp((3 * width + j) * _BATCH + p)]
                        across_slope = across_slope + row * y_slope
                    along_x = table[np.uintp(i * _BATCH + p)]
                    value = value + across * along_x
                    slope_x = slope_x + across * table[np.uintp((2 * width + i) * _BATCH + p)]
                    slope_y = slope_y + across_slope * along_x
                along_z = horner(z_window, offsets[2, q])
                if slopes is None:
                    store(sums, p * record, fold((value * along_z,), channels))
                else:
                    slope_z = value * horner(z_slopes, offsets[2, q])
                    products = value * along_z, slope_x * along_z, slope_y * along_z, slope_z
                    store(sums, p * record, fold(products, channels))
            for n in range(0, _BATCH, _LANES):
                unzip(hold(sums, n * record, _LANES, record, _LANES), split, n, _BATCH)
            _prefetch_batch(values, first + _AHEAD)
            for c in range(weighted):
                _copy(weights, c * total + first, carried, c * _BATCH, count)
                _copy(split, (skip + c) * _BATCH, values, c * total + first, count)
            if slopes is not None:
                _prefetch_batch(slopes, first + _AHEAD)
                for axis in range(3):
                    own = (axis + 1) * channels * _BATCH
                    for n in range(0, _BATCH, _LANES):
                        slope = load(split, own + n, _LANES) if unit else zeros(split, _LANES)
                        for c in range(weighted):
                            of_field = load(split, own + (skip + c) * _BATCH + n, _LANES)
                            slope = slope + of_field * load(carried, c * _BATCH + n, _LANES)
                        store(split, own + n, slope)
                    _copy(split, own, slopes, axis * total + first, count)

    return spread, gather


@cache
def _plane_kernels(fields: int) -> tuple[Any, Any]:
    channels = _padded(fields)
    chunk = _LANES * channels

    @kernel
    def drain(grid: Array, size: int, first: int, slab: Array) -> None:
        """Add the ghost cells to the cells they mirror, and copy planes to a slab of fields."""
        length, half = size * channels, size // 2
        for plane in range(len(slab)):
            x = first + plane
            for y in range(size, grid.shape[1]):
                for i in range(grid.shape[2]):
                    grid[x, y - size, i] += grid[x, y, i]
            for y in range(half):
                lower, upper = grid[x, y], grid[x, y + half]
                for i in range(length, len(lower)):
                    lower[i - length] += lower[i]
                    upper[i - length] += upper[i]
                for next_z in range(0, size, _LANES):
                    z = min(next_z, size - _LANES)
                    for c in range(fields):
                        values = interleave(
                            every(load(lower, z * channels + c, chunk), channels),
                            every(load(upper, z * channels + c, chunk), channels),
                        )
                        store(slab, ((plane * fields + c) * size + 2 * y) * size + 2 * z, values)

    @kernel
    def fill(grid: Array, size: int, first: int, slab: Array) -> None:
        length, half = size * channels, size // 2
        for plane in range(len(slab)):
            x = first + plane
            for y in range(half):
                lower, upper, at = grid[x, y], grid[x, y + half], np.uintp(2 * y * size)
                for z in range(np.uintp(size)):
                    for c in range(channels):
                        to, zero = z * np.uintp(channels) + np.uintp(c), grid.dtype.type(0)
                        lower[to] = slab[plane, c, at + z + z] if c < fields else zero
                        upper[to] = slab[plane, c, at + z + z + np.uintp(1)] if c < fields else zero
                for i in range(length, len(lower)):
                    lower[i], upper[i] = lower[i - length], upper[i - length]
            for y in range(size, grid.shape[1]):
                for i in range(grid.shape[2]):
                    grid[x, y, i] = grid[x, y - size, i]

    return drain, fill


def _padded(fields: int) -> int:
    return 1 << (fields - 1).bit_length()


class ParticleGrid:
    """A grid of `size` cubed nodes, with one field for each weight that the particles carry.

    Parameters
    ----------
    window : array, shape (terms, width)
        Weight of each node as a polynomial in the particle's offset, highest power first.
    weighted : int
        Rows of the `weights` array.
    unit : bool
        Whether a field of unit weights comes before the weighted ones.
    """

    def __init__(
        self, size: int, window: Array, weighted: int, unit: bool, workspace: Workspace
    ) -> None:
        self.size, self.fields, self._workspace = size, weighted + unit, workspace
        terms, self._width = window.shape
        self._spread, self._gather = _kernels(self._width, terms, weighted, unit)
        self._drain, self._fill = _plane_kernels(self.fields)
        channels = _padded(self.fields)
        powers = np.arange(terms - 1, 0, -1)[:, None]
        slope = size * np.vstack([np.zeros(self._width), powers * window[:-1]])
        self._window = np.array([window, slope], workspace.real)
        # Along z the same polynomials are repeated for each channel; channel masks follow.
        repeated = np.repeat(self._window.reshape(2 * terms, -1), channels, axis=1)
        masks = np.tile(np.eye(channels), self._width)
        self._rows = np.vstack([repeated, masks]).astype(workspace.real)
        side = size + self._width - 1
        self._shape = size + workspace.threads, side, side * channels
        self._planes = np.arange(side) % size
        self._ahead = (side + self._width) * side * channels  # Into the next plane.

    def spread(self, positions: Array, weights: Array, shift: float = 0.0) -> None:
        """Replace the fields by the weights (weighted, N) at positions (3, N) + `shift` cells."""
        grid, stencil = self._grid, self._stencil(shift)

        def spread_on_own_planes(thread: int, own: range) -> None:
            # Each thread sees every particle, and sends what falls elsewhere to a spare plane.
            # Sums therefore have one order, whatever the number of threads.
            spare = self.size + thread
            grid[own.start : own.stop] = grid[spare] = 0
            owned = (own.start <= self._planes) & (self._planes < own.stop)
            reach = (own.start + 1 - self._width) % self.size, len(own) + self._width - 1
            planes = np.where(owned, self._planes, spare) * grid[0].size
            self._spread(positions, weights, *stencil, planes, *reach, grid, self._ahead)

        self._workspace.share(self.size, spread_on_own_planes)

    def gather(
        self, positions: Array, weights: Array, values: Array, slopes: Array | None,
        shift: float = 0.0,
    ) -> None:  # fmt: skip
        """Interpolate the weighted fields to `values`: the adjoint of `spread`.

        `slopes` (3, N), if given, receives the gradient of the sum of fields times weights.
        The outputs may be the inputs themselves.
        """
        grid = self._grid
        arguments = positions, weights, *self._stencil(shift), self._planes * grid[0].size, grid
        self._workspace.share(
            positions.shape[1],
            lambda _, own: self._gather(
                *arguments, own.start, own.stop, self._ahead, values, slopes
            ),
        )

    def drainer(self) -> Callable[[int, Array], None]:
        """Return a visitor that moves the spread fields into slabs. It spoils the grid."""
        grid = self._grid
        return lambda first, slab: self._drain(grid, self.size, first, slab)

    def filler(self) -> Callable[[int, Array], None]:
        """Return a visitor that copies slabs into the grid, ready for `gather`."""
        grid = self._grid
        return lambda first, slab: self._fill(grid, self.size, first, slab)

    def _stencil(self, shift: float) -> tuple[Any, Array, Array]:
        to_first_node = (shift + 1 - self._width / 2) / self.size
        return self._workspace.real.type(to_first_node), self._window, self._rows

    @cached_property
    def _grid(self) -> Array:
        return self._workspace.empty(self._shape)
