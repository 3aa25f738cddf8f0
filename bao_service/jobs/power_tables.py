"""The P(k) tables that jobs leave in their folders."""

import io
import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bao_service.jobs.job import Job
from bao_service.jobs.outputs import CONVENTIONS

if TYPE_CHECKING:
    from bao_kernels.measure import PowerSpectrum

_COLUMNS = ("k_lo", "k_hi", "k_mean", "n_modes", "power", "shot_noise")
_MULTIPOLES = ("power_2", "power_4")
_MULTIPOLE_CONVENTION = (
    "power_l is the mean of (2l + 1) L_l(mu) P over the bin's modes, without shot noise; "
    "power is l = 0"
)


def power_conventions(line_of_sight: str | None) -> dict[str, str]:
    """Return what the columns mean."""
    return CONVENTIONS | ({"multipoles": _MULTIPOLE_CONVENTION} if line_of_sight else {})


def power_table(spectrum: PowerSpectrum) -> np.ndarray:
    """Return one row for each bin, which ends with any multipoles."""
    higher = () if spectrum.multipoles is None else spectrum.multipoles[1:]
    return np.column_stack([*(getattr(spectrum, column) for column in _COLUMNS), *higher])


def write_power(job: Job, name: str, table: np.ndarray, line_of_sight: str | None) -> None:
    """Write a P(k) table whose header says how it was made."""
    settings = {
        setting: value.name if isinstance(value, Path) else value
        for setting, value, _ in job.spec.leaves()
        if value is not None
    }
    records = {"settings": settings, "sha256": job.folder.identity()["inputs"]}
    records |= power_conventions(line_of_sight)
    columns = _names(table)
    header = [" ".join(columns), f"baofield {version('baofield')}"]
    header += [f"{key}: {json.dumps(value)}" for key, value in records.items()]
    text, formats = io.BytesIO(), ["%d" if column == "n_modes" else "%.10e" for column in columns]
    np.savetxt(text, table, formats, header="\n".join(header))
    job.fence.write(job.folder.path / name, text.getvalue())


def read_power(path: Path) -> Mapping[str, np.ndarray]:
    """Return the columns of a table that `write_power` wrote."""
    table = np.loadtxt(path, ndmin=2)
    return dict(zip(_names(table), table.T, strict=True))


def _names(table: np.ndarray) -> tuple[str, ...]:
    return (*_COLUMNS, *_MULTIPOLES)[: table.shape[1]]
