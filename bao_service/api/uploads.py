"""Input files, stored under the hash of their content. They are all that a job can read."""

import asyncio
import hashlib
import os
import re
import shutil
import uuid
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import HTTPException

from bao_service.api.job_files import SHA256, parse_reference
from bao_service.api.models import Upload
from bao_service.store.fence import Fence

# An upload never takes the last of the disk, which running jobs need for their checkpoints.
_RESERVE_BYTES = 100_000_000


class Uploads:
    """The folder of uploaded files."""

    def __init__(self, path: Path, fence: Fence) -> None:
        self.path, self._fence = path, fence

    async def add(self, chunks: AsyncIterator[bytes], declared_bytes: int) -> Upload:
        """Store a stream. The next start clears away one that a crash cut short."""
        if declared_bytes + _RESERVE_BYTES > shutil.disk_usage(self.path).free:
            raise HTTPException(413, "The service has too little disk space for this upload.")
        staged, digest = self._fence.stage / uuid.uuid4().hex, hashlib.sha256()
        try:
            with staged.open("wb") as file:
                async for chunk in chunks:
                    digest.update(chunk)
                    await asyncio.to_thread(file.write, chunk)
                file.flush()
                await asyncio.to_thread(os.fsync, file.fileno())
            staged.replace(self.path / digest.hexdigest())
        finally:
            staged.unlink(missing_ok=True)
        return self.describe(digest.hexdigest())

    def describe(self, sha256: str) -> Upload:
        """Return an upload's size and reference."""
        try:
            size = (self.path / sha256).stat().st_size
        except FileNotFoundError:
            raise HTTPException(404, f"There is no upload {sha256}.") from None
        return Upload(sha256=sha256, bytes=size, reference=f"sha256:{sha256}")

    def all(self) -> list[Upload]:
        """Return every upload."""
        names = sorted(file.name for file in self.path.iterdir())
        return [self.describe(name) for name in names if re.fullmatch(SHA256, name)]

    def locate(self, reference: Path) -> Path:
        """Check that a job's reference is to an upload that exists, and leave it as it is."""
        sha256, _ = parse_reference(reference)
        if not (self.path / sha256).exists():
            raise ValueError(f"there is no upload {sha256}")
        return reference
