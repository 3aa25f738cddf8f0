"""A kind of job with no chains of its own, which writes files and can run toy jobs."""

import os
import time
from typing import Literal

from toy_job import ToySpec

from bao_kernels.errors import InputError
from bao_service.jobs.estimates import Estimate
from bao_service.jobs.kinds import Kind
from bao_service.jobs.lifecycle import run_job
from bao_service.specs.base import InputFile, JobSpec


class FamilySpec(JobSpec):
    kind: Literal["family"] = "family"
    centres: list[InputFile] = []  # noqa: RUF012
    """One sub-job for each."""
    act: Literal["finish", "sleep", "crash", "refuse", "fill_disk", "hold_gil"] = "finish"
    memory_bytes: int = 0


KIND = Kind(FamilySpec, "family_job")


def prepare(spec, runtime):
    if spec.act == "refuse":
        raise InputError(f"Cannot read {spec.centres[0]}.")
    return {}


def estimate(spec, prepared, executor):
    return Estimate(1, spec.memory_bytes, 0, "a family")


def run(job):
    job.fence.write(job.folder.path / "tables" / "a table.txt", b"1 2\n")
    match job.spec.act:
        case "sleep":
            time.sleep(600)
        case "crash":
            os.write(2, b"the last words\n")
            os._exit(9)
        case "fill_disk":
            raise OSError(28, "No space left on device")
        case "hold_gil":
            sum(range(10**12))
    for number, centre in enumerate(job.spec.centres):
        run_job(ToySpec(centre=centre, max_draws=10), job.folder.path / f"{number}", job.runtime)
    return {"verdict": "done"}
