"""The summary of a job folder as text. It shows whichever parts a kind's result has."""

import time
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bao_kernels.errors import BaofieldError
from bao_service.jobs.convergence import Summaries, summarise_all
from bao_service.jobs.estimates import format_seconds
from bao_service.jobs.progress import Progress, Task
from bao_service.report import hooks
from bao_service.report.display import progress_line
from bao_service.store.chain import ChainFolder
from bao_service.store.fence import numbered
from bao_service.store.folder import JobFolder

_GOOD_VERDICTS = ("converged", "constrained", "calibrated")
_COLUMNS = {
    "mean": ("mean", "#.5g"),
    "sd": ("sd", "#.3g"),
    "ess": ("ESS", ".0f"),
    "ess_tail": ("tail ESS", ".0f"),
    "tau": ("τ", ".1f"),
    "r_hat": ("R-hat", ".3f"),
}


def print_report(folder: JobFolder, console: Console, true_field: Path | None = None) -> None:
    """Print a job's result or how far it has come, and write its figures.

    Raises the error of a job that failed.
    """
    folder.identity()
    if result := folder.result():
        print_result(result, console)
    else:
        _raise_failure(folder)
        _print_unfinished(folder, folder.status(), console)
    _write_files(folder, console, true_field)


def print_result(result: dict[str, Any], console: Console) -> None:
    """Print the content of result.json, with the verdict last."""
    _say(console, f"\n{result['name'] or result['kind']}", "bold")
    if "parameters" in result:
        console.print(_parameter_table(result["parameters"]))
    for line in hooks.summary(result):
        _say(console, line)
    if sampler := result.get("sampler"):
        _say(console, f"Sampler: {_listed(sampler)}")
    _say(console, f"Cost: {_listed(result['cost'])}")
    for warning in result.get("warnings", ()):
        _say(console, f"Warning: {warning}", "yellow")
    if verdict := result.get("verdict"):
        style = "bold green" if verdict in _GOOD_VERDICTS else "bold yellow"
        _say(console, f"Verdict: {verdict}. {result.get('reason', '')}", style)


def _raise_failure(folder: JobFolder) -> None:
    for index in numbered(folder.chains_path):
        if failure := ChainFolder(folder, index).failure():
            raise failure[1]
    if (status := folder.status()).get("state") == "failed":
        raise BaofieldError(f"The job failed: {status['message']}")


def _write_files(folder: JobFolder, console: Console, true_field: Path | None) -> None:
    from bao_service.report.files import write_report  # Matplotlib is slow to import.

    paths = write_report(folder, true_field)
    for parent in dict.fromkeys(path.parent for path in paths):
        here = [path for path in paths if path.parent == parent]
        if names := [path.stem for path in here if path.suffix == ".png"]:
            _say(console, f"Figures in {parent}, as PNG and PDF: {', '.join(names)}.")
        for root in (path.with_suffix("") for path in here if path.suffix == ".paramnames"):
            _say(console, f"GetDist chains: {root}")


def _print_unfinished(folder: JobFolder, status: dict[str, Any], console: Console) -> None:
    from bao_service.store.publisher import read_posterior

    if status:
        age = format_seconds(max(0, time.time() - status["updated"]))
        _say(console, f"The job has not finished. It was {status['state']} {age} ago.", "bold")
    else:
        _say(console, "The job has not started.", "bold")
    if progress := status.get("progress"):
        tasks = [Task(**task) for task in progress["tasks"]]
        _say(console, progress_line(Progress(**progress | {"tasks": tasks})))
    if draws := read_posterior(folder.zarr_path):
        console.print(_parameter_table(summarise_all(draws)))
    for line in (lines := hooks.provisional(folder)):
        _say(console, line)
    if draws or lines:
        _say(console, "These figures are provisional: the job has no verdict yet.", "yellow")


def _parameter_table(summaries: Summaries) -> Table:
    table = Table("parameter", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading, _ in _COLUMNS.values():
        table.add_column(heading, justify="right", no_wrap=True)
    for name, summary in summaries.items():
        cells = [_number(summary.get(key), style) for key, (_, style) in _COLUMNS.items()]
        table.add_row(name, *cells, style="" if summary.get("converged", True) else "yellow")
    return table


def _number(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style).removesuffix(".")


def _listed(figures: dict[str, float]) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} {_number(value, ',.0f' if (value or 0) >= 10 else '.2g')}"
        for name, value in figures.items()
    )


def _say(console: Console, text: str, style: str = "") -> None:
    console.print(Text(text, style), soft_wrap=True)
