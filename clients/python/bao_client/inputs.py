"""Turn a job file or a dictionary into JSON, and the data that it names into files to upload."""

import math
import os
import re
import shutil
import tomllib
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bao_client.errors import InvalidInputError

Source = str | os.PathLike[str] | np.ndarray
Keys = tuple[str | int, ...]

_ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")


def read_job_file(path: Path) -> dict[str, Any]:
    """Return the tables of a job file."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InvalidInputError(f"{path} is not valid TOML: {error}.") from None


def as_json(value: Any, arrays: dict[Keys, np.ndarray], keys: Keys = ()) -> Any:
    """Return a copy of settings in JSON's types. Arrays of data are moved to `arrays`."""
    if isinstance(value, np.ndarray) and (value.ndim > 1 or value.dtype.names):
        arrays[keys] = value
        return "array.npy"
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): as_json(item, arrays, (*keys, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item, arrays, (*keys, index)) for index, item in enumerate(value)]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidInputError(f"{dotted(keys)} = {value}: should be a finite number")
    if not isinstance(value, str | int | float | None):
        raise InvalidInputError(f"{dotted(keys)}: a job cannot hold a {type(value).__name__}")
    return value


def dotted(keys: Keys) -> str:
    """Return a setting's name, such as data.catalog."""
    return ".".join(map(str, keys))


def as_file(source: Source, scratch: Path) -> Path:
    """Return one file that holds a source, writing it in a scratch folder if need be."""
    if isinstance(source, np.ndarray):
        if source.dtype.hasobject or np.ma.is_masked(source):
            raise InvalidInputError("The array must hold plain numbers, with none masked.")
        if source.ndim == 2 and source.shape[1] == 2:  # k and P(k), which are read as text.
            np.savetxt(scratch / "table.txt", source)
            return scratch / "table.txt"
        np.save(scratch / "array.npy", np.asarray(source), allow_pickle=False)
        return scratch / "array.npy"
    path = Path(source).expanduser()
    if not path.is_dir():
        return path
    if not any((path / marker).exists() for marker in _ZARR_MARKERS):
        raise InvalidInputError(f"{path} is a folder, and not a Zarr store. Name one file.")
    packed = scratch / f"{path.name}.zip"
    with zipfile.ZipFile(packed, "w") as archive:
        for file in sorted(filter(Path.is_file, path.rglob("*"))):
            # Opened by name, a member has no time stamp, so the same store has the same hash.
            member = archive.open(file.relative_to(path).as_posix(), "w", force_zip64=True)
            with file.open("rb") as content, member:
                shutil.copyfileobj(content, member)
    return packed


def label(file: Path) -> str:
    """Return a file's name in the characters that a reference allows."""
    return re.sub(r"^\W|[^\w.+-]", "_", file.name[-100:], flags=re.ASCII)
