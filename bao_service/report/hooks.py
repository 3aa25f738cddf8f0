"""What a kind of job adds to its report, through optional functions of its runner module.

summary(result) -> list[str]            lines to print, given the content of result.json
figures(folder) -> dict[str, Figure]    by file name; also called while the job runs
sub_jobs(folder) -> list[JobFolder]     jobs inside this one, which get reports of their own
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bao_service.jobs.kinds import KINDS
from bao_service.store.folder import JobFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def summary(result: dict[str, Any]) -> list[str]:
    """Return the lines that a result's kind adds to the summary."""
    return _call(result["kind"], "summary", result) or []


def figures(folder: JobFolder) -> dict[str, "Figure"]:
    """Return the figures that can be drawn from what the folder holds so far."""
    return _call(folder.identity()["spec"]["kind"], "figures", folder) or {}


def sub_jobs(folder: JobFolder) -> list[JobFolder]:
    """Return the jobs that have started inside this one."""
    inner = _call(folder.identity()["spec"]["kind"], "sub_jobs", folder) or []
    return [job for job in inner if job.identity_file.exists()]


def _call(kind: str, name: str, argument: Any) -> Any:
    hook = getattr(import_module(KINDS[kind].runner), name, None)
    return hook(argument) if hook else None
