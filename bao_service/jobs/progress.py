"""What a running job says of itself."""

from dataclasses import dataclass, field
from typing import Protocol

Diagnostics = dict[str, dict[str, float | None]]
"""The running mean, ess, tau and r_hat, by parameter."""


@dataclass(frozen=True)
class Task:
    """A part of a job that advances by itself, such as a chain."""

    name: str
    phase: str
    done: int
    expected: int
    figures: dict[str, float]
    draws: int = 0
    """How many of the steps done came after warm-up."""
    parameters: Diagnostics = field(default_factory=dict)
    """From this chain alone, so that R-hat compares its halves."""
    seconds_left: float | None = None


@dataclass(frozen=True)
class Progress:
    """The tasks, and running diagnostics by parameter.

    There are no error bars here: a job that later fails must not have shown one.
    """

    tasks: list[Task]
    parameters: Diagnostics
    seconds_left: float | None
    warmup: int = 0


class Observer(Protocol):
    """Whoever watches a job."""

    def note(self, text: str) -> None:
        """Take a line that the user should read."""

    def progress(self, progress: Progress) -> None:
        """Take the latest progress."""
