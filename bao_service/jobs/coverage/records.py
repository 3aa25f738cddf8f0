"""Where a coverage job keeps its mocks.

A mock depends only on the job's seed and its own index. So two workers that both take one write
the same files, and each needs a fence only to write them whole.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bao_service.store.fence import numbered
from bao_service.store.folder import JobFolder
from bao_service.store.formats import DamagedError, read_record

Record = dict[str, Any]


@dataclass(frozen=True)
class MockFolder:
    """The paths of the finished mocks, and of the work in hand."""

    job: JobFolder

    @property
    def path(self) -> Path:
        return self.job.path / "mocks"

    def record_file(self, index: int) -> Path:
        return self.path / f"{index}.json"

    def checkpoint_file(self, index: int) -> Path:
        return self.job.chains_path / f"mock-{index}.npz"

    def worker_path(self, worker: int) -> Path:
        return self.job.chains_path / f"worker-{worker}"

    def activity_file(self, worker: int) -> Path:
        return self.worker_path(worker) / "activity.json"

    def finished(self) -> list[int]:
        """Return the indices of the mocks that have a record."""
        return numbered(self.path)

    def records(self) -> list[Record]:
        """Return the intact records, in order."""
        records = []
        for index in self.finished():
            with suppress(DamagedError):
                records.append(read_record(self.record_file(index)))
        return records


def last_saved(job: JobFolder) -> int:
    """Return when a record or a checkpoint was last written, in nanoseconds."""
    times = [0]
    for file in *MockFolder(job).path.glob("*.json"), *job.chains_path.glob("*.npz"):
        with suppress(FileNotFoundError):
            times.append(file.stat().st_mtime_ns)
    return max(times)
