"""An array in a file, described but not yet read."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from bao_kernels.errors import InputError

THREADS = min(os.cpu_count() or 1, 4)  # For one file. Memory is no faster with more.


@dataclass(frozen=True, eq=False)
class Stored:
    """`name` is the array's path in its file, and is empty if the format has no names.

    `open(fields)` returns something to slice, which reads no more than it must. A slice of a table
    need hold only those fields, in anything that can be indexed by their names.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    open: Callable[[list[str]], Any]
    chunks: tuple[int, ...] | None = None
    sequential: bool = False  # Whether slices must be taken in order.
    private: bool = False  # Whether `open` gives a copy, which its caller may keep and change.

    def read(self, fields: list[str]) -> Any:
        """Return all the values."""
        return self.open(fields)[:]


class Fields:
    """Separate columns, sliced as one table."""

    def __init__(self, columns: dict[str, np.ndarray]) -> None:
        self._columns = columns

    def __len__(self) -> int:
        return min(map(len, self._columns.values()))

    def __getitem__(self, rows: slice) -> dict[str, np.ndarray]:
        return {name: column[rows] for name, column in self._columns.items()}


class Mapped:
    """An array that lies in an open file as plain bytes, which several threads can copy at once."""

    def __init__(self, file: IO[bytes], values: np.memmap) -> None:
        self._file, self._values = file, np.asarray(values)
        self._address_of_file = self._values.ctypes.data - values.offset

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._values[index]

    def read_into(self, out: np.ndarray, view: np.ndarray) -> None:
        """Copy a contiguous view of the values, without the cost of mapping its pages."""
        start = view.ctypes.data - self._address_of_file
        if os.preadv(self._file.fileno(), [out.data], start) < out.nbytes:
            raise OSError("the file is truncated")


def is_real(dtype: np.dtype) -> bool:
    return dtype.kind in "biuf"


def float_type(dtype: np.dtype) -> type:
    """Single precision stays single, and the rest becomes double."""
    return np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64


def in_dataset(arrays: Sequence[Stored], dataset: str | None) -> Sequence[Stored]:
    """Return the array called `dataset`, or those in the group of that name."""
    if dataset is None or not dataset.strip("/"):
        return arrays
    for fold in (str, str.lower):
        prefix = fold(dataset.strip("/") + "/")
        if inside := [array for array in arrays if fold(array.name + "/").startswith(prefix)]:
            return inside
    raise InputError(f"[data] dataset = {dataset!r} is not in the file. {contents(arrays)}")


def contents(arrays: Sequence[Stored]) -> str:
    shapes = (f"{array.name or 'one unnamed array'} {array.shape or ''}" for array in arrays)
    return f"It holds {listing(shape.strip() for shape in shapes)}."


def listing(names: Iterable[str], limit: int = 20) -> str:
    names = list(names)
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return (", ".join(names[:limit]) or "nothing") + more


def require_finite(values: np.ndarray, what: str) -> None:
    """Refuse NaN and infinity, naming the first row that has one."""
    finite = np.isfinite(values)
    if not finite.all():
        rows = np.flatnonzero(~finite.reshape(len(values), -1).all(axis=1))
        raise InputError(
            f"{len(rows)} of {len(values)} rows have a missing, NaN or infinite {what};"
            f" the first is row {rows[0]}, counting from 0. Remove or mend them."
        )
