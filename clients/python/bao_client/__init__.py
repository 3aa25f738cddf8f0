"""Submit jobs to a baofield service, follow them and fetch their results.

job = Client(url, token=token).submit("job.toml")
job.wait()
job.result()
"""

from bao_client.client import Client
from bao_client.errors import (
    AccessError,
    ClientError,
    ConflictError,
    InvalidInputError,
    JobCancelledError,
    JobFailedError,
    LimitError,
    NotFoundError,
    ServiceError,
    UnreachableError,
    WaitTimeoutError,
)
from bao_client.job import Job
from bao_client.models import Draws, File, Status

__all__ = [
    "AccessError",
    "Client",
    "ClientError",
    "ConflictError",
    "Draws",
    "File",
    "InvalidInputError",
    "Job",
    "JobCancelledError",
    "JobFailedError",
    "LimitError",
    "NotFoundError",
    "ServiceError",
    "Status",
    "UnreachableError",
    "WaitTimeoutError",
]
