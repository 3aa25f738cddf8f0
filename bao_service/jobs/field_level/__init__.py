"""The runner of field-level jobs. Only preparing and the workers import the kernels."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bao_service.jobs.field_level.plan import estimate, sampling_plan
from bao_service.jobs.field_level.result import field_level_result
from bao_service.jobs.job import Job, Runtime
from bao_service.jobs.sampling import sample
from bao_service.specs.field_level import FieldLevelSpec
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["estimate", "figures", "prepare", "run", "truth_figures"]


def prepare(spec: FieldLevelSpec, runtime: Runtime) -> Arrays:
    """Reduce the inputs to the kept modes of the data, and the spectrum at its redshift."""
    from bao_service.jobs.field_level.inputs import read_inputs

    return read_inputs(spec, runtime)


def run(job: Job) -> dict[str, Any]:
    """Sample until β has converged or the draws run out, and judge the outcome."""
    assert isinstance(job.spec, FieldLevelSpec)
    plan = sampling_plan(job.spec, job.prepared, job.runtime.executor)
    return field_level_result(job.spec, job.prepared, sample(job, plan), plan.rule)


def figures(folder: JobFolder) -> dict[str, Figure]:
    """Draw the chains, the fields and the residual, as far as the job has come."""
    from bao_service.jobs.field_level.plots import draw_figures

    return draw_figures(folder)


def truth_figures(folder: JobFolder, true_field: np.ndarray) -> dict[str, Figure]:
    """Compare the inferred initial field with the true one."""
    from bao_service.jobs.field_level.plots import draw_truth_figures

    return draw_truth_figures(folder, true_field)
