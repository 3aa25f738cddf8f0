"""One job on a service."""

import os
import shutil
import time
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import numpy as np
from rich.console import Console

from bao_client import errors
from bao_client.connection import Connection
from bao_client.display import ProgressDisplay
from bao_client.inputs import as_json
from bao_client.models import Draws, File, Status

# Jobs run for days, so whoever follows one sits out a restart of the service.
_RECONNECT_SECONDS = 600.0
_REPORT_SECONDS = 1800.0
_DRAWS_PER_REQUEST = 20_000
_OWNER_FILE = ".baofield-job"


class Job:
    """A handle on a job. It holds no state: `Client.job(id)` gives the same one later."""

    def __init__(self, connection: Connection, job_id: str) -> None:
        if not job_id.isalnum():
            raise errors.NotFoundError(f"There is no job '{job_id}': an id has 16 hex digits.")
        self.id, self._connection = job_id, connection

    def __repr__(self) -> str:
        return f"<Job {self.id} at {self._connection.url}>"

    def status(self) -> Status:
        """Return the job's state and progress."""
        return Status.parse(self._call("GET"))

    def progress(self, *, timeout: float | None = None, interval: float = 0.5) -> Iterator[Status]:
        """Yield the status now and whenever it has changed, until the job has ended."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        previous = None
        while True:
            patience = min(_RECONNECT_SECONDS, deadline - time.monotonic())
            status = Status.parse(self._call("GET", patience=patience))
            if status != previous:
                yield (previous := status)
            if status.ended:
                return
            if time.monotonic() >= deadline:
                raise errors.WaitTimeoutError(f"Job {self.id} is still {status.state}.")
            time.sleep(max(0, min(interval, deadline - time.monotonic())))

    def wait(self, timeout: float | None = None, *, show: bool = True) -> Status:
        """Wait until the job has finished, showing its notes and a progress bar.

        Raises JobFailedError, JobCancelledError or WaitTimeoutError if it does not.
        """
        notes_shown, state = 0, None
        with ProgressDisplay(Console(stderr=True, quiet=not show)) as display:
            for status in self.progress(timeout=timeout):
                if status.state != state and not status.ended:
                    state = status.state
                    display.note(f"Job {self.id} is {state}.")
                for note in self.notes(notes_shown) if show and status.notes > notes_shown else ():
                    display.note(note)
                    notes_shown += 1
                if show and status.progress and status.state in ("running", "finished"):
                    display.show(status.progress)
        if status.state == "failed":
            raise errors.JobFailedError(f"Job {self.id} failed: {status.message}")
        if status.state == "cancelled":
            raise errors.JobCancelledError(f"Job {self.id} was cancelled.")
        return status

    def notes(self, since: int = 0) -> list[str]:
        """Return the job's messages: what it read, its estimate, warnings and restarts."""
        return self._call("GET", "/notes", params={"since": since})

    def settings(self) -> dict[str, Any]:
        """Return the `job` as submitted, and the `extendable` settings that `resume` may raise."""
        return self._call("GET", "/settings")

    def result(self) -> dict[str, Any]:
        """Return the content of result.json. Raises ConflictError unless the job has finished."""
        return self._call("GET", "/result")

    def parts(self) -> list[str]:
        """Return the sub-jobs that have chains; "" stands for the job itself."""
        return self._call("GET", "/parts")

    def draws(
        self, since: int = 0, *, names: str | Iterable[str] | None = None, part: str | None = None
    ) -> Draws:
        """Return the draws from an index on, also while the job runs. Warm-up is below zero."""
        wanted = [names] if isinstance(names, str) else list(names or ())
        params = {"name": wanted, "part": part, "limit": _DRAWS_PER_REQUEST}
        pages = [self._call("GET", "/draws", params=params | {"since": since})]
        while pages[-1]["since"] < pages[-1]["next"] < pages[0]["available"]:
            pages.append(self._call("GET", "/draws", params=params | {"since": pages[-1]["next"]}))

        def joined(group: str) -> dict[str, np.ndarray]:
            return {
                name: np.hstack([np.array(page[group][name], float) for page in pages])
                for name in pages[0][group]
            }

        return Draws(pages[0]["since"], pages[-1]["next"], joined("parameters"), joined("stats"))

    def autocorrelation(
        self, parameter: str | None = None, *, max_lag: int = 200, part: str | None = None
    ) -> np.ndarray:
        """Return the autocorrelation function of a parameter over all chains, from lag 0.

        By default it is `beta`, or in redshift space `beta_parallel`.
        """
        params = {"parameter": parameter, "max_lag": max_lag, "part": part}
        return np.array(self._call("GET", "/autocorrelation", params=params)["rho"])

    def files(self) -> list[File]:
        """List what the job and its sub-jobs have written."""
        return [File.parse(file) for file in self._call("GET", "/files")]

    def report(self) -> list[File]:
        """Have the service draw the figures and export GetDist chains, and list the files."""
        return [File.parse(file) for file in self._call("POST", "/report", timeout=_REPORT_SECONDS)]

    def fetch(
        self,
        folder: str | os.PathLike[str],
        names: str | Iterable[str] | None = None,
        *,
        overwrite: bool = False,
    ) -> Path:
        """Download all files, or those named, and return the folder. Stores are unpacked.

        Fetching again updates them. Files of any other origin are replaced only with `overwrite`.
        """
        folder, files = Path(folder).expanduser(), {file.name: file for file in self.files()}
        wanted = list(files if names is None else [names] if isinstance(names, str) else names)
        owner = folder / _OWNER_FILE
        ours = owner.exists() and owner.read_text() == self.id
        if not files:
            raise errors.ConflictError(f"Job {self.id} has written no files.")
        for name in wanted:
            if name not in files:
                raise errors.NotFoundError(
                    f"Job {self.id} has no '{name}', only {', '.join(files)}."
                )
            if PurePosixPath(name).is_absolute() or ".." in name.replace("\\", "/").split("/"):
                raise errors.ServiceError(f"The service lists a file outside the job: {name}.")
        taken = [name for name in files if (folder / name).exists()]
        if taken and not (ours or overwrite):
            raise errors.InvalidInputError(
                f"{folder / taken[0]} is not from job {self.id}. Fetch elsewhere, or overwrite."
            )
        folder.mkdir(parents=True, exist_ok=True)
        owner.write_text(self.id)
        for name in wanted:
            self._download(files[name], folder / name)
        return folder

    def cancel(self) -> Status:
        """Stop the job and keep its draws. Returns when its cores are free."""
        return Status.parse(self._call("POST", "/cancel"))

    def resume(self, extend: Mapping[str, float] | None = None) -> Status:
        """Continue the job, for example with `{"sampler.max_draws": 4000}` to extend it."""
        return Status.parse(
            self._call("POST", "/resume", json={"extend": as_json(extend or {}, {})})
        )

    def delete(self) -> None:
        """Delete a job that has ended, with all its files."""
        self._call("DELETE")

    def _call(self, method: str, path: str = "", **options: Any) -> Any:
        return self._connection.call(method, f"/jobs/{self.id}{path}", **options)

    def _download(self, file: File, target: Path) -> None:
        """Move it into place only when it is complete."""
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent, prefix=".partial-") as scratch:
            fetched = Path(scratch, "download")
            self._connection.download(f"/jobs/{self.id}/files/{quote(file.name)}", fetched)
            if file.store:
                with zipfile.ZipFile(fetched) as archive:
                    archive.extractall(fetched := Path(scratch, "store"))
                if target.exists():
                    shutil.move(target, Path(scratch, "replaced"))
            fetched.replace(target)
