"""Run one part of a case, and reduce its job folder to a row of the table."""

import os

import numpy as np
import xarray
from arviz_stats.base import array_stats
from paper_cases import MOCKS
from rich.console import Console

from bao_service.jobs.compare.fits import read_fits
from bao_service.jobs.compare.parts import mock_folder
from bao_service.jobs.job import Runtime
from bao_service.jobs.lifecycle import prepare_job, require_same_job, run_job
from bao_service.report.display import Display
from bao_service.store.folder import JobFolder
from bao_service.store.provenance import input_checksums

NUISANCES = "noise_power", "noise_power_at_cutoff", "b_delta"


def run_chains(setup, case, path, executor, ess):
    """Sample at field level. The row keeps the draws of β, so figures need no job folder."""
    folder = JobFolder(path)
    _finish(setup.mock_job(case), setup.mock_path(case), executor)
    ess = max([ess, *(run["stopping"]["sampler.target_ess"] for run in folder.runs())])
    result = _finish(setup.chains_job(case, ess), path, executor)
    with xarray.open_datatree(folder.zarr_path, engine="zarr") as tree:
        warmup, draws = (
            tree[f"{group}/beta"].values for group in ("warmup_posterior", "posterior")
        )
    beta = result["parameters"]["beta"]
    return _common(case, result) | {
        "target_ess": ess,
        **{key: result[key] for key in ("verdict", "wiggle_significance", "sampler")},
        **{key: result["cost"][key] for key in ("gradients", "warmup_gradients")},
        "beta": beta["mean"],
        "beta_mc_error": float(array_stats.mcse(draws, method="mean")),
        "sd_mc_error": float(array_stats.mcse(draws, method="sd")),
        **{key: beta[key] for key in ("sd", "tau", "ess", "ess_tail", "r_hat")},
        **{
            name: {key: result["parameters"][name][key] for key in ("mean", "sd", "ess", "r_hat")}
            for name in NUISANCES
        },
        "warmup_draws": warmup.round(5).tolist(),
        "draws": draws.round(5).tolist(),
    }


def run_fits(setup, case, path, executor):
    """Fit P(k) before and after reconstruction."""
    folder, spec, shared = JobFolder(path), setup.fits_job(case), setup.mock_path(case)
    mock = _finish(setup.mock_job(case), shared, executor)
    if not (link := mock_folder(folder).path).exists():
        # A comparison draws no mock if it finds one, but starts only in an empty folder.
        with Display(Console(quiet=True)) as display:
            prepare_job(spec, path, Runtime(executor, display))
        link.symlink_to(os.path.relpath(shared, path))
    result = _finish(spec, path, executor)
    row = _common(case, result) | mock["catalog"]
    for stage, fit in read_fits(folder).stages.items():
        curves = {"k": fit.k, "template_wiggles": fit.model / fit.smooth}
        row[stage] = result["methods"][stage] | {
            name: np.round(curve, 5).tolist() for name, curve in curves.items()
        }
    return row


def _finish(spec, path, executor):
    """Return a job's result. A finished job is not started, so its record of cores stays true."""
    folder = JobFolder(path)
    if (result := folder.result()) and folder.runs()[-1]["stopping"] == spec.extendable():
        require_same_job(folder, spec, input_checksums(spec))
        return result
    with Display(Console()) as display:
        return run_job(spec, path, Runtime(executor, display))


def _common(case, result):
    runs = result["provenance"]["runs"]
    return {
        "true_beta": MOCKS[case.mock].beta,
        "seconds": result["cost"]["seconds"],
        "cores": sorted({run["threads"] for run in runs}),
        "starts": len(runs),
        "warnings": result["warnings"],
    }
