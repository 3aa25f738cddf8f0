"""The runner of coverage jobs. Workers take whole mocks, and leave one record of each."""

from typing import TYPE_CHECKING, Any

from bao_service.jobs.coverage.plan import estimate, prepare
from bao_service.jobs.coverage.records import MockFolder
from bao_service.jobs.coverage.text import summary
from bao_service.jobs.job import Job
from bao_service.specs.coverage import CoverageSpec
from bao_service.store.folder import JobFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["estimate", "figures", "prepare", "provisional", "run", "summary"]


def run(job: Job) -> dict[str, Any]:
    """Analyse the mocks that have no record yet, and judge them all."""
    from bao_service.jobs.coverage.dispatch import analyse_mocks
    from bao_service.jobs.coverage.result import TABLE, coverage_result, mock_table

    assert isinstance(job.spec, CoverageSpec)
    records = analyse_mocks(job, job.spec)
    job.fence.write(job.folder.path / TABLE, mock_table(records))
    return coverage_result(records)


def provisional(folder: JobFolder) -> list[str]:
    """Return the summary of the mocks that are done."""
    from bao_service.jobs.coverage.result import coverage_result

    records = MockFolder(folder).records()
    return summary(coverage_result(records)) if records else []


def figures(folder: JobFolder) -> dict[str, Figure]:
    """Draw the ranks, the pulls and the coverage of the mocks that are done."""
    from bao_service.jobs.coverage.plots import draw_figures

    return draw_figures(MockFolder(folder).records())
