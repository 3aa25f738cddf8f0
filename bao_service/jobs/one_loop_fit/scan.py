"""Repeat a fit for each smaller k_max, as a job of its own in the folder scan/K."""

from dataclasses import replace
from typing import Any

from bao_service.jobs.job import Job
from bao_service.jobs.lifecycle import run_job
from bao_service.jobs.progress import Progress
from bao_service.specs.one_loop_fit import OneLoopFitSpec
from bao_service.store.folder import JobFolder


def sub_jobs(folder: JobFolder) -> list[JobFolder]:
    """Return the folders of the fits with smaller k_max."""
    return [JobFolder(path) for path in sorted((folder.path / "scan").glob("*"))]


def scan_result(job: Job, spec: OneLoopFitSpec, largest: dict[str, Any]) -> dict[str, Any]:
    """Run the other fits, and add the scan to the result of the one with the largest k_max."""
    from bao_kernels.one_loop.metrics import breakdown_scale

    fits = [*(_fit(job, spec, k_max) for k_max in spec.model.scan[:-1]), largest]
    result = largest | {
        "scan": [_row(spec, fit) for fit in fits],
        "breakdown_scale": breakdown_scale(
            spec.model.scan, [_criterion(fit) for fit in fits], spec.metrics.threshold
        ),
        "cost": {"likelihoods": sum(fit["cost"]["likelihoods"] for fit in fits)},
    }
    if lagging := [f"{fit['k_max']:g}" for fit in fits if fit["verdict"] == "unconverged"]:
        result["verdict"] = "unconverged"
        result["reason"] = (
            f"The fits with k_max = {', '.join(lagging)} have not converged."
            " Raise sampler.max_draws and run again."
        )
    return result


def _fit(job: Job, spec: OneLoopFitSpec, k_max: float) -> dict[str, Any]:
    changes: dict[str, Any] = {"k_max": [k_max]}
    if spec.model.interpolate:
        changes["check_draws"] = 0  # Each fit still probes its table before it samples.
    inner = spec.model_copy(update={"model": spec.model.model_copy(update=changes)})
    runtime = replace(job.runtime, observer=_Relay(job, f"k_max = {k_max:g}"))
    return run_job(inner, job.folder.path / "scan" / repr(k_max), runtime)


def _row(spec: OneLoopFitSpec, fit: dict[str, Any]) -> dict[str, Any]:
    moments = {
        name: {key: fit["parameters"][name][key] for key in ("mean", "sd")}
        for name in spec.free_cosmology
    }
    return {"k_max": fit["k_max"], "verdict": fit["verdict"], **fit["metrics"], "moments": moments}


def _criterion(fit: dict[str, Any]) -> float:
    return fit["metrics"]["criterion"] or 0.0  # None if the chains never moved.


class _Relay:
    """Shows one fit of the scan as the progress of the whole job."""

    def __init__(self, job: Job, label: str) -> None:
        self._job, self._label = job, label

    def note(self, text: str) -> None:
        self._job.runtime.observer.note(f"{self._label}: {text}")

    def progress(self, progress: Progress) -> None:
        self._job.report_progress(progress)
