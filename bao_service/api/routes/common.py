"""What the routes are given."""

from typing import Annotated

from fastapi import Depends, Path, Request

from bao_service.api.entry import Entry
from bao_service.api.jobs import Jobs


async def _jobs(request: Request) -> Jobs:
    return request.app.state.jobs


AllJobs = Annotated[Jobs, Depends(_jobs)]


async def _entry(request: Request, job_id: Annotated[str, Path()]) -> Entry:
    return request.app.state.jobs.get(job_id)


OneJob = Annotated[Entry, Depends(_entry)]


def stopping(request: Request) -> bool:
    """Whether the service has been told to stop, which a request that waits must not delay."""
    return request.app.state.server.should_exit
