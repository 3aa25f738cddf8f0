"""The runner of compare jobs. A mock and the field-level chains are jobs in sub-folders."""

from typing import TYPE_CHECKING, Any

from bao_service.jobs.compare.parts import field_level_folder, mock_folder, run_field_level
from bao_service.jobs.compare.plan import estimate, prepare
from bao_service.jobs.compare.result import compare_result
from bao_service.jobs.compare.text import summary
from bao_service.jobs.job import Job
from bao_service.specs.compare import CompareSpec
from bao_service.store.folder import JobFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["estimate", "figures", "prepare", "run", "sub_jobs", "summary"]


def run(job: Job) -> dict[str, Any]:
    """Fit P(k) before and after reconstruction, and then sample at field level."""
    from bao_service.jobs.compare.fits import run_fits

    assert isinstance(job.spec, CompareSpec)
    fits = run_fits(job, job.spec)
    if job.spec.field_level != "none":
        run_field_level(job, job.spec)
    return compare_result(job.spec, job.folder, fits)


def figures(folder: JobFolder) -> dict[str, Figure]:
    """Draw the wiggles, Δχ² and the posteriors, as far as the job has come."""
    from bao_service.jobs.compare.plots import draw_figures

    return draw_figures(folder)


def sub_jobs(folder: JobFolder) -> list[JobFolder]:
    """Return the folders of the jobs that can lie inside this one."""
    return [mock_folder(folder), field_level_folder(folder)]
