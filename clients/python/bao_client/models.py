"""What the service says of a job."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self

import numpy as np

State = Literal["checking", "queued", "running", "finished", "failed", "cancelled"]


class _Answer:
    @classmethod
    def parse(cls, answer: dict[str, Any]) -> Self:
        """Ignore the keys that a newer service adds."""
        return cls(**{field.name: answer[field.name] for field in fields(cls)})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Status(_Answer):
    """A job at one moment. `progress` holds `tasks`, `parameters` and `seconds_left`."""

    id: str
    kind: str
    name: str | None
    state: State
    message: str | None
    verdict: str | None
    submitted: str
    cores: int
    estimate: dict[str, float] | None
    progress: dict[str, Any] | None
    notes: int

    @property
    def ended(self) -> bool:
        """Whether the job has finished, failed or been cancelled."""
        return self.state in ("finished", "failed", "cancelled")


@dataclass(frozen=True)
class File(_Answer):
    """Something that a job wrote. `store` marks a Zarr store."""

    name: str
    bytes: int
    store: bool


@dataclass(frozen=True, eq=False)
class Draws:
    """(chain, draw) arrays from index `since` up to `next`. Warm-up has negative indices."""

    since: int
    next: int
    parameters: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]

    def __getitem__(self, name: str) -> np.ndarray:
        return (self.stats | self.parameters)[name]
