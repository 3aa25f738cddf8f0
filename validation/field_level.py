"""Run the default field-level job on a Mock A-like field and on halos too few to show BAO.

    python validation/field_level.py [CASE ...]

Jobs live in runs/validation and resume. The halos are found through BAOFIELD_TEST_DATA. Each
finished case updates validation/results/field_level.json.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.forward import ForwardModel
from bao_kernels.mocks import MOCK_A, make_mock
from bao_service.jobs.spectrum import PAPER_TABLE
from bao_service.readers import read_linear_power

RUNS = Path("runs/validation")
RESULTS = Path(__file__).parent / "results" / "field_level.json"
DATA = Path(os.environ.get("BAOFIELD_TEST_DATA", "")).absolute()
PAPER = {"Omega_m": 0.3, "preset": "paper"}

CASES = {
    "mock_a": {"data": {"grid": "mock_a.npy", "box": 2000, "redshift": 0}},
    "mpgadget": {
        "data": {
            "catalog": f"{DATA}/catalogs/mpgadget_L500_halos.hdf5",
            "box": 500,
            "scale": 500,
            "redshift": 0.6,
        },
        "cosmology": {
            "Omega_m": 0.3075,
            "linear_power": f"{DATA}/linear_power/camb_mpgadget_z0.6.dat",
            "linear_power_redshift": 0.6,
        },
    },
}


def write_mock_a(path):
    spectrum, _ = read_linear_power(PAPER_TABLE, redshift=0.0)
    mock = make_mock(
        ForwardModel(2000.0, MOCK_A.cutoff, MOCK_A.basis),
        DilatedWiggles(spectrum),
        beta=MOCK_A.beta,
        bias=MOCK_A.bias,
        noise_power=MOCK_A.noise_power,
        seed=1,
    )
    np.save(path, mock.grid)


def run(name):
    tables = {"cosmology": PAPER, "model": {"cutoff": 0.15}} | CASES[name]
    lines = ['kind = "field_level"', "seed = 1"]
    for table, settings in tables.items():
        lines += [f"[{table}]", *(f"{key} = {json.dumps(x)}" for key, x in settings.items())]
    job = RUNS / f"{name}.toml"
    job.write_text("\n".join(lines))
    if name == "mock_a" and not (RUNS / "mock_a.npy").exists():
        write_mock_a(RUNS / "mock_a.npy")
    command = Path(sys.executable).with_name("baofield")
    subprocess.run([command, "run", job, "--out", RUNS / name], check=True)
    result = json.loads((RUNS / name / "result.json").read_text())
    keys = "mean", "sd", "ess", "ess_tail", "tau", "r_hat"
    return {
        **{key: result[key] for key in ("verdict", "wiggle_significance", "sampler", "cost")},
        "gradients_per_effective_beta": result["cost"]["gradients"]
        / result["parameters"]["beta"]["ess"],
        "parameters": {
            name: {key: result["parameters"][name][key] for key in keys}
            for name in ("beta", "noise_power", "noise_power_at_cutoff", "b_delta")
        },
    }


if __name__ == "__main__":
    RUNS.mkdir(parents=True, exist_ok=True)
    for case in sys.argv[1:] or CASES:
        row = run(case)
        table = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        RESULTS.write_text(json.dumps(table | {case: row}, indent=1) + "\n")
