"""The arrays that jobs without chains leave in their folders."""

import io

import numpy as np

from bao_service.jobs.job import Job

CONVENTIONS = {
    "units": "lengths in Mpc/h, wavenumbers in h/Mpc, power in (Mpc/h)^3",
    "fourier": "delta(x) = sum_k delta_k exp(+i k.x), P = V <|delta_k|^2>",
    "grids": "axes x, y, z, with nodes at origin + i L / n",
    "bins": "[k_lo, k_hi) without k = 0; n_modes counts k and -k; empty bins are left out",
    "power": "shot_noise has been subtracted from power",
}


def write_array(job: Job, name: str, array: np.ndarray) -> None:
    """Write an npy file."""
    content = io.BytesIO()
    np.save(content, array, allow_pickle=False)
    job.fence.write(job.folder.path / name, content.getvalue())
