"""Upload, list and delete input files."""

from typing import Annotated

from fastapi import APIRouter, Path, Request

from bao_service.api.job_files import SHA256
from bao_service.api.models import Upload
from bao_service.api.routes.common import AllJobs

router = APIRouter(prefix="/uploads", tags=["uploads"])

Hash = Annotated[str, Path(pattern=f"^{SHA256}$")]
BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


@router.post("", status_code=201, openapi_extra={"requestBody": {"content": BINARY}})
async def upload(request: Request, jobs: AllJobs) -> Upload:
    """Store the body as a file. The same content is stored once."""
    return await jobs.uploads.add(request.stream(), int(request.headers.get("content-length", 0)))


@router.get("")
async def list_uploads(jobs: AllJobs) -> list[Upload]:
    """List the uploads."""
    return jobs.uploads.all()


@router.get("/{sha256}")
async def get_upload(sha256: Hash, jobs: AllJobs) -> Upload:
    """Ask whether a file is already there."""
    return jobs.uploads.describe(sha256)


@router.delete("/{sha256}", status_code=204)
async def delete_upload(sha256: Hash, jobs: AllJobs) -> None:
    """Delete an upload that no job uses."""
    jobs.delete_upload(sha256)
