"""Pruned real FFTs between packed modes and a grid that is visited slab by slab.

FFTW is used in this file alone. Plans are estimated, never measured, so results repeat bit for
bit without stored wisdom; on contiguous lines, measuring gains almost nothing.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyfftw

from bao_kernels.native import fft_passes as passes
from bao_kernels.native.simd import TILE
from bao_kernels.native.workspace import Workspace

SMALLEST_GRID = 2 * TILE
_SLAB_SCALARS = 100_000  # Two such buffers stay in a core's own cache.

Visitor = Callable[[int, np.ndarray], object]
"""Reads or fills `slab`, of shape (planes, fields, n * n), whose first plane has the given x.

A plane is ordered as the last FFT leaves it: rows y and y + n / 2 alternate, node by node.
"""


class Field(NamedTuple):
    """A derivative, with respect to 2 pi x / L, of one of the packed fields."""

    source: int = 0
    x: int = 0
    y: int = 0
    z: int = 0


def fast_size(at_least: float) -> int:
    """Return the smallest supported grid size on which FFTW is quick."""
    size = max(SMALLEST_GRID, 2 * int(np.ceil(at_least / 2 - 1e-9)))
    while (2**30 * 3**3 * 5**2 * 7) % size:
        size += 2
    rounder = -(-size // 16) * 16  # Estimated plans for these are two to three times as quick.
    return rounder if rounder < 1.07 * size and (2**30 * 3**2 * 5) % rounder == 0 else size


def plane_nodes(size: int) -> np.ndarray:
    """Return the integers (y, z) of the nodes of a slab's plane, with shape (2, size * size)."""
    y, z, upper = np.indices((size // 2, size, 2)).reshape(3, -1)
    return np.array([y + upper * (size // 2), z])


class _Pass(NamedTuple):
    to_real: pyfftw.FFTW
    to_modes: pyfftw.FFTW


class _Buffers(NamedTuple):
    spectral: np.ndarray
    spatial: np.ndarray
    strip: np.ndarray
    x: _Pass
    y: _Pass
    z: _Pass


def _mark_repeats(items: Sequence[tuple[int, int]]) -> np.ndarray:
    origins = [origin for origin, _ in items]
    return np.array([(*item, item[0] in origins[:i]) for i, item in enumerate(items)])


def _even_block(count: int, cost: int) -> int:
    """Split `count` items into near-equal blocks that fit the cache, and return their size."""
    blocks = -(-count // max(1, _SLAB_SCALARS // cost))
    return -(-count // (blocks + blocks % 2 * (blocks > 1)))  # Two threads share them evenly.


class Transform:
    """Moves between packed coefficients c and real fields f(x) = sum 2 Re(c exp(+i k.x)).

    Parameters
    ----------
    runs : int array, shape (h + 1, 2 h + 1, 3)
        For each (n_z, n_y + h): the packed index of n_x = 0, and the lowest and highest n_x.
    size : int
        Even number of nodes per side, above 2 h.
    fields : sequence of Field
        What to evaluate. The total order of the derivatives may differ between fields.
    factors : callable, optional
        Returns a real filter for the packed modes, which applies in both directions.
    """

    def __init__(
        self, runs: np.ndarray, size: int, fields: Sequence[Field], workspace: Workspace,
        factors: Callable[[], np.ndarray] | None = None,
    ) -> None:  # fmt: skip
        self._planes = len(runs)
        if size % 2 or size < max(SMALLEST_GRID, 2 * self._planes):
            raise ValueError(f"a grid of {size} cannot hold modes up to {self._planes - 1}")
        self.size, self._workspace, self._fields = size, workspace, fields
        self._factors = factors
        lengths = np.sum(runs[..., 2] - runs[..., 1] + 1, axis=1)
        self._mode_count = int(lengths.sum())
        self._plane_starts = [0, *(2 * np.cumsum(lengths)).tolist()]  # In scalars.
        padding = np.broadcast_to([0, 0, -1], (self._planes, -runs.shape[1] % TILE, 3))
        self._runs = np.concatenate([runs, padding], axis=1)
        # Fields with the same source and x derivative share their pass along x.
        stems = list(dict.fromkeys((field.source, field.x) for field in fields))
        self._stems = _mark_repeats(stems)
        self._branches = _mark_repeats([(stems.index(field[:2]), field.y) for field in fields])
        self._sources = 1 + max(field.source for field in fields)
        wavenumbers = np.repeat(np.fft.fftfreq(size, 1 / size), 2)
        orders = np.arange(1 + max(max(field[1:]) for field in fields))
        self._powers = (wavenumbers ** orders[:, None]).astype(workspace.real)
        self._z_block = _even_block(self._planes, len(stems) * self._runs.shape[1] * 2 * size)
        self._x_block = _even_block(size, len(fields) * size * size)

    def to_real(self, packed: np.ndarray, read: Visitor, scale: float = 1.0) -> None:
        """Evaluate the fields from `packed` (sources, modes), and hand each slab to `read`."""
        packed = np.ascontiguousarray(packed, self._workspace.complex)
        scalars = packed.reshape(self._sources, self._mode_count).view(self._workspace.real)
        mixed, pairings = self._mixed(), self._pairings[0] * self._workspace.real.type(scale)

        apply_filter, filtered = self._filter, np.empty_like(scalars) if self._factors else scalars

        def along_x(own: _Buffers, first: int, count: int) -> None:
            apply_filter(scalars, first, count, filtered)
            passes.move_x_lines(
                filtered, self._runs, self._stems, self._powers, first, count, own.spectral, True
            )
            own.x.to_real.execute()
            passes.turn_x_lines(own.spatial, first, count, mixed, True)

        def along_y_and_z(own: _Buffers, first: int, count: int) -> None:
            slab, shape = self._slab(own, count), (len(self._fields), count)
            passes.move_y_lines(
                mixed, self._branches, self._powers, first, count, own.spectral, True
            )
            own.y.to_real.execute()
            passes.turn_y_lines(own.spatial, pairings, *shape, own.strip, own.spectral, True)
            own.z.to_real.execute()
            read(first, slab)

        self._sweep(self._planes, self._z_block, along_x)
        self._sweep(self.size, self._x_block, along_y_and_z)

    def to_modes(self, fill: Visitor, scale: float = 1.0) -> np.ndarray:
        """Apply the adjoint of `to_real` to the slabs that `fill` writes.

        Without derivatives, a `scale` of `analysis_scale` makes this the inverse of `to_real`.
        """
        packed = np.empty((self._sources, self._mode_count), self._workspace.complex)
        apply_filter, scalars = self._filter, packed.view(self._workspace.real)
        mixed, pairings = self._mixed(), self._pairings[1] * self._workspace.real.type(scale)

        def along_z_and_y(own: _Buffers, first: int, count: int) -> None:
            slab, shape = self._slab(own, count), (len(self._fields), count)
            fill(first, slab)
            own.z.to_modes.execute()
            passes.turn_y_lines(own.spatial, pairings, *shape, own.strip, own.spectral, False)
            own.y.to_modes.execute()
            passes.move_y_lines(
                mixed, self._branches, self._powers, first, count, own.spectral, False
            )

        def along_x(own: _Buffers, first: int, count: int) -> None:
            passes.turn_x_lines(own.spatial, first, count, mixed, False)
            own.x.to_modes.execute()
            passes.move_x_lines(
                scalars, self._runs, self._stems, self._powers, first, count, own.spectral, False
            )
            apply_filter(scalars, first, count, scalars)

        self._sweep(self.size, self._x_block, along_z_and_y)
        self._sweep(self._planes, self._z_block, along_x)
        return packed

    @property
    def analysis_scale(self) -> float:
        return 0.5 / self.size**3

    def _sweep(self, total: int, block: int, work: Callable[[_Buffers, int, int], None]) -> None:
        buffers = self._buffers

        def take_blocks(thread: int, blocks: range) -> None:
            for first in range(blocks.start * block, blocks.stop * block, block):
                work(buffers[thread], first, min(block, total - first))

        self._workspace.share(-(-total // block), take_blocks)

    @cached_property
    def _filter(self) -> Callable[[np.ndarray, int, int, np.ndarray], None]:
        """Return the function that filters `count` planes of n_z, from `first`, into `out`."""
        if self._factors is None:
            return lambda *_: None
        factors, starts = (
            np.repeat(self._factors().astype(self._workspace.real), 2),
            self._plane_starts,
        )

        def apply(scalars: np.ndarray, first: int, count: int, out: np.ndarray) -> None:
            own = slice(starts[first], starts[first + count])
            np.multiply(scalars[:, own], factors[own], out=out[:, own])

        return apply

    def _slab(self, own: _Buffers, count: int) -> np.ndarray:
        shape = count, len(self._fields), self.size**2
        return own.spatial[: count * shape[1] * shape[2]].reshape(shape)

    def _mixed(self) -> np.ndarray:
        shape = self.size, len(self._stems), self._planes, 2 * self._runs.shape[1]
        return self._workspace.scratch(math.prod(shape)).reshape(shape)

    @cached_property
    def _pairings(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the real matrices of `turn_y_lines`, towards real space and back."""
        n_z = np.arange(self._planes)
        derivative = np.array([1j ** sum(field[1:]) * n_z**field.z for field in self._fields])
        # Columns are the real and imaginary parts of the lower line, then of the upper one.
        lower = derivative[..., None] * [1, 1j, 0, 0]
        upper = derivative[..., None] * [0, 0, 1, 1j]
        direct, mirror = lower + 1j * upper, lower.conj() + 1j * upper.conj()
        direct[:, 0], mirror[:, 0] = direct[:, 0] + mirror[:, 0], 0
        matrices = np.stack([direct.real, direct.imag, mirror.real, mirror.imag], axis=-2)
        matrices = matrices.astype(self._workspace.real)
        return matrices.reshape(-1, 4), matrices.swapaxes(-1, -2).reshape(-1, 4)

    @cached_property
    def _buffers(self) -> list[_Buffers]:
        size, slab_fields = self.size, self._x_block * len(self._fields)
        shapes = [
            (self._z_block * len(self._stems) * self._runs.shape[1], size),
            (slab_fields * self._planes, size),
            (slab_fields * size // 2, size),
        ]
        return [self._plan(shapes) for _ in range(self._workspace.threads)]

    def _plan(self, shapes: list[tuple[int, int]]) -> _Buffers:
        length = 2 * max(lines * size for lines, size in shapes)
        spectral, spatial = self._workspace.empty(length), self._workspace.empty(length)
        spectral[:] = spatial[:] = 0

        def both_ways(lines: int, size: int) -> _Pass:
            modes, values = (
                buffer[: 2 * lines * size].view(self._workspace.complex).reshape(lines, size)
                for buffer in (spectral, spatial)
            )
            flags = ["FFTW_ESTIMATE"]
            return _Pass(
                pyfftw.FFTW(modes, values, direction="FFTW_BACKWARD", flags=flags),
                pyfftw.FFTW(values, modes, direction="FFTW_FORWARD", flags=flags),
            )

        strip = self._workspace.empty((self.size, self.size))
        return _Buffers(spectral, spatial, strip, *(both_ways(*shape) for shape in shapes))
