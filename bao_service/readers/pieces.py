"""Copy columns out of a file a piece at a time, so that memory holds little but the result."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from bao_kernels.errors import InputError
from bao_service.readers.columns import Column, is_transposed
from bao_service.readers.stored import THREADS, Stored, float_type, listing

_PIECE_ROWS = 2**17  # Few enough to be still in the cache when their extent is taken.


class _Opened:
    """The stored arrays of some columns, each opened once and only for the fields in use."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._values = {
            array: array.open(list({c.field: 0 for c in columns if c.array is array and c.field}))
            for array in dict.fromkeys(column.array for column in columns)
        }
        lengths = {str(column): self._length(column.array) for column in columns}
        if len(set(lengths.values())) > 1:
            described = listing(f"{name} has {length}" for name, length in lengths.items())
            raise InputError(f"The columns differ in their number of rows: {described}.")
        self.rows = lengths[str(columns[0])]

    def read(self, rows: slice) -> list[np.ndarray]:
        """Return these rows of each column."""
        blocks = {
            array: values[:, rows].T if is_transposed(array.shape) else values[rows]
            for array, values in self._values.items()
        }
        return [_pick(blocks[column.array], column) for column in self._columns]

    def pieces(self) -> list[slice]:
        """Cut between the file's chunks, so that none is unpacked twice."""
        chunk = max(a.chunks[is_transposed(a.shape)] if a.chunks else 1 for a in self._values)
        step = -(-_PIECE_ROWS // chunk) * chunk
        return [slice(start, min(start + step, self.rows)) for start in range(0, self.rows, step)]

    def _length(self, array: Stored) -> int:
        return array.shape[is_transposed(array.shape)] if array.shape else len(self._values[array])


def read_columns(
    xyz: Sequence[Column], others: Sequence[Column], scale: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return scaled (N, 3) positions, their (2, 3) lows and highs, and the others as (m, N)."""
    opened = _Opened([*xyz, *others])
    if opened.rows == 0:
        raise InputError("The catalogue is empty: it has no rows.")
    first, *later = opened.pieces()
    head = opened.read(first)
    dtype = float_type(np.result_type(*head[:3])) if scale == 1 else np.float64
    positions: np.ndarray = np.empty((opened.rows, 3), dtype)
    scalars = np.empty((len(others), opened.rows))

    def store(rows: slice, columns: list[np.ndarray]) -> np.ndarray:
        _interleave(columns[:3], positions[rows])
        if scale != 1:
            positions[rows] *= scale
        for scalar, column in zip(scalars, columns[3:], strict=True):
            scalar[rows] = column
        return _extent(positions[rows])

    def copy(pieces: list[slice]) -> list[np.ndarray]:
        return [store(rows, opened.read(rows)) for rows in pieces]

    in_order = any(column.array.sequential for column in (*xyz, *others))
    threads = 1 if in_order else THREADS
    own, *shares = _split(later, threads)
    with ThreadPoolExecutor(threads) as pool:
        helped = pool.map(copy, filter(None, shares))
        extents = [store(first, head), *copy(own), *(e for share in helped for e in share)]
    lows, highs = np.swapaxes(extents, 0, 1)
    return positions, np.array([lows.min(axis=0), highs.max(axis=0)], float), scalars


def _pick(block: Any, column: Column) -> np.ndarray:
    values = np.asarray(block[column.field] if column.field else block)
    return values if values.ndim == 1 else values[:, column.component or 0]


def _split(pieces: list[slice], parts: int) -> Iterator[list[slice]]:
    for part in range(parts):
        yield pieces[len(pieces) * part // parts : len(pieces) * (part + 1) // parts]


def _interleave(columns: list[np.ndarray], out: np.ndarray) -> None:
    """Fill `out`, in one sweep if the columns lie side by side in one array."""
    x = columns[0]
    if all(
        (c.dtype, c.strides, c.ctypes.data) == (x.dtype, x.strides, x.ctypes.data + i * x.itemsize)
        for i, c in enumerate(columns)
    ):
        out[...] = as_strided(x, out.shape, (*x.strides, x.itemsize), writeable=False)
        return
    for axis, column in enumerate(columns):
        out[:, axis] = column


def _extent(positions: np.ndarray) -> np.ndarray:
    # NumPy reduces long rows many times faster than rows of three.
    for width in (512, 16):
        if whole := len(positions) // width * width:
            rows = positions[:whole].reshape(-1, 3 * width)
            extremes = np.concatenate([rows.min(axis=0), rows.max(axis=0)]).reshape(-1, 3)
            positions = np.concatenate([extremes, positions[whole:]])
    return np.array([positions.min(axis=0), positions.max(axis=0)])
