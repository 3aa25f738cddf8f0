"""The bodies of requests and responses."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

State = Literal["checking", "queued", "running", "finished", "failed", "cancelled"]
ACTIVE_STATES = ("checking", "queued", "running")


class Model(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Problem(Model):
    """Why a request was refused."""

    detail: str


class Limits(Model):
    """What the service allows."""

    cores: int
    """The cores that running jobs share."""
    job_cores: int
    """The cores of a job that asks for no other number."""
    memory_bytes: int
    """The memory that running jobs share."""
    max_upload_bytes: int
    max_body_bytes: int
    """The size of any request other than an upload."""
    max_queue: int
    """How many jobs may be unfinished at once."""


class Service(Model):
    """What the service offers."""

    version: str
    kinds: list[str]
    limits: Limits


class Upload(Model):
    """A stored input file."""

    sha256: str
    bytes: int
    reference: str
    """What a job writes in place of a path. It may append `/NAME` to name the file in messages."""


class Inputs(Model):
    """The settings of a valid job that name files."""

    inputs: list[list[str | int]]
    """The keys that lead to each, such as ["data", "catalog"]."""


class Extension(Model):
    """Higher values for the settings that decide when a job stops."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    extend: dict[str, int | float] = Field(default={}, examples=[{"sampler.max_draws": 4000}])


class Estimate(Model):
    """What a job is expected to take."""

    seconds: float | None
    memory_bytes: float
    disk_bytes: float


Diagnostics = dict[str, dict[str, float | None]]


class Task(Model):
    """A part of a job that advances by itself, such as a chain."""

    name: str
    phase: str
    done: int
    """For a chain, its iterations, warm-up included."""
    expected: int
    figures: dict[str, float | None]
    """For a chain, its recent `acceptance_rate` and `step_size`."""
    draws: int
    """How many of the iterations came after warm-up."""
    parameters: Diagnostics
    """From this chain alone, so that R-hat compares its halves."""
    seconds_left: float | None


class Progress(Model):
    """How far a job has come."""

    tasks: list[Task]
    parameters: Diagnostics
    """The running `mean`, `ess`, `tau` and `r_hat` of the parameters that decide when to stop."""
    seconds_left: float | None
    warmup: int
    """The iterations of warm-up in each chain."""


class JobStatus(Model):
    """A job as it is now. Its size does not grow with the chains."""

    id: str
    kind: str
    name: str | None
    state: State
    message: str | None
    """Why the job failed."""
    verdict: str | None
    submitted: datetime
    cores: int
    estimate: Estimate | None
    progress: Progress | None
    notes: int
    """How many notes the job has written."""


class JobPage(Model):
    """Some jobs, the newest first."""

    jobs: list[JobStatus]
    total: int
    next: int | None
    """The `before` that gives the next page, if there is one."""


class JobSettings(Model):
    """A job as it was submitted, with any extension."""

    job: dict[str, Any]
    extendable: dict[str, int | float]
    """The settings that a resume may raise, and their present values."""


class Draws(Model):
    """Committed draws that all chains have reached and that the result will include."""

    since: int
    """The index of the first one. Warm-up has negative indices."""
    next: int
    """The `since` that continues from here."""
    available: int
    """The index after the last one that the job has."""
    warmup: int
    parameters: dict[str, list[list[float | None]]]
    """Indexed by chain, then by draw."""
    stats: dict[str, list[list[float | None]]]


class Autocorrelation(Model):
    """The autocorrelation function of a parameter, over all chains after warm-up."""

    parameter: str
    draws: int
    rho: list[float]
    """At lags 0, 1, 2, ..."""
    tau: float | None
    window: int | None
    """The lag up to which `tau` sums."""


class File(Model):
    """Something that a job wrote. A Zarr store is one entry, and downloads as a zip archive."""

    name: str
    bytes: int
    store: bool
