"""Read what a job has produced. These routes read the disk, so they run in threads."""

from mimetypes import guess_type
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, StreamingResponse

from bao_kernels.errors import InputError
from bao_kernels.sampling.diagnostics import autocorrelation, paper_tau
from bao_service.api.draws import ChainSet, chain_sets
from bao_service.api.entry import Entry
from bao_service.api.models import Autocorrelation, Draws, File
from bao_service.api.outputs import downloads, list_files, zip_store
from bao_service.api.routes.common import OneJob
from bao_service.api.routes.uploads import BINARY
from bao_service.store.publisher import damaged_files

router = APIRouter(prefix="/jobs/{job_id}", tags=["results"])

Part = Annotated[
    str | None, Query(description="A sub-job. Needed only if several of them have chains.")
]
# A download is never shown as a page of this site.
_INERT = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}
_LIVE_BYTES = 1 << 20


@router.get("/result")
def get_result(entry: OneJob) -> dict[str, Any]:
    """Return the content of result.json, once the job has finished."""
    if entry.state != "finished":
        detail = f"Job {entry.id} has no result: its state is '{entry.state}'."
        raise HTTPException(409, f"{detail} {entry.ticket.message or ''}".strip())
    if result := entry.files.output.result():
        return result
    raise HTTPException(409, "result.json is missing or damaged. Resume the job to repair it.")


@router.get("/parts")
def list_parts(entry: OneJob) -> list[str]:
    """List the sub-jobs that have chains. The job's own chains are under ""."""
    return list(chain_sets(entry.files.output.path))


@router.get("/draws")
def get_draws(
    entry: OneJob,
    since: Annotated[int, Query(ge=-(10**9), le=10**9, description="Negative for warm-up.")] = 0,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 10_000,
    name: Annotated[list[str] | None, Query(description="Only these columns.")] = None,
    part: Part = None,
) -> Draws:
    """Return the draws since an index, while the job runs or afterwards."""
    span = _chains(entry, part).read(since, limit, name or ())

    def listed(group: str) -> dict[str, Any]:
        return {key: rows.tolist() for key, rows in span.group(group).items()}

    return Draws(
        since=span.since,
        next=span.next,
        available=span.available,
        warmup=span.warmup,
        parameters=listed("parameters"),
        stats=listed("stats"),
    )


@router.get("/autocorrelation")
def get_autocorrelation(
    entry: OneJob,
    parameter: Annotated[str | None, Query(description="By default the first BAO scale.")] = None,
    max_lag: Annotated[int, Query(ge=0, le=100_000)] = 200,
    part: Part = None,
) -> Autocorrelation:
    """Return the autocorrelation function of a parameter or a statistic of the sampler."""
    chains = _chains(entry, part)
    parameter = parameter or chains.main_parameter()
    span = chains.read(0, None, [parameter])
    if not span.trace:
        raise HTTPException(409, "There are no draws after warm-up yet.")
    (draws,) = span.trace.values()
    tau, window = paper_tau(draws)
    rho = autocorrelation(draws)[: max_lag + 1].tolist()
    return Autocorrelation(parameter=parameter, draws=span.next, rho=rho, tau=tau, window=window)


@router.post("/report")
async def write_report(entry: OneJob, request: Request) -> list[File]:
    """Draw the job's figures and export its chains for GetDist, and then list its files."""
    await request.app.state.queue.report(entry)
    return await run_in_threadpool(get_files, entry)


@router.get("/files")
def get_files(entry: OneJob) -> list[File]:
    """List the tables, arrays, figures, logs and stores of the job and of its sub-jobs."""
    return list_files(entry.files.output.path)


@router.get("/files/{name:path}", response_class=Response, responses={200: {"content": BINARY}})
def download_file(entry: OneJob, name: str) -> Response:
    """Download one of the listed files. A Zarr store comes as a zip archive."""
    path = downloads(entry.files.output.path).get(name)
    if path is None:
        raise HTTPException(404, f"Job {entry.id} has no file '{name}'.")
    if path.is_dir():
        if damaged := damaged_files(path):  # Zarr would read a lost chunk as NaN.
            chunk = damaged[0].relative_to(entry.files.output.path)
            raise HTTPException(409, f"{chunk} is missing or damaged. Resume the job to repair it.")
        return StreamingResponse(zip_store(path), media_type="application/zip", headers=_INERT)
    media_type = guess_type(path.name)[0] or "application/octet-stream"
    # Logs and status files change at any moment, so their size cannot be announced beforehand.
    if path.stat().st_size < _LIVE_BYTES:
        return Response(path.read_bytes(), media_type=media_type, headers=_INERT)
    return FileResponse(path, media_type=media_type, headers=_INERT)


def _chains(entry: Entry, part: str | None) -> ChainSet:
    if not part and entry.files.output.rounds_file.exists():
        return ChainSet(entry.files.output)
    sets = chain_sets(entry.files.output.path)
    if not sets:
        raise HTTPException(409, f"Job {entry.id} has no chains{' yet' * entry.active}.")
    if part is None:
        part = next(iter(sets)) if len(sets) == 1 else ""
    if part not in sets:
        raise InputError(f"part: choose from {', '.join(map(repr, sets))}")
    return sets[part]
