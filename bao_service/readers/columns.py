"""Find positions and other columns among a file's arrays, however they are laid out."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bao_kernels.errors import InputError
from bao_service.readers.stored import Stored, in_dataset, is_real, listing

_POSITION = r"(?:pos|positions?|coords?|coordinates?)"
_AFFIX = rf"(?:{_POSITION}|halo|gal|galaxy)?"
_AXIS_NAME = re.compile(rf"({_AFFIX})[ _.]?([xyz])[ _.]?({_AFFIX})", re.I)
_VECTOR_NAME = re.compile(rf"(?:sub)?(?:halo|group|gal)?_?(?:{_POSITION}|xyz|x)", re.I)
# Names that forbid taking a file's only three columns as x, y and z in that order.
_TELLTALE_NAME = re.compile(r"v?[xyz]|v|.*vel.*|ra|dec|redshift|id|index|mass|weights?", re.I)
_MAX_WIDTH = 256  # A wider array is an image, not a table.


class Column(NamedTuple):
    """One number per object: an array, a table's field, or one component of either."""

    array: Stored
    field: str | None
    component: int | None

    @property
    def path(self) -> str:
        return "/".join(filter(None, (self.array.name, self.field)))

    @property
    def group(self) -> str:
        return self.array.name if self.field else self.array.name.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.field or self.array.name.rpartition("/")[2]

    def __str__(self) -> str:
        if self.component is None:
            return self.path or "0"
        return f"{self.path}[{self.component}]" if self.path else str(self.component)


class Table:
    """The numeric columns of a file, looked for first in `dataset`."""

    def __init__(self, arrays: Sequence[Stored], dataset: str | None) -> None:
        self._everywhere = [column for array in arrays for column in _columns(array)]
        chosen = in_dataset(arrays, dataset)
        self._columns = [column for column in self._everywhere if column.array in chosen]
        if not self._columns:
            shapes = listing(
                f"{array.name} {array.shape} {array.dtype}".strip() for array in chosen
            )
            raise InputError(f"A catalogue needs columns of real numbers, but this is {shapes}.")

    def positions(self, keys: Sequence[str | int] | None) -> list[Column]:
        """Return the columns of x, y and z: those that `keys` name, or the only candidates."""
        if keys is not None:
            keys = [keys] if isinstance(keys, str) else keys
            found = [column for key in keys for column in self._find(key, "columns")]
            if len(found) != 3 or len(set(found)) != 3:
                raise InputError(
                    "[data] columns must name three different columns, or one of width 3,"
                    f" but it names {listing(map(str, found))}."
                )
            return found
        candidates = _named_positions(self._columns) or _unnamed_positions(self._columns)
        if len(candidates) != 1:
            raise InputError(
                f"Cannot tell which columns are x, y and z among {self._listing()}."
                " Choose with [data] dataset or [data] columns (names, or numbers from 0)."
            )
        return candidates[0]

    def scalar(self, key: str | int, setting: str, beside: Column) -> Column:
        """Return the column that `key` names, preferring one in the same group as `beside`."""
        found = self._find(key, setting, beside.group)
        if len(found) > 1:
            raise InputError(
                f"[data] {setting} must be one column, not {listing(map(str, found))}."
            )
        return found[0]

    def _find(self, key: str | int, setting: str, group: str | None = None) -> list[Column]:
        if isinstance(key, str):
            neighbours = [column for column in self._everywhere if column.group == group]
            for columns in (neighbours, self._columns, self._everywhere):
                for fold in (str, str.lower):
                    wanted = fold(key.strip("/"))
                    if found := [
                        c for c in columns if wanted in map(fold, (c.name, c.path, str(c)))
                    ]:
                        return found
        elif len({column.array for column in self._columns}) > 1:
            raise InputError(
                f"[data] {setting} counts columns, but the file has several arrays."
                f" Set [data] dataset, or use names: {self._listing()}."
            )
        elif found := _numbered(self._columns, key):
            return found
        raise InputError(
            f"[data] {setting} names {key!r}, but the numeric columns are {self._listing()}."
        )

    def _listing(self) -> str:
        return listing(map(str, self._columns))


def is_transposed(shape: tuple[int, ...]) -> bool:
    """Tell whether the objects run along the second axis."""
    return len(shape) == 2 and shape[1] > max(shape[0], 3) and shape[0] > 0


def _columns(array: Stored) -> Iterator[Column]:
    parts: list[tuple[str | None, np.dtype, tuple[int, ...]]] = []
    if array.dtype.names and len(array.shape) <= 1:
        parts = [(f, array.dtype[f].base, array.dtype[f].shape) for f in array.dtype.names]
    elif array.shape:
        width = array.shape[:1] if is_transposed(array.shape) else array.shape[1:]
        parts = [(None, array.dtype, width)]
    for field, dtype, width in parts:
        if is_real(dtype) and not width:
            yield Column(array, field, None)
        elif is_real(dtype) and len(width) == 1 and width[0] <= _MAX_WIDTH:
            yield from (Column(array, field, component) for component in range(width[0]))


def _numbered(columns: list[Column], number: int) -> list[Column]:
    """Count a table's fields as its owner sees them, including those that are not numeric."""
    names = columns[0].array.dtype.names
    if not names:
        return [column for i, column in enumerate(columns) if i == number]
    return [column for column in columns if names.index(column.name) == number]


def _vectors(columns: list[Column]) -> list[list[Column]]:
    components = defaultdict(list)
    for column in columns:
        components[column.array, column.field].append(column)
    return [vector for vector in components.values() if len(vector) == 3]


def _named_positions(columns: list[Column]) -> list[list[Column]]:
    families = defaultdict(list)
    for column in columns:
        if column.component is None and (match := _AXIS_NAME.fullmatch(column.name)):
            prefix, axis, suffix = map(str.lower, match.groups())
            families[column.group, prefix, suffix].append((axis, column))
    triples = [sorted(family, key=lambda member: member[0]) for family in families.values()]
    return [
        *([c for _, c in triple] for triple in triples if [a for a, _ in triple] == list("xyz")),
        *(vector for vector in _vectors(columns) if _VECTOR_NAME.fullmatch(vector[0].name)),
    ]


def _unnamed_positions(columns: list[Column]) -> list[list[Column]]:
    is_one_table = len(columns) == 3 and len({column.array for column in columns}) == 1
    return [
        triple
        for triple in ([columns] if is_one_table else _vectors(columns))
        if not any(_TELLTALE_NAME.fullmatch(column.name) for column in triple)
    ]
