"""Progress in a terminal as live bars, and in a log as an occasional plain line."""

import time
from collections.abc import Mapping
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from bao_service.jobs.estimates import format_seconds
from bao_service.jobs.progress import Progress, Task

_LOG_SECONDS = 30.0
_FIGURES = {
    "acceptance_rate": "acceptance {:.2f}",
    "step_size": "step {:.3g}",
    "mean": "mean {:.4f}",
    "ess": "ESS {:.0f}",
    "r_hat": "R-hat {:.3f}",
}


class Display:
    """Shows a job's notes and progress on a console."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._live = Live(console=console, auto_refresh=False)
        self._logged_phases: list[str] = []
        self._log_due = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def note(self, text: str) -> None:
        self._console.print(Text(text), soft_wrap=True)

    def progress(self, progress: Progress) -> None:
        if self._console.is_interactive:
            self._live.start()
            bars = Group(_bars(progress.tasks), Text("; ".join(_overview(progress))))
            self._live.update(bars, refresh=True)
            return
        phases = [task.phase for task in progress.tasks]
        if phases != self._logged_phases or time.monotonic() > self._log_due:
            self.note(progress_line(progress))
            self._logged_phases, self._log_due = phases, time.monotonic() + _LOG_SECONDS


def progress_line(progress: Progress) -> str:
    """Return all of a job's progress as one line."""
    tasks = [f"{task.name} {task.phase} {task.done}/{task.expected}" for task in progress.tasks]
    return "; ".join(tasks + _overview(progress))


def _bars(tasks: list[Task]) -> Table:
    table = Table.grid(padding=(0, 1))
    for task in tasks:
        bar = ProgressBar(task.expected, task.done, width=20)
        count = f"{task.done}/{task.expected}"
        table.add_row(task.name, f"{task.phase:8}", bar, count, _figures(task.figures))
    return table


def _overview(progress: Progress) -> list[str]:
    parts = [f"{name}: {_figures(figures)}" for name, figures in progress.parameters.items()]
    if progress.seconds_left:
        parts.append(f"about {format_seconds(progress.seconds_left)} left")
    return parts


def _figures(figures: Mapping[str, float | None]) -> str:
    return ", ".join(
        template.format(value)
        for name, template in _FIGURES.items()
        if (value := figures.get(name)) is not None
    )
