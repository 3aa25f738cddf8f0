"""The runner of one-loop fits. The job's own chains are those of its largest k_max."""

from typing import TYPE_CHECKING, Any

from bao_service.jobs.job import Job, Runtime
from bao_service.jobs.one_loop_fit.plan import estimate, sampling_plan
from bao_service.jobs.one_loop_fit.scan import scan_result, sub_jobs
from bao_service.jobs.one_loop_fit.text import summary
from bao_service.jobs.sampling import sample
from bao_service.specs.one_loop_fit import OneLoopFitSpec
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["estimate", "figures", "prepare", "run", "sub_jobs", "summary"]


def prepare(spec: OneLoopFitSpec, runtime: Runtime) -> Arrays:
    """Read the spectra, tabulate the theory and find the posterior's peaks."""
    from bao_service.jobs.one_loop_fit.inputs import read_inputs

    return read_inputs(spec, runtime.observer)


def run(job: Job) -> dict[str, Any]:
    """Sample and judge the fit, and then those of any smaller k_max."""
    from bao_service.jobs.one_loop_fit.result import fit_result

    assert isinstance(job.spec, OneLoopFitSpec)
    plan = sampling_plan(job.spec, job.prepared, job.runtime.executor)
    result = fit_result(job.spec, job.prepared, sample(job, plan), plan.rule)
    return scan_result(job, job.spec, result) if len(job.spec.model.scan) > 1 else result


def figures(folder: JobFolder) -> dict[str, Figure]:
    """Return the chains' figures and, once the job has finished, the fit and the scan."""
    from bao_service.jobs.one_loop_fit.plots import job_figures

    return job_figures(folder)
