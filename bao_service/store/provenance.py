"""What a result depends on besides its settings: the inputs, the software and the machine."""

import hashlib
import os
import platform
from importlib.metadata import version
from pathlib import Path

from bao_kernels.errors import InputError
from bao_service.specs.base import JobSpec

_PACKAGES = ("baofield", "numpy", "scipy", "numba", "pyfftw", "camb", "zarr", "arviz-stats")


def input_checksums(spec: JobSpec) -> dict[str, str]:
    """Return the SHA-256 of every file that a job names, by setting."""
    checksums = {}
    for setting, path in spec.input_files().items():
        try:
            checksums[setting] = _folder_digest(path) if path.is_dir() else _file_digest(path)
        except OSError as error:
            raise InputError(f"{setting}: cannot read {path}: {error.strerror}.") from None
    return checksums


def environment() -> dict[str, str]:
    """Return what must stay the same for a resumed chain to repeat bit for bit."""
    versions = {package: version(package) for package in _PACKAGES}
    return {**versions, "python": platform.python_version(), "cpu": _cpu_name()}


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _folder_digest(folder: Path) -> str:
    """Hash the names and contents of the files in a folder, such as a Zarr store."""
    names = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    listing = "".join(f"{_file_digest(folder / name)}  {name}\n" for name in names)
    return hashlib.sha256(os.fsencode(listing)).hexdigest()


def _cpu_name() -> str:
    description = Path("/proc/cpuinfo")
    for line in description.read_text().splitlines() if description.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()
