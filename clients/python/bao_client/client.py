"""A baofield service, seen from a script or a notebook."""

import hashlib
import os
import uuid
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import httpx
import numpy as np

from bao_client import errors
from bao_client.connection import Connection
from bao_client.inputs import Keys, Source, as_file, as_json, dotted, label, read_job_file
from bao_client.job import Job
from bao_client.models import State, Status


class Client:
    """A connection to one service.

    Parameters
    ----------
    url, token : str, optional
        By default BAOFIELD_URL and BAOFIELD_TOKEN.
    timeout : float
        The seconds of silence after which a request counts as unanswered.
    patience : float
        For how many seconds an unanswered request is repeated.
    transport : httpx.BaseTransport, optional
        Replaces the network.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 60.0,
        patience: float = 15.0,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        if not (url := url or os.environ.get("BAOFIELD_URL")):
            raise errors.InvalidInputError("Set BAOFIELD_URL, which `baofield serve` shows.")
        if not (token := (token or os.environ.get("BAOFIELD_TOKEN", "")).strip()):
            raise errors.AccessError("Set BAOFIELD_TOKEN, which `baofield serve` shows.")
        self._connection = Connection(url, token, timeout, patience, transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection. Jobs carry on."""
        self._connection.close()

    def service(self) -> dict[str, Any]:
        """Return the service's version, kinds of job and limits."""
        return self._connection.call("GET", "/service")

    def submit(
        self,
        job: str | os.PathLike[str] | Mapping[str, Any],
        *,
        key: str | None = None,
        cores: int | None = None,
        wait: float = 20.0,
    ) -> Job:
        """Upload the data that a job names, and queue it.

        Parameters
        ----------
        job : path or dict
            A job file, or the same tables. A dictionary may hold an array in place of a path.
        key : str, optional
            Submitting the same job under the same key returns the first one, also from another run
            of the script. Without a key, each call makes exactly one job.
        cores : int, optional
            The job's share of the service's cores.
        wait : float
            How many seconds to wait while the service checks the data. A later refusal makes the
            job fail, where an earlier one raises InvalidInputError.
        """
        if isinstance(job, Mapping):
            settings = self._with_uploads(job, Path())
        else:
            path = Path(job).expanduser()
            settings = self._with_uploads(read_job_file(path), path.parent)
        key = key or uuid.uuid4().hex
        try:
            answer = self._connection.call(
                "POST",
                "/jobs",
                json=settings,
                params={"cores": cores, "wait": wait},
                headers={"Idempotency-Key": hashlib.sha256(key.encode()).hexdigest()},
                timeout=self._connection.timeout + wait,
            )
        except errors.UnreachableError as error:
            raise errors.UnreachableError(
                f"{error}\nThe job may exist. Submit it again with the key {key} to make no second."
            ) from None
        return Job(self._connection, answer["id"])

    def job(self, job_id: str) -> Job:
        """Return a job that was submitted earlier."""
        return Job(self._connection, job_id)

    def jobs(self, state: State | None = None) -> Iterator[Status]:
        """Yield the status of every job, the newest first."""
        before = None
        while True:
            page = self._connection.call("GET", "/jobs", params={"state": state, "before": before})
            yield from map(Status.parse, page["jobs"])
            if (before := page["next"]) is None:
                return

    def upload(self, source: Source) -> str:
        """Send a file, a Zarr store or an array, unless it is there, and return its reference."""
        with TemporaryDirectory() as scratch:
            file = as_file(source, Path(scratch))
            try:
                with file.open("rb") as content:
                    sha256 = hashlib.file_digest(content, "sha256").hexdigest()
            except OSError as error:
                raise errors.InvalidInputError(f"cannot read {file}: {error.strerror}.") from None
            try:
                self._connection.call("GET", f"/uploads/{sha256}")
            except errors.NotFoundError:
                self._send(file, sha256)
        return f"sha256:{sha256}/{label(file)}"

    def uploads(self) -> dict[str, int]:
        """Return the size in bytes of each upload, by its reference."""
        return {
            item["reference"]: item["bytes"] for item in self._connection.call("GET", "/uploads")
        }

    def delete_upload(self, reference: str) -> None:
        """Delete an upload that no job uses."""
        sha256 = reference.removeprefix("sha256:").partition("/")[0]
        self._connection.call("DELETE", f"/uploads/{sha256}")

    def _send(self, file: Path, sha256: str) -> None:
        size, limit = file.stat().st_size, self.service()["limits"]["max_upload_bytes"]
        if size > limit:
            raise errors.LimitError(f"{file.name} has {size:,} bytes, and the limit is {limit:,}.")
        if self._connection.upload(file)["sha256"] != sha256:
            raise errors.InvalidInputError(f"{file} changed while it was uploaded.")

    def _with_uploads(self, job: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """Let the service say which settings are files: a misspelt key then costs no upload."""
        arrays: dict[Keys, np.ndarray] = {}
        settings = as_json(job, arrays)
        answer = self._connection.call("POST", "/validate", json=settings)
        inputs = [tuple(keys) for keys in answer["inputs"]]
        if stray := arrays.keys() - inputs:
            raise errors.InvalidInputError(f"{dotted(stray.pop())} cannot be an array")
        for keys in inputs:
            table = reduce(getitem, keys[:-1], settings)
            if (name := table[keys[-1]]).startswith("sha256:"):
                continue
            try:
                table[keys[-1]] = self.upload(arrays.get(keys, folder / Path(name).expanduser()))
            except errors.InvalidInputError as error:
                raise errors.InvalidInputError(f"{dotted(keys)}: {error}") from None
        return settings
