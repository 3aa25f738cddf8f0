"""What a running job says of itself."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Task:
    """A part of a job that advances by itself, such as a chain."""

    name: str
    phase: str
    done: int
    expected: int
    figures: dict[str, float]


@dataclass(frozen=True)
class Progress:
    """The tasks, and running diagnostics by parameter.

    There are no error bars here: a job that later fails must not have shown one.
    """

    tasks: list[Task]
    parameters: dict[str, dict[str, float | None]]
    seconds_left: float | None


class Observer(Protocol):
    """Whoever watches a job."""

    def note(self, text: str) -> None:
        """Take a line that the user should read."""

    def progress(self, progress: Progress) -> None:
        """Take the latest progress."""
