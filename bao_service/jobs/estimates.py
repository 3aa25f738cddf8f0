"""What a job will take, and the refusal of one that cannot fit."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bao_kernels.errors import InputError
from bao_service.executors.base import Executor

# Listing the kept modes takes about this much for each cell of the cutoff grid.
MIN_BYTES_PER_CELL = 100
INTERPRETER_BYTES = 250_000_000


@dataclass(frozen=True)
class Estimate:
    """Rough wall time, peak memory, and the most disk space that the job can take."""

    seconds: float
    memory_bytes: int
    disk_bytes: int
    layout: str

    def __str__(self) -> str:
        return (
            f"Estimate: roughly {format_seconds(self.seconds)}, "
            f"{format_bytes(self.memory_bytes)} of memory and at most "
            f"{format_bytes(self.disk_bytes)} of disk, for {self.layout}. "
            "The first run on a machine also compiles the kernels."
        )


def require_memory(needed: float, executor: Executor, remedy: str = "") -> None:
    """Refuse a job that would swap or be killed."""
    if needed > (available := executor.available_memory()):
        raise InputError(
            f"The job needs at least {format_bytes(needed)} of memory, and "
            f"{format_bytes(available)} is available. {remedy}".strip()
        )


def require_disk(needed: float, folder: Path) -> None:
    """Refuse a job whose folder could outgrow the free space."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if needed > free and needed > free + _bytes_under(folder):
        raise InputError(
            f"The job can take {format_bytes(needed)} of disk, and {existing} has "
            f"{format_bytes(free)} free. Store less, or choose another folder."
        )


def format_bytes(count: float) -> str:
    """Return a size such as "1.3 GB"."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"


def format_seconds(seconds: float) -> str:
    """Return a duration such as "12 min"."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _bytes_under(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total
