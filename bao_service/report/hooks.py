"""What a kind of job adds to its report, through optional functions of its runner module.

summary(result)                    lines to print, given the content of result.json
provisional(folder)                lines to print while there is no result yet
figures(folder)                    figures by file name; also called while the job runs
truth_figures(folder, true_field)  more figures, if the user has the true linear field
sub_jobs(folder)                   the jobs inside this one, which get reports of their own
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from bao_service.jobs.kinds import KINDS
from bao_service.store.folder import JobFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def summary(result: dict[str, Any]) -> list[str]:
    """Return the lines that a result's kind adds to the summary."""
    return _call(result["kind"], "summary", result) or []


def provisional(folder: JobFolder) -> list[str]:
    """Return what the kind of an unfinished job can say so far."""
    return _call(folder.identity()["spec"]["kind"], "provisional", folder) or []


def figures(folder: JobFolder, true_field: np.ndarray | None = None) -> dict[str, Figure]:
    """Return the figures that can be drawn from what the folder holds so far."""
    kind = folder.identity()["spec"]["kind"]
    compared = None if true_field is None else _call(kind, "truth_figures", folder, true_field)
    return (_call(kind, "figures", folder) or {}) | (compared or {})


def sub_jobs(folder: JobFolder) -> list[JobFolder]:
    """Return the jobs that have started inside this one."""
    inner = _call(folder.identity()["spec"]["kind"], "sub_jobs", folder) or []
    return [job for job in inner if job.identity_file.exists()]


def _call(kind: str, name: str, *arguments: Any) -> Any:
    hook = getattr(import_module(KINDS[kind].runner), name, None)
    return hook(*arguments) if hook else None
