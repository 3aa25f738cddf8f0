"""Copy columns out of a file a piece at a time, so that memory holds little but the result."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from bao_kernels.errors import InputError
from bao_service.readers.box import Bounds
from bao_service.readers.columns import Column, is_transposed
from bao_service.readers.stored import THREADS, Mapped, Stored, float_type, listing

_PIECE_ROWS = 2**17  # Few enough to be still in the cache when their bounds are taken.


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

    def interleave(self, xyz: list[np.ndarray], out: np.ndarray) -> None:
        """Fill `out` with the first three columns that `read` gave, in one sweep if possible."""
        values = self._values[self._columns[0].array]
        if (whole := _side_by_side(xyz)) is None:
            for axis, column in enumerate(xyz):
                out[:, axis] = column
        elif isinstance(values, Mapped) and whole.flags.c_contiguous and whole.dtype == out.dtype:
            values.read_into(out, whole)
        else:
            out[...] = whole

    def pieces(self) -> list[slice]:
        """Cut between the file's chunks, so that none is unpacked twice."""
        chunk = max(a.chunks[is_transposed(a.shape)] if a.chunks else 1 for a in self._values)
        step = -(-_PIECE_ROWS // chunk) * chunk
        return [slice(start, min(start + step, self.rows)) for start in range(0, self.rows, step)]

    def _length(self, array: Stored) -> int:
        return array.shape[is_transposed(array.shape)] if array.shape else len(self._values[array])


def read_columns(
    xyz: Sequence[Column], others: Sequence[Column], scale: float
) -> tuple[np.ndarray, Bounds, np.ndarray]:
    """Return scaled (N, 3) positions, bounds on all coordinates, and the others as (m, N)."""
    opened = _Opened([*xyz, *others])
    if opened.rows == 0:
        raise InputError("The catalogue is empty: it has no rows.")
    first, *later = opened.pieces()
    head = opened.read(first)
    dtype = float_type(np.result_type(*head[:3])) if scale == 1 else np.float64
    parsed = _side_by_side(opened.read(slice(None))[:3]) if xyz[0].array.private else None
    reusable = parsed is not None and parsed.flags.c_contiguous
    positions: Any = parsed if reusable else np.empty((opened.rows, 3), dtype)
    scalars = np.empty((len(others), opened.rows))

    def store(rows: slice, columns: list[np.ndarray]) -> Bounds:
        for scalar, column in zip(scalars, columns[3:], strict=True):
            scalar[rows] = column
        if not reusable:
            opened.interleave(columns[:3], positions[rows])
        if scale != 1:
            positions[rows] *= scale
        return _bounds(positions[rows])

    def copy(pieces: list[slice]) -> list[Bounds]:
        return [store(rows, opened.read(rows)) for rows in pieces]

    in_order = any(column.array.sequential for column in (*xyz, *others))
    threads = 1 if in_order else THREADS
    own, *shares = _split(later, threads)
    with ThreadPoolExecutor(threads) as pool:
        helped = pool.map(copy, filter(None, shares))
        bounds = [store(first, head), *copy(own), *(b for share in helped for b in share)]
    return positions, (float(np.min(bounds)), float(np.max(bounds))), scalars


def _pick(block: Any, column: Column) -> np.ndarray:
    values = np.asarray(block[column.field] if column.field else block)
    return values if values.ndim == 1 else values[:, column.component or 0]


def _split(pieces: list[slice], parts: int) -> Iterator[list[slice]]:
    for part in range(parts):
        yield pieces[len(pieces) * part // parts : len(pieces) * (part + 1) // parts]


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray | None:
    """Return a view of the columns as one array, if they lie so in memory."""
    x = columns[0]
    if all(
        (c.dtype, c.strides, c.ctypes.data) == (x.dtype, x.strides, x.ctypes.data + i * x.itemsize)
        for i, c in enumerate(columns)
    ):
        return as_strided(x, (len(x), len(columns)), (*x.strides, x.itemsize))
    return None


def _bounds(values: np.ndarray) -> Bounds:
    """Read as unsigned integers, negative floats are the largest, so one pass often tells both."""
    extreme = values.view(f"u{values.itemsize}").max().view(values.dtype)
    return (extreme, values.max()) if np.signbit(extreme) else (0, extreme)
