"""What `baofield serve` can be told."""

from dataclasses import dataclass
from pathlib import Path

MAX_BODY_BYTES = 100_000


@dataclass(frozen=True)
class Options:
    """The settings of one service. None means all that the machine or the cluster offers."""

    data: Path
    host: str
    port: int
    allowed_hosts: tuple[str, ...]
    cores: int | None
    job_cores: int | None
    memory_bytes: int | None
    max_upload_bytes: int
    max_queue: int
    scheduler: str | None
