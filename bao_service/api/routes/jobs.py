"""Submit, list, follow and control jobs."""

import asyncio
from collections.abc import AsyncIterable
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse

from bao_kernels.errors import InputError
from bao_service.api.jobs import until
from bao_service.api.models import (
    Extension,
    Inputs,
    JobPage,
    JobSettings,
    JobStatus,
    Service,
    State,
)
from bao_service.api.routes.common import AllJobs, OneJob, stopping
from bao_service.jobs.kinds import KINDS, parse_job

router = APIRouter(tags=["jobs"])

# `parse_job` checks the body, for the same messages as a job file gets. The schema is added later.
JobBody = Annotated[dict[str, Any], Body()]
_EVENT_SECONDS = 0.25


@router.get("/service")
async def describe_service(jobs: AllJobs) -> Service:
    """Return the version, the kinds of job and the limits."""
    return Service(version=version("baofield"), kinds=list(KINDS), limits=jobs.limits)


@router.post("/validate")
async def validate_job(job: JobBody) -> Inputs:
    """Check a job's settings before uploading anything. Its files may have any names."""
    spec = parse_job(job, lambda name: name)
    return Inputs(inputs=[list(keys) for keys in spec.input_locations()])


@router.post(
    "/jobs",
    status_code=201,
    responses={200: {"model": JobStatus, "description": "The job that this key made earlier."}},
)
async def submit_job(
    job: JobBody,
    jobs: AllJobs,
    request: Request,
    response: Response,
    idempotency_key: Annotated[str | None, Header(max_length=256)] = None,
    cores: Annotated[int | None, Query(ge=1, description="The job's share of the cores.")] = None,
    wait: Annotated[float, Query(ge=0, le=600, description="Seconds to await the check.")] = 20,
) -> JobStatus:
    """Queue a job, once its data are read and its memory is known.

    If that check outlasts `wait`, the job is returned as "checking", and a refusal makes it fail.
    """
    entry, new = jobs.submit(job, cores, idempotency_key)
    await until(lambda: entry.state != "checking" or stopping(request), wait)
    if entry.refused:
        await jobs.delete(entry)
        raise InputError(entry.ticket.message)
    response.status_code = 201 if new else 200
    response.headers["Location"] = f"/v1/jobs/{entry.id}"
    return entry.status()


@router.get("/jobs")
async def list_jobs(
    jobs: AllJobs,
    state: State | None = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    before: Annotated[int | None, Query(description="The `next` of the previous page.")] = None,
) -> JobPage:
    """List jobs, the newest first. Jobs that come or go do not shift later pages."""
    matching = [entry for entry in reversed(jobs.all()) if state in (None, entry.state)]
    rest = [entry for entry in matching if before is None or entry.ticket.submitted_us < before]
    return JobPage(
        jobs=[entry.status() for entry in rest[:limit]],
        total=len(matching),
        next=rest[limit - 1].ticket.submitted_us if len(rest) > limit else None,
    )


@router.get("/jobs/{job_id}")
async def poll_job(entry: OneJob) -> JobStatus:
    """Return a job's state and progress."""
    return entry.status()


@router.get("/jobs/{job_id}/events", response_class=EventSourceResponse)
async def follow_job(entry: OneJob, request: Request) -> AsyncIterable[JobStatus]:
    """Send the job's status now and at each change, until it ends.

    Each event is complete, so a client that reconnects has missed nothing.
    """
    sent = None
    while not stopping(request):
        active = entry.active
        if (status := entry.status()) != sent:
            yield (sent := status)
        if not active:
            return
        await asyncio.sleep(_EVENT_SECONDS)


@router.get("/jobs/{job_id}/settings")
async def get_settings(entry: OneJob) -> JobSettings:
    """Return the job as it was submitted, and what can be extended."""
    return JobSettings(job=entry.ticket.job, extendable=entry.spec().extendable())


@router.get("/jobs/{job_id}/notes")
async def get_notes(entry: OneJob, since: Annotated[int, Query(ge=0)] = 0) -> list[str]:
    """Return the lines that `baofield run` would print: what it read, warnings and restarts."""
    return entry.notes[since:]


@router.post("/jobs/{job_id}/cancel")
async def cancel_job(entry: OneJob, jobs: AllJobs) -> JobStatus:
    """Stop a job and keep its draws. Answers when its cores are free."""
    await jobs.cancel(entry)
    return entry.status()


@router.post("/jobs/{job_id}/resume")
async def resume_job(entry: OneJob, jobs: AllJobs, body: Extension | None = None) -> JobStatus:
    """Continue a job that has ended, or raise the settings at which any job stops."""
    jobs.resume(entry, body.extend if body else {})
    return entry.status()


@router.delete("/jobs/{job_id}", status_code=204)
async def delete_job(entry: OneJob, jobs: AllJobs) -> None:
    """Delete a job that has ended, with all its files."""
    await jobs.delete(entry)
