"""Make the mock that demo.toml analyses: `python examples/make_demo.py FOLDER`."""

import shutil
import sys
from pathlib import Path

import numpy as np

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.forward import ForwardModel
from bao_kernels.mocks import MOCK_A, make_mock
from bao_service.jobs.kinds import load_job
from bao_service.jobs.spectrum import PAPER_TABLE
from bao_service.readers import read_linear_power

JOB_FILE = Path(__file__).with_name("demo.toml")
TRUE_BETA = 1.03


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    job = load_job(Path(shutil.copy(JOB_FILE, folder)))
    if not job.data.grid.exists():
        print("Making a mock. The first start also compiles the kernels.", flush=True)
        spectrum, _ = read_linear_power(PAPER_TABLE, redshift=0.0)
        mock = make_mock(
            ForwardModel(job.data.box, job.model.cutoff, bias=MOCK_A.basis),
            DilatedWiggles(spectrum, job.model.wiggle_amplitude),
            beta=TRUE_BETA,
            bias=MOCK_A.bias,
            noise_power=MOCK_A.noise_power,
            seed=0,
        )
        np.save(job.data.grid, mock.grid)
    print(f"{job.data.grid.name} has β = {TRUE_BETA}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
