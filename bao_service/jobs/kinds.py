"""The table of job kinds. Nothing else in the service names one."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from bao_kernels.errors import InputError
from bao_service.specs.base import JobSpec, nearest
from bao_service.specs.compare import CompareSpec
from bao_service.specs.coverage import CoverageSpec
from bao_service.specs.field_level import FieldLevelSpec
from bao_service.specs.mock import MockSpec
from bao_service.specs.one_loop_fit import OneLoopFitSpec
from bao_service.specs.parsing import Locate, read_toml, validate
from bao_service.specs.power_spectrum import PowerSpectrumSpec
from bao_service.specs.reconstruction import ReconstructionSpec

if TYPE_CHECKING:
    from bao_service.jobs.job import Runner


class Kind(NamedTuple):
    """A schema, and the module that runs it, which is imported only to do so."""

    spec: type[JobSpec]
    runner: str


KINDS = {
    "field_level": Kind(FieldLevelSpec, "bao_service.jobs.field_level"),
    "mock": Kind(MockSpec, "bao_service.jobs.mock"),
    "power_spectrum": Kind(PowerSpectrumSpec, "bao_service.jobs.power_spectrum"),
    "reconstruction": Kind(ReconstructionSpec, "bao_service.jobs.reconstruction"),
    "compare": Kind(CompareSpec, "bao_service.jobs.compare"),
    "one_loop_fit": Kind(OneLoopFitSpec, "bao_service.jobs.one_loop_fit"),
    "coverage": Kind(CoverageSpec, "bao_service.jobs.coverage"),
}


def parse_job(settings: dict[str, Any], locate: Locate) -> JobSpec:
    """Check a job of any kind; `locate` turns each file's name into its path."""
    if "kind" not in settings:
        raise InputError(f"kind is required: one of {', '.join(KINDS)}")
    kind = str(settings["kind"])
    if kind not in KINDS:
        raise InputError(f"unknown kind '{kind}'; {nearest(kind, list(KINDS))}")
    return validate(KINDS[kind].spec, settings, locate)


def load_job(path: Path) -> JobSpec:
    """Read a job file, whose paths are relative to itself."""
    return parse_job(read_toml(path), lambda name: (path.parent / name.expanduser()).absolute())


def runner_of(spec: JobSpec) -> Runner:
    """Import the runner of a job's kind."""
    return cast("Runner", import_module(KINDS[spec.kind].runner))
