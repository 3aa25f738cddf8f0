"""A job folder: where everything lies, and the records that say which job it holds."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bao_kernels.errors import InputError
from bao_service.specs.base import JobSpec
from bao_service.store.fence import Fence, numbered
from bao_service.store.formats import RESTORE, DamagedError, encode_record, read_record
from bao_service.store.migrations import FORMAT_VERSION, upgraded
from bao_service.store.provenance import environment


@dataclass(frozen=True)
class JobFolder:
    """The paths of one job, and its records. Anyone may read; writing takes a fence."""

    path: Path

    @property
    def identity_file(self) -> Path:
        return self.path / "job.json"

    @property
    def prepared_file(self) -> Path:
        return self.path / "prepared.npz"

    @property
    def rounds_file(self) -> Path:
        return self.path / "rounds.json"

    @property
    def status_file(self) -> Path:
        return self.path / "status.json"

    @property
    def result_file(self) -> Path:
        return self.path / "result.json"

    @property
    def zarr_path(self) -> Path:
        return self.path / "chains.zarr"

    @property
    def chains_path(self) -> Path:
        return self.path / "chains"

    @property
    def array_path(self) -> Path:
        return self.path / "array"

    def log_file(self, worker: int) -> Path:
        return self.path / "logs" / f"worker-{worker}.log"

    def holds_job(self) -> bool:
        """Whether a job was started here. Refuses a folder that holds anything else."""
        if not self.path.exists():
            return False
        # One listing, so that a job that is starting cannot be mistaken for other files.
        names = {entry.name for entry in self.path.iterdir()} if self.path.is_dir() else {""}
        if self.identity_file.name in names:
            return True
        if "runs" in names and "epochs" in names:
            raise DamagedError(self.identity_file, RESTORE)
        if names - {"epochs", self.array_path.name}:
            raise InputError(f"{self.path} is neither empty nor a job folder. Choose another.")
        return False

    def identity(self) -> dict[str, Any]:
        """Return the record of the spec and the inputs with which the job began."""
        if not self.identity_file.exists():
            raise InputError(f"{self.path} is not a job folder: it has no job.json.")
        identity = read_record(self.identity_file)
        if identity["format"] not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{self.path} has store format {identity['format']}, and this version of "
                f"baofield reads formats 1 to {FORMAT_VERSION}."
            )
        return identity | {"spec": upgraded(identity["spec"], identity["format"])}

    def has_rescaled_fields(self) -> bool:
        """Whether its initial fields include the smooth rescaling of the spectrum."""
        return self.identity()["format"] == 1

    def create(self, fence: Fence, spec: JobSpec, checksums: dict[str, str]) -> None:
        """Write the identity, which never changes."""
        identity = {
            "format": FORMAT_VERSION,
            "spec": spec.model_dump(mode="json"),
            "inputs": checksums,
        }
        fence.write(self.identity_file, encode_record(identity))

    def runs(self) -> list[dict[str, Any]]:
        """Return one record for each time that the job was started."""
        return [read_record(self._run_file(number)) for number in numbered(self.path / "runs")]

    def add_run(self, fence: Fence, spec: JobSpec, threads: int) -> None:
        """Record a start, with all that may differ from the one before."""
        run = {
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "stopping": spec.extendable(),
            "environment": environment(),
            "threads": threads,
        }
        number = 1 + max(numbered(self.path / "runs"), default=0)
        fence.write(self._run_file(number), encode_record(run))

    def status(self) -> dict[str, Any]:
        """Return the state and the progress, or nothing if they were not written yet."""
        return read_optional_json(self.status_file)

    def result(self) -> dict[str, Any]:
        """Return the content of result.json, or nothing unless the job has finished."""
        return read_optional_json(self.result_file)

    def _run_file(self, number: int) -> Path:
        return self.path / "runs" / f"{number}.json"


def read_optional_json(path: Path) -> dict[str, Any]:
    """Read a file that the next run would write again, so that its loss is no error."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        return {}
