"""A job's progress: live bars in a terminal or a notebook, and an occasional line in a log."""

import time
from collections.abc import Iterable, Mapping
from typing import Any, Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

_LOG_SECONDS = 30.0
_FIGURES = {
    "acceptance_rate": "acceptance {:.2f}",
    "step_size": "step {:.3g}",
    "mean": "mean {:.4f}",
    "tau": "τ {:.1f}",
    "ess": "ESS {:.0f}",
    "r_hat": "R-hat {:.3f}",
}

Progress = Mapping[str, Any]


class ProgressDisplay:
    """Shows notes, and progress in the form that the API gives it."""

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
        self._console.print(Text(printable(text)), soft_wrap=True)

    def show(self, progress: Progress) -> None:
        if self._console.is_interactive or self._console.is_jupyter:
            self._live.start()
            self._live.update(progress_bars(progress), refresh=True)
            return
        phases = [task["phase"] for task in progress["tasks"]]
        if phases != self._logged_phases or time.monotonic() > self._log_due:
            self.note(progress_line(progress))
            self._logged_phases, self._log_due = phases, time.monotonic() + _LOG_SECONDS


def progress_bars(progress: Progress) -> Group:
    """Return a bar for each task, over the running diagnostics."""
    table = Table.grid(padding=(0, 1))
    for task in progress["tasks"]:
        bar = ProgressBar(task["expected"], task["done"], width=20)
        count = f"{task['done']}/{task['expected']}"
        label = Text(f"{task['name']} {task['phase']:8}")
        table.add_row(label, bar, count, _figures(task["figures"]))
    return Group(table, Text("; ".join(_overview(progress))))


def progress_line(progress: Progress) -> str:
    """Return all of a job's progress as one line."""
    tasks = ["{name} {phase} {done}/{expected}".format_map(task) for task in progress["tasks"]]
    return "; ".join([*tasks, *_overview(progress)])


def format_seconds(seconds: float) -> str:
    """Return a duration such as "12 min"."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def printable(text: str) -> str:
    """Keep someone's text from sending commands to a terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)


def _overview(progress: Progress) -> Iterable[str]:
    for name, figures in progress["parameters"].items():
        yield f"{name}: {_figures(figures)}"
    if progress["seconds_left"]:
        yield f"about {format_seconds(progress['seconds_left'])} left"


def _figures(figures: Mapping[str, float | None]) -> str:
    return ", ".join(
        template.format(value)
        for name, template in _FIGURES.items()
        if (value := figures.get(name)) is not None
    )
