"""Measured P(k) tables, their covariance matrices, and tabulated ratios."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bao_kernels.errors import InputError
from bao_service.readers.formats import open_arrays, reading
from bao_service.readers.linear_power import _K_WITHOUT_H
from bao_service.readers.stored import is_real, listing, require_finite
from bao_service.readers.text import TextTable

_NAMES = {
    "k": r"k(/?h|_?(mean|avg|eff|mid|cen\w*))?",
    "power": r"(p|pk|power)(_?(k|0|gg|gm|mm))?",
    "error": r"(err|error|sigma|std|sd|dp)(_?(p|pk|power))?|(p|pk|power)_?(err|error|sigma|std)",
    "k_lo": r"k_?(lo|low|min)",
    "k_hi": r"k_?(hi|high|max)",
    "modes": r"(n_?)?modes|n_?k",
    "shot_noise": r"shot_?noise",
}
_ROLES = ("k", "power", "error")


@dataclass(frozen=True)
class MeasuredPower:
    """`power` has shape (realisation, bin), and k rises.

    `extras` has whichever of error, k_lo, k_hi, modes and shot_noise the table gives. Of the
    file's `row_count` rows, `rows` are those of the bins.
    """

    name: str
    k: np.ndarray
    power: np.ndarray
    rows: np.ndarray
    row_count: int
    extras: dict[str, np.ndarray] = field(default_factory=dict)


def read_measured_power(
    path: Path, columns: Sequence[str | int] | None = None, *, realisations: bool = False
) -> MeasuredPower:
    """Read k, P and whatever else is known. Rows that repeat a k are further realisations.

    `columns` picks k, P and perhaps the error. With `realisations`, every column after k is a P.
    """
    with reading(path):
        table = TextTable(Path(path))
        names = _numeric_names(table.dtype)
        if realisations:
            roles = {"k": names[0], **{f"power {name}": name for name in names[1:]}}
        else:
            roles = _roles(table.dtype, columns, path.name)
        read = table.read(list(set(roles.values())))
    if any(_K_WITHOUT_H.search(line) for line in table.preamble):
        raise InputError(f"{path.name} gives k in 1/Mpc. Divide k by h and multiply P by h³.")
    values = {role: read[name] for role, name in roles.items()}
    row_count = len(values["k"])
    filled = values["modes"] != 0 if "modes" in values else np.ones(row_count, bool)
    for role, column in values.items():
        require_finite(np.where(filled, column, 0), f"{role} in {path.name}")
        if not role.startswith("power") and (column[filled] < 0).any():
            raise InputError(f"{path.name} has a negative {role}. Check the order of its columns.")

    rows = np.flatnonzero(filled & (values["k"] > 0))
    rows = _by_realisation(rows, values["k"], path.name)
    power = [values.pop(role)[rows] for role in roles if role.startswith("power")]
    means = {role: column[rows].mean(axis=0) for role, column in values.items()}
    return MeasuredPower(path.name, means.pop("k"), np.vstack(power), rows[0], row_count, means)


def read_covariance(path: Path, size: int) -> np.ndarray:
    """Read a symmetric matrix of a known size."""
    with open_arrays(path) as arrays:
        if len(arrays) != 1:
            raise InputError(f"{path.name} holds {len(arrays)} arrays. Save the covariance alone.")
        names = _numeric_names(arrays[0].dtype)
        values = arrays[0].read(names)
        matrix = np.array(np.column_stack([values[n] for n in names]) if names else values, float)
    if matrix.shape != (size, size):
        raise InputError(
            f"{path.name} has shape {matrix.shape}, but the spectra have {size} rows in all."
        )
    require_finite(matrix, f"entry in {path.name}")
    scale = np.sqrt(np.abs(np.outer(np.diag(matrix), np.diag(matrix))))
    symmetric = np.all(np.abs(matrix - matrix.T) <= 1e-4 * scale)
    if not (symmetric and np.all(np.diag(matrix) >= 0) and np.all(abs(matrix) <= 1.0001 * scale)):
        raise InputError(
            f"{path.name} is not a covariance: it must be symmetric, with no negative variance"
            " and no correlation above 1."
        )
    return matrix


def read_ratio(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Read two columns: k, and a factor near 1."""
    with reading(path):
        table = TextTable(Path(path))
        values = np.column_stack(list(table.read(_numeric_names(table.dtype)).values()))
    require_finite(values, f"value in {path.name}")
    if values.shape[1] != 2 or values[:, 0].min() < 0 or np.abs(values[:, 1] - 1).max() > 0.5:
        raise InputError(f"{path.name} must have two columns: k, and a ratio from 0.5 to 1.5.")
    k, ratio = values[np.argsort(values[:, 0])].T
    return k, ratio


def _numeric_names(dtype: np.dtype) -> list[str]:
    return [name for name in dtype.names or () if is_real(dtype[name])]


def _roles(dtype: np.dtype, columns: Sequence[str | int] | None, file: str) -> dict[str, str]:
    """Return the name of the column that plays each role."""
    names, roles = _numeric_names(dtype), {}
    for role, pattern in _NAMES.items():
        if len(found := [name for name in names if re.fullmatch(pattern, name, re.I)]) == 1:
            roles[role] = found[0]
    if columns:
        roles.pop("error", None)
        chosen = [_column(dtype, column, file) for column in columns]
        if len(set(chosen)) < len(chosen):
            raise InputError(f"'columns' names one column of {file} twice.")
        return roles | dict(zip(_ROLES, chosen, strict=False))
    # A column of unknown meaning might hold the errors, which must not be lost silently.
    if {"k", "power"} <= roles.keys() and ("error" in roles or len(roles) == len(names)):
        return roles
    in_order = dict(zip(_ROLES, names, strict=False))
    if len(names) in (2, 3) and roles.items() <= in_order.items():
        return in_order
    raise InputError(
        f"Cannot tell which columns of {file} are k, P and the error: it has {listing(names)}."
        " Set 'columns', or 'realisations = true' if each column is one box."
    )


def _column(dtype: np.dtype, column: str | int, file: str) -> str:
    names = dtype.names or ()
    name = names[column] if isinstance(column, int) and 0 <= column < len(names) else column
    if name not in _numeric_names(dtype):
        raise InputError(
            f"{file} has no numeric column {column!r}. It has {listing(names)}, counted from 0."
        )
    return str(name)


def _by_realisation(rows: np.ndarray, k: np.ndarray, file: str) -> np.ndarray:
    """Arrange row numbers as (realisation, bin)."""
    distinct, counts = np.unique(k[rows], return_counts=True)
    if len(distinct) < 3:
        raise InputError(f"{file} has only {len(distinct)} bins with k > 0.")
    if counts.min() != counts.max():
        raise InputError(
            f"{file} has k = {distinct[counts.argmax()]:g} in {counts.max()} rows and"
            f" k = {distinct[counts.argmin()]:g} in {counts.min()}. Realisations must share all k."
        )
    return rows[np.argsort(k[rows], kind="stable")].reshape(len(distinct), -1).T
