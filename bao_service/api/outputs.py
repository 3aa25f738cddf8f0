"""The files that a job of any kind has written for its user."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bao_service.api.models import File
from bao_service.store.folder import JobFolder

_CHUNK_BYTES = 1 << 20


def walk_outputs(path: Path, name: str = "") -> Iterator[tuple[str, Path]]:
    """Yield a folder and all in it by name, apart from links, checkpoints and stores' contents."""
    yield name, path
    if not path.is_dir() or is_store(path):
        return
    job = JobFolder(path)
    private = {path / "epochs"}
    if job.identity_file.exists():
        private |= {job.chains_path, job.rounds_file}
    for entry in sorted(path.iterdir()):
        if not (entry in private or entry.name.startswith(".") or entry.is_symlink()):
            yield from walk_outputs(entry, f"{name}/{entry.name}".lstrip("/"))


def is_store(path: Path) -> bool:
    """Whether a path is a Zarr store, which is one download."""
    return path.suffix == ".zarr" and path.is_dir()


def downloads(output: Path) -> dict[str, Path]:
    """Return all that can be downloaded. A request only ever picks from these names."""
    return {
        name: path
        for name, path in walk_outputs(output)
        if path.is_file() or (is_store(path) and (path / "zarr.json").exists())
    }


def list_files(output: Path) -> list[File]:
    """Describe the downloads."""
    files = []
    for name, path in downloads(output).items():
        with suppress(FileNotFoundError):
            parts = _members(path) if path.is_dir() else [path]
            size = sum(part.stat().st_size for part in parts)
            files.append(File(name=name, bytes=size, store=path.is_dir()))
    return files


def zip_store(store: Path) -> Iterator[bytes]:
    """Stream a Zarr store as a zip archive, which is consistent even while the store grows.

    The job writes chunks, then the arrays' shapes, then the root. So read them in reverse.
    """
    root, pipe = store / "zarr.json", _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        archive.writestr(root.name, root.read_bytes())
        for path in sorted(_members(store), key=lambda path: (path.name != root.name, path)):
            if path == root:
                continue
            name = path.relative_to(store).as_posix()
            with path.open("rb") as source, archive.open(name, "w", force_zip64=True) as target:
                while chunk := source.read(_CHUNK_BYTES):
                    target.write(chunk)
                    if len(pipe.buffer) >= _CHUNK_BYTES:
                        yield pipe.drain()
    yield pipe.drain()


def _members(store: Path) -> list[Path]:
    return [path for path in store.rglob("*") if path.is_file() and not path.is_symlink()]


class _Pipe(io.RawIOBase):
    """Collects what an archive writes, for a generator to pass on."""

    def __init__(self) -> None:
        self.buffer = bytearray()

    def write(self, content: bytes) -> int:  # type: ignore[override]
        self.buffer += content
        return len(content)

    def drain(self) -> bytes:
        content, self.buffer = bytes(self.buffer), bytearray()
        return content
