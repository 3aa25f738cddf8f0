"""Spread particles on a periodic grid, and gather from it, for any piecewise-polynomial window.

Weights are interleaved as channels in the last axis of the grid, which has ghost cells along y
and z, so that one row of the stencil is one vector. Positions are in units of the box.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np

from bao_kernels.native.compile import helper, kernel
from bao_kernels.native.simd import every, fold, load, prefetch, store, zeros
from bao_kernels.native.workspace import Workspace

Array = np.ndarray
_BATCH = 128
_LANES = 16
_BAND_BYTES = 40_000
_STRIDE = 8  # Neighbours write overlapping rows, which stalls the CPU, so they take turns.


@helper
def _locate(
    positions: Array, axis: int, first: int, count: int, shift: Any, size: int, cells: Array,
    offsets: Array,
) -> None:  # fmt: skip
    """Find each particle's first node along an axis, and its offset, between -1/2 and 1/2."""
    real = positions.dtype.type
    start = np.uintp(first)
    for p in range(np.uintp(count)):
        x = positions[axis, start + p] + shift
        u = (x - np.floor(x)) * real(size)
        u = u if u < real(size) else real(0)  # Rounding can reach the far edge. NaN lands here too.
        cell = np.floor(u)
        cells[axis, p] = np.int32(cell)
        offsets[axis, p] = u - cell - real(0.5)


@helper
def _tabulate(window: Array, terms: int, width: int, offsets: Array, out: Array, slot: int) -> None:
    """Write the weights of the nodes along x and y to out[slot], for a whole batch."""
    for axis in range(2):
        for node in range(width):
            for p in range(0, _BATCH, _LANES):
                t, value = load(offsets, axis * _BATCH + p, _LANES), zeros(out, _LANES)
                for term in range(terms):
                    value = value * t + window[slot, term, node]
                store(out, ((slot * 2 + axis) * width + node) * _BATCH + p, value)


@cache
def _kernels(width: int, terms: int, weighted: int, unit: bool) -> tuple[Any, Any]:
    """Compile for one stencil shape: the loops over nodes and channels then unroll."""
    channels = _padded(weighted + unit)
    lanes, chunk = width * channels, _LANES * channels
    skip = int(unit)

    @kernel
    def spread(
        positions: Array, weights: Array, shift: Any, window: Array, rows: Array, planes: Array,
        reaches: Array, grid: Array, batches: Array, ahead: int,
    ) -> None:  # fmt: skip
        size, row_length = len(reaches), grid.shape[2]
        cells = np.empty((3, _BATCH), np.int32)
        offsets = np.zeros((3, _BATCH), grid.dtype)
        table = np.empty(2 * width * _BATCH, grid.dtype)
        for first in batches:
            count = min(_BATCH, positions.shape[1] - first)
            _locate(positions, 0, first, count, shift, size, cells, offsets)
            wanted = False
            for cell in cells[0, :count]:
                if reaches[np.uint32(cell)]:
                    wanted = True
                    break
            if not wanted:
                continue
            for axis in range(1, 3):
                _locate(positions, axis, first, count, shift, size, cells, offsets)
            _tabulate(window, terms, width, offsets, table, 0)
            for phase in range(_STRIDE):
                for q in range(np.uintp(phase), np.uintp(count), np.uintp(_STRIDE)):
                    p, x = np.intp(q), np.uint32(cells[0, q])
                    if not reaches[x]:
                        continue
                    strength = load(rows, 2 * terms * lanes, lanes) if unit else zeros(rows, lanes)
                    for c in range(weighted):
                        mask = load(rows, (2 * terms + skip + c) * lanes, lanes)
                        strength = strength + mask * weights[c, np.uintp(first + p)]
                    along_z = load(rows, 0, lanes)
                    for term in range(1, terms):
                        along_z = along_z * offsets[2, q] + load(rows, term * lanes, lanes)
                    strength = strength * along_z
                    corner = cells[1, q] * row_length + cells[2, q] * channels
                    prefetch(
                        grid, planes[x] + corner + ahead + np.intp(q % np.uintp(width)) * row_length
                    )
                    for i in range(width):
                        row = strength * table[np.uintp(i * _BATCH + p)]
                        at = planes[np.uintp(x + i)] + corner
                        for j in range(width):
                            along_y = table[np.uintp((width + j) * _BATCH + p)]
                            store(grid, at, load(grid, at, lanes) + row * along_y)
                            at += row_length

    @kernel
    def gather(
        positions: Array, weights: Array, shift: Any, window: Array, rows: Array, planes: Array,
        grid: Array, batches: Array, ahead: int, values: Array, slopes: Array | None,
    ) -> None:  # fmt: skip
        size, row_length = len(planes) - width + 1, grid.shape[2]
        cells = np.empty((3, _BATCH), np.int32)
        offsets = np.zeros((3, _BATCH), grid.dtype)
        table = np.empty(4 * width * _BATCH, grid.dtype)
        sums = np.zeros((4 * _BATCH + 1) * channels, grid.dtype)  # The value, then three slopes.
        split = np.empty((channels, 4 * _BATCH), grid.dtype)
        for first in batches:
            count = min(_BATCH, positions.shape[1] - first)
            for axis in range(3):
                _locate(positions, axis, first, count, shift, size, cells, offsets)
            _tabulate(window, terms, width, offsets, table, 0)
            if slopes is not None:
                _tabulate(window, terms, width, offsets, table, 1)
            for q in range(np.uintp(count)):
                p, x = np.intp(q), np.uint32(cells[0, q])
                corner = cells[1, q] * row_length + cells[2, q] * channels
                prefetch(
                    grid, planes[x] + corner + ahead + np.intp(q % np.uintp(width)) * row_length
                )
                value = slope_x = slope_y = zeros(grid, lanes)
                for i in range(width):
                    at = planes[np.uintp(x + i)] + corner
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
                along_z, z_slope = load(rows, 0, lanes), load(rows, terms * lanes, lanes)
                for term in range(1, terms):
                    along_z = along_z * offsets[2, q] + load(rows, term * lanes, lanes)
                    z_slope = z_slope * offsets[2, q] + load(rows, (terms + term) * lanes, lanes)
                if weighted:
                    store(sums, p * channels, fold(value * along_z, channels))
                if slopes is not None:
                    store(sums, (_BATCH + p) * channels, fold(slope_x * along_z, channels))
                    store(sums, (2 * _BATCH + p) * channels, fold(slope_y * along_z, channels))
                    store(sums, (3 * _BATCH + p) * channels, fold(value * z_slope, channels))
            for c in range(weighted + skip):
                for start in range(0, _BATCH if slopes is None else 4 * _BATCH, _LANES):
                    interleaved = load(sums, start * channels + c, chunk)
                    store(split, c * 4 * _BATCH + start, every(interleaved, channels))
            at = np.uintp(first)
            for c in range(weighted):
                for q in range(np.uintp(count)):
                    values[c, at + q] = split[skip + c, q]
            if slopes is not None:
                for axis in range(3):
                    own = np.uintp((axis + 1) * _BATCH)
                    for q in range(np.uintp(count)):
                        total = split[0, own + q] if unit else grid.dtype.type(0)
                        for c in range(weighted):
                            total += weights[c, at + q] * split[skip + c, own + q]
                        slopes[axis, at + q] = total

    return spread, gather


@cache
def _plane_kernels(fields: int) -> tuple[Any, Any]:
    channels = _padded(fields)
    chunk = _LANES * channels

    @kernel
    def drain(grid: Array, size: int, first: int, slab: Array) -> None:
        """Add the ghost cells to the cells they mirror, and copy planes to a slab of fields."""
        length = size * channels
        for plane in range(len(slab)):
            x = first + plane
            for y in range(size, grid.shape[1]):
                for i in range(grid.shape[2]):
                    grid[x, y - size, i] += grid[x, y, i]
            for y in range(size):
                row = grid[x, y]
                for i in range(length, len(row)):
                    row[i - length] += row[i]
                for next_z in range(0, size, _LANES):
                    z = min(next_z, size - _LANES)
                    for c in range(fields):
                        values = every(load(row, z * channels + c, chunk), channels)
                        store(slab, ((plane * fields + c) * size + y) * size + z, values)

    @kernel
    def fill(grid: Array, size: int, first: int, slab: Array) -> None:
        length = size * channels
        for plane in range(len(slab)):
            x = first + plane
            for y in range(grid.shape[1]):
                row, at = grid[x, y], np.uintp(y % size * size)
                for z in range(np.uintp(size)):
                    for c in range(channels):
                        value = slab[plane, c, at + z] if c < fields else grid.dtype.type(0)
                        row[z * np.uintp(channels) + np.uintp(c)] = value
                for i in range(length, len(row)):
                    row[i] = row[i - length]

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

    def spread(self, positions: Array, weights: Array, shift: float = 0.0) -> None:
        """Replace the fields by the weights (weighted, N) at positions (3, N) + `shift` cells."""
        grid, stencil, route = self._grid, self._stencil(shift), self._route(positions.shape[1])

        def spread_on_own_planes(thread: int, own: range) -> None:
            # Each thread sees every particle, and sends what falls elsewhere to a spare plane.
            # Sums therefore have one order, whatever the number of threads.
            spare = self.size + thread
            grid[own.start : own.stop] = grid[spare] = 0
            owned = (own.start <= self._planes) & (self._planes < own.stop)
            reaches = np.convolve(owned, np.ones(self._width), "valid") > 0
            planes = np.where(owned, self._planes, spare) * grid[0].size
            self._spread(positions, weights, *stencil, planes, reaches, grid, *route)

        self._workspace.share(self.size, spread_on_own_planes)

    def gather(
        self, positions: Array, weights: Array, values: Array, slopes: Array | None,
        shift: float = 0.0,
    ) -> None:  # fmt: skip
        """Interpolate the weighted fields to `values`: the adjoint of `spread`.

        `slopes` (3, N), if given, receives the gradient of the sum of fields times weights.
        """
        grid, (batches, ahead) = self._grid, self._route(positions.shape[1])
        arguments = positions, weights, *self._stencil(shift), self._planes * grid[0].size, grid
        self._workspace.share(
            len(batches),
            lambda _, own: self._gather(
                *arguments, batches[own.start : own.stop], ahead, values, slopes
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

    def _route(self, count: int) -> tuple[Array, int]:
        """Return each batch's first particle in visiting order, and how far ahead to prefetch."""
        batches = np.arange(0, count, _BATCH)
        if count != self.size**3:
            return batches, 0
        # Presumably a lattice. Sweeping a band of y through all x keeps its planes in the cache.
        grid = self._grid
        rows = max(_BAND_BYTES // grid[0, 0].nbytes, 8)
        band = (batches // self.size % self.size // rows).astype(np.int16)
        return batches[np.argsort(band, kind="stable")], (self._width + 1) * grid[0].size

    def _stencil(self, shift: float) -> tuple[Any, Array, Array]:
        to_first_node = (shift + 1 - self._width / 2) / self.size
        return self._workspace.real.type(to_first_node), self._window, self._rows

    @cached_property
    def _grid(self) -> Array:
        return self._workspace.empty(self._shape)
