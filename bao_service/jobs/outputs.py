"""The arrays and P(k) tables that jobs without chains leave in their folders."""

import io
import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bao_service.jobs.job import Job

if TYPE_CHECKING:
    from bao_kernels.measure import PowerSpectrum

POWER_COLUMNS = ("k_lo", "k_hi", "k_mean", "n_modes", "power", "shot_noise")
CONVENTIONS = {
    "units": "lengths in Mpc/h, wavenumbers in h/Mpc, power in (Mpc/h)^3",
    "fourier": "delta(x) = sum_k delta_k exp(+i k.x), P = V <|delta_k|^2>",
    "grids": "axes x, y, z, with nodes at origin + i L / n",
    "bins": "[k_lo, k_hi) without k = 0; n_modes counts k and -k; empty bins are left out",
    "power": "shot_noise has been subtracted from power",
}


def power_table(spectrum: "PowerSpectrum") -> np.ndarray:
    """Return one row for each bin, with the `POWER_COLUMNS`."""
    return np.column_stack([getattr(spectrum, column) for column in POWER_COLUMNS])


def write_power(job: Job, name: str, table: np.ndarray) -> None:
    """Write a P(k) table whose header says how it was made."""
    settings = {
        setting: value.name if isinstance(value, Path) else value
        for setting, value, _ in job.spec.leaves()
        if value is not None
    }
    records = {"settings": settings, "sha256": job.folder.identity()["inputs"], **CONVENTIONS}
    header = [" ".join(POWER_COLUMNS), f"baofield {version('baofield')}"]
    header += [f"{key}: {json.dumps(value)}" for key, value in records.items()]
    text = io.BytesIO()
    np.savetxt(text, table, "%.10e %.10e %.10e %d %.10e %.10e", header="\n".join(header))
    job.fence.write(job.folder.path / name, text.getvalue())


def read_power(path: Path) -> Mapping[str, np.ndarray]:
    """Return the columns of a table that `write_power` wrote."""
    return dict(zip(POWER_COLUMNS, np.loadtxt(path, ndmin=2).T, strict=True))


def write_array(job: Job, name: str, array: np.ndarray) -> None:
    """Write an npy file."""
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    job.fence.write(job.folder.path / name, content.getvalue())
