"""The runner of field-level jobs. Only preparing and the workers import the kernels."""

from typing import Any

from bao_service.jobs.field_level.plan import estimate, sampling_plan
from bao_service.jobs.field_level.result import field_level_result
from bao_service.jobs.job import Job, Runtime
from bao_service.jobs.sampling import sample
from bao_service.specs.field_level import FieldLevelSpec
from bao_service.store.formats import Arrays

__all__ = ["estimate", "prepare", "run"]


def prepare(spec: FieldLevelSpec, runtime: Runtime) -> Arrays:
    """Reduce the inputs to the kept modes of the data, and the spectrum at its redshift."""
    from bao_service.jobs.field_level.inputs import read_inputs

    return read_inputs(spec, runtime)


def run(job: Job) -> dict[str, Any]:
    """Sample until β has converged or the draws run out, and judge the outcome."""
    assert isinstance(job.spec, FieldLevelSpec)
    plan = sampling_plan(job.spec, job.prepared, job.runtime.executor)
    return field_level_result(job.spec, job.prepared, sample(job, plan), plan.rule)
