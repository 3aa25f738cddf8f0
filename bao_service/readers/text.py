"""Tables in text: work out the layout from the first lines, then let pandas read the rest."""

import csv
import gzip
import io
import re
from codecs import BOM_UTF8
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bao_kernels.errors import InputError
from bao_service.readers.stored import THREADS

if TYPE_CHECKING:
    import pandas as pd

_HEAD_LINES = 2000
_PIECE_BYTES = 2**22
_HEAP_BYTES = 31 * 2**20
# Fortran's exponent letter, and the minus sign of typeset tables.
_SPELLINGS = str.maketrans("dD−", "ee-")
_GROUPED_DIGITS = re.compile(r"[-+]?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?")
_ERROR_CELL = re.compile(rb"^(#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!))", re.M)
# Units and column numbers, as in "x [Mpc/h]", "x(17)" and "1:k".
_ANNOTATIONS = re.compile(r"\[[^]]*\]|\([^)]*\)(\^-?\d|\S?³)?|(?<!\S)\d+:|^.*\bcolumns?:", re.I)


class Dialect(NamedTuple):
    separator: str | None  # None is any run of white space.
    decimal: str

    def split(self, line: str) -> list[str]:
        line = line.partition("#")[0].strip("\r\n" if self.separator else None)
        line = line if self.separator else " ".join(line.split())
        rows = csv.reader([line], delimiter=self.separator or " ", skipinitialspace=True)
        return [field.strip() for field in next(rows)]

    def number(self, field: str) -> float | None:
        if self.decimal == "," and "." in field:
            return None
        try:
            return float(field.translate(_SPELLINGS).replace(self.decimal, "."))
        except ValueError:
            return None

    def numeric_columns(self, line: str) -> tuple[int, ...]:
        """Include numbers with grouped digits, so that reading them fails by name."""
        return tuple(
            i
            for i, field in enumerate(self.split(line))
            if self.number(field) is not None or _GROUPED_DIGITS.fullmatch(field)
        )


# In order of preference, when several read a file equally well.
_DIALECTS = [
    *(Dialect(separator, ".") for separator in (",", ";", "|", None, "\t")),
    *(Dialect(separator, ",") for separator in (";", None, "\t", ",")),
]


class TextTable:
    """`dtype` names the columns, by number if there is no header; `preamble` precedes the data."""

    def __init__(self, path: Path, *, compressed: bool = False) -> None:
        self._path = path
        self._open = gzip.open if compressed else open
        with self._open(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            head = list(islice(iter(lambda: file.readline(100_000), ""), _HEAD_LINES))
        if any("\0" in line for line in head):
            raise InputError(
                f"{path.name} is neither UTF-8 text nor npy, npz, HDF5, FITS or Zarr."
                " Save it as one of these."
            )
        sample = [line for line in head if re.search(r"\d", line.partition("#")[0])][-50:]
        self._dialect = dialect = max(_DIALECTS, key=lambda dialect: _score(dialect, sample))
        layouts = Counter(filter(None, map(dialect.numeric_columns, sample)))
        numeric = max(layouts, key=lambda layout: (layouts[layout], len(layout)), default=())
        start = next((i for i, line in enumerate(head) if _is_data(line, dialect, numeric)), None)
        if start is None:
            raise InputError(f"{path.name} is empty, or has no rows of several numbers.")
        self.preamble = [line.strip() for line in head[:start]]
        self._refuse_error_cells("\n".join(self.preamble).encode())
        self._width = max(len(dialect.split(head[start])), numeric[-1] + 1)
        names = _header(head[:start], dialect, self._width, numeric)
        self.dtype = np.dtype([(n, float if i in numeric else object) for i, n in enumerate(names)])
        self._names, self._numeric = names, numeric[0]

    def read(self, names: list[str]) -> dict[str, np.ndarray]:
        """Return these columns of one array of doubles, with NaN for an empty field."""
        import pandas as pd

        values, filled, done = np.empty((0, len(names))), 0, 0
        try:
            for piece in self._frames():
                rows = piece.dropna(how="all") if piece[self._numeric].hasnans else piece
                end = filled + len(rows) - 1
                if end > len(values):
                    values = self._with_room(values[:filled], end)
                for name, out in zip(names, values.T, strict=True):
                    column = rows[self._names.index(name)]
                    out[filled:end] = self._numbers(column, name, done - 1)[1:]
                filled, done = end, done + len(piece) - 1
        except pd.errors.ParserError as error:
            reason = str(error).rpartition("C error: ")[2].strip()
            reason = re.sub(
                r"(?:in line|at row) (\d+)", lambda at: f"near row {done + int(at[1]) - 2}", reason
            )
            raise InputError(f"Cannot read {self._path.name}: {reason}") from error
        return dict(zip(names, values[:filled].T, strict=True))

    def _with_room(self, values: np.ndarray, rows: int) -> np.ndarray:
        """Copy values to where so many rows fit, and more. Unused room takes no memory."""
        factor = 2 if values.size else 1 + 1.1 * self._path.stat().st_size / _PIECE_BYTES
        larger = np.empty((int(factor * rows), values.shape[1]))
        larger[: len(values)] = values
        return larger

    def _frames(self) -> Iterator[pd.DataFrame]:
        """Parse pieces on several threads, and yield them in order."""
        # Once it has freed a block this large, glibc keeps the parser's buffers between pieces.
        np.empty(_HEAP_BYTES, np.uint8)
        with ThreadPoolExecutor(THREADS) as pool:
            ahead: deque[Future[pd.DataFrame]] = deque()
            for lines in self._pieces():
                ahead.append(pool.submit(self._parse, lines))
                if len(ahead) > 2 * THREADS:
                    yield ahead.popleft().result()
            yield from (parsed.result() for parsed in ahead)

    def _pieces(self) -> Iterator[bytes]:
        """Yield whole lines of data, after a row of zeros.

        That row fixes the width: pandas would take a longer first row to begin with an index.
        """
        with self._open(self._path, "rt", encoding="latin-1", newline="") as text:
            start = sum(len(text.readline()) for _ in self.preamble)
        zeros = (self._dialect.separator or " ").join("0" * self._width).encode() + b"\n"
        with self._open(self._path, "rb") as file:
            file.seek(start)
            rest = file.read(len(BOM_UTF8)).removeprefix(BOM_UTF8)
            while block := file.read(_PIECE_BYTES):
                if end := 1 + (block.rfind(b"\n") if b"\n" in block else block.rfind(b"\r")):
                    yield b"".join([zeros, rest, memoryview(block)[:end]])
                    rest = b""
                rest += block[end:]
            yield zeros + rest

    def _parse(self, lines: bytes) -> pd.DataFrame:
        import pandas as pd

        if commented := b"#" in lines:
            self._refuse_error_cells(lines)
        return pd.read_csv(
            io.BytesIO(lines),
            sep=self._dialect.separator or r"\s+",
            decimal=self._dialect.decimal,
            names=range(self._width),
            comment="#" if commented else None,
            skipinitialspace=b" " in lines,  # It slows the parser by a third.
            keep_default_na=False,  # A row of "nan" is a fault; a row of empty fields is not.
            na_values=[""],
            encoding_errors="replace",
            low_memory=False,
        )

    def _refuse_error_cells(self, lines: bytes) -> None:
        """A row that starts with a spreadsheet's error would pass for a comment, and be lost."""
        if found := _ERROR_CELL.search(lines):
            raise InputError(
                f"A row of {self._path.name} starts with the spreadsheet error "
                f"{found[1].decode()}. Mend that cell, or remove the row."
            )

    def _numbers(self, column: pd.Series, name: str, first_row: int) -> np.ndarray:
        if column.dtype.kind in "iuf":
            return column.to_numpy(float)
        numbers = [self._dialect.number(f) if isinstance(f, str) else f for f in column]
        if None in numbers:
            row = numbers.index(None)
            raise InputError(
                f"Column {name} of {self._path.name} has {column.iloc[row]!r:.40} in row"
                f" {first_row + column.index[row]} of the data, counting from 0. Make it a plain"
                " number, or start its line with #."
            )
        return np.array(numbers, dtype=float)


def _score(dialect: Dialect, lines: list[str]) -> tuple[int, int]:
    """Prefer the dialect that leaves the fewest digits outside numbers, then the fewest words."""
    words = [f for line in lines for f in dialect.split(line) if f and dialect.number(f) is None]
    garbled = "".join(word for word in words if not _GROUPED_DIGITS.fullmatch(word))
    return -sum(map(str.isdigit, garbled)), -len(words)


def _is_data(line: str, dialect: Dialect, numeric: tuple[int, ...]) -> bool:
    """Tell a row of data, even a faulty one, from a title, a header or a count of rows."""
    fields = dialect.split(line)
    filled = {i for i, field in enumerate(fields) if field and i in numeric}
    numbers = filled.intersection(dialect.numeric_columns(line))
    labels = [field for field in fields if field]
    is_default_header = len(labels) > 2 and labels == [str(i) for i in range(len(labels))]
    if len(fields) < 2 or not numbers or is_default_header:
        return False
    if 2 * len(numbers) == len(filled):  # As with one bad value of two: go by the width.
        return len(fields) == numeric[-1] + 1
    return 2 * len(numbers) > len(filled)


def _header(lines: list[str], dialect: Dialect, width: int, numeric: tuple[int, ...]) -> list[str]:
    """Return a distinct name for each column, which is its number where the file gives none."""
    candidates = []
    for line in reversed(lines):
        text = _ANNOTATIONS.sub("", line.lstrip("#%! "))
        for names in (dialect.split(text), text.replace(",", " ").split()):
            is_words = "=" not in text and all(dialect.number(name) is None for name in names)
            if (
                is_words
                and numeric[-1] < len(names) <= width
                and all(names[i] for i in numeric[1:])
            ):
                candidates.append(names + [""] * (width - len(names)))
    # Comments and rows of units can have as many words as the header, on either side of it.
    names = max(
        candidates,
        key=lambda names: sum(name.lower() in ("x", "y", "z", "k", "p") for name in names),
        default=[""] * width,
    )
    return [
        (name if names.count(name) == 1 else f"{name}_{i}") if name else str(i)
        for i, name in enumerate(names)
    ]
