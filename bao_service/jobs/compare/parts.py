"""The jobs that a comparison runs inside its folder: the mock, and the field-level inference."""

from dataclasses import dataclass, replace
from pathlib import Path

from bao_service.jobs import mock
from bao_service.jobs.job import Job
from bao_service.jobs.lifecycle import run_job
from bao_service.jobs.progress import Progress
from bao_service.specs.base import JobSpec
from bao_service.specs.compare import CompareSpec
from bao_service.specs.data import Data
from bao_service.specs.field_level import FieldLevelSpec
from bao_service.specs.mock import MockSpec
from bao_service.specs.parsing import validate
from bao_service.store.folder import JobFolder


def mock_folder(folder: JobFolder) -> JobFolder:
    return JobFolder(folder.path / "mock")


def field_level_folder(folder: JobFolder) -> JobFolder:
    return JobFolder(folder.path / "field_level")


def mock_spec(spec: CompareSpec) -> MockSpec:
    """Return the job that draws the mock, always with its catalogue."""
    assert spec.mock
    settings = spec.mock.model_copy(update={"catalog": True})
    return MockSpec(name=spec.name, seed=spec.seed, mock=settings, cosmology=spec.cosmology)


def field_level_spec(spec: CompareSpec, folder: JobFolder) -> FieldLevelSpec:
    """Return the field-level job, checked as if the user had written it."""
    shared = {"name", "seed", "cosmology", "model", "priors", "sampler"}
    data = data_of(spec, folder, as_grid=spec.field_level == "grid")
    settings = {name: getattr(spec, name) for name in shared} | {"data": data}
    return validate(FieldLevelSpec, settings, Path)


def data_of(spec: CompareSpec, folder: JobFolder, as_grid: bool = False) -> Data:
    """Return the job's [data], or a table that names its mock's catalogue or grid."""
    if spec.data:
        return spec.data
    path = mock_folder(folder).path
    place = spec.source.model_dump(include={"box", "redshift", "line_of_sight"})
    if as_grid:
        return Data(grid=path / mock.GRIDS["grid"], quantity="delta", **place)
    return Data(catalog=path / mock.CATALOGUE, **place)


def run_mock(job: Job, spec: CompareSpec) -> None:
    """Draw the mock, unless all its files are there."""
    folder = mock_folder(job.folder)
    files = folder.result().get("files")
    if not (files and all((folder.path / name).exists() for name in files)):
        _run_inside(job, mock_spec(spec), folder)


def run_field_level(job: Job, spec: CompareSpec) -> None:
    """Start, resume or extend the chains."""
    _run_inside(job, field_level_spec(spec, job.folder), field_level_folder(job.folder))


@dataclass(frozen=True)
class _Relay:
    """Shows an inner job's progress as the outer job's own."""

    job: Job

    def note(self, text: str) -> None:
        self.job.runtime.observer.note(text)

    def progress(self, progress: Progress) -> None:
        self.job.report_progress(progress)


def _run_inside(job: Job, spec: JobSpec, folder: JobFolder) -> None:
    job.runtime.observer.note(f"The {spec.kind} job runs in {folder.path.name}/.")
    run_job(spec, folder.path, replace(job.runtime, observer=_Relay(job)))
