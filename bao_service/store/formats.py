"""The checksummed file formats of a job folder. Nothing in them is pickled."""

import hashlib
import io
import json
import math
import os
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from bao_kernels.errors import BaofieldError

Arrays = dict[str, np.ndarray]

RESTORE = "Restore it from a backup, or start again in a new folder."


class DamagedError(BaofieldError):
    """A file of a job folder is missing, truncated or altered."""

    def __init__(self, path: Path, remedy: str = "Run the job again to repair it.") -> None:
        super().__init__(f"{path} is missing or damaged. {remedy}")
        self.path = path


def seal(content: bytes) -> bytes:
    """Append a CRC-32C as Zarr's codec does, so that a sealed raw array is a valid chunk."""
    return content + _checksum(content)


def read_sealed(path: Path) -> bytes:
    """Return the content of a sealed file."""
    try:
        with path.open("rb") as file:
            content = file.read(max(0, os.fstat(file.fileno()).st_size - 4))
            stored = file.read()
    except FileNotFoundError:
        raise DamagedError(path) from None
    if not content or _checksum(content) != stored:
        raise DamagedError(path)
    return content


def encode_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    """Return a sealed .npz archive."""
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **arrays)
    archive.write(_checksum(archive.getvalue()))  # Unlike `seal`, this copies nothing.
    return archive.getvalue()


def read_arrays(path: Path, prefix: str = "") -> Arrays:
    """Return the arrays of a sealed archive whose names have this prefix, without it."""
    with np.load(io.BytesIO(read_sealed(path)), allow_pickle=False) as archive:
        return {
            name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)
        }


def peek_arrays(path: Path, prefix: str, names: Collection[str] | None = None) -> Arrays:
    """Like `read_arrays`, but read only the arrays wanted, trusting the archive's own checksums."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            present = [name.removeprefix(prefix) for name in archive if name.startswith(prefix)]
            return {
                name: archive[prefix + name] for name in present if names is None or name in names
            }
    except OSError, zipfile.BadZipFile, ValueError, EOFError, RuntimeError, SyntaxError:
        raise DamagedError(path) from None


def encode_json(content: Any) -> bytes:
    """Return strict JSON, in which NaN and infinity are null."""
    return (json.dumps(_plain(content), indent=2, allow_nan=False) + "\n").encode()


def encode_record(record: Mapping[str, Any]) -> bytes:
    """Return JSON that carries its own checksum."""
    return encode_json({**record, "checksum": _digest(record)})


def read_record(path: Path) -> dict[str, Any]:
    """Return the content of a file made by `encode_record`."""
    try:
        record = json.loads(path.read_bytes())
        if record.pop("checksum") == _digest(record):
            return record
    except FileNotFoundError, ValueError, KeyError, TypeError, AttributeError:
        pass
    raise DamagedError(path, RESTORE)


def _checksum(content: bytes) -> bytes:
    return google_crc32c.value(content).to_bytes(4, "little")


def _digest(record: Mapping[str, Any]) -> str:
    return hashlib.sha256(encode_json(record)).hexdigest()[:16]


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
