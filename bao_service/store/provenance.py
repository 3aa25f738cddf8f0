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
            checksums[setting] = checksum(path)
        except OSError as error:
            raise InputError(f"{setting}: cannot read {path}: {error.strerror}.") from None
    return checksums


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file, or of the names and contents in a folder (a Zarr store)."""
    if path.is_dir():
        names = sorted(file.relative_to(path) for file in path.rglob("*") if file.is_file())
        listing = "".join(f"{checksum(path / name)}  {name}\n" for name in names)
        return hashlib.sha256(os.fsencode(listing)).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def environment() -> dict[str, str]:
    """Return what must stay the same for a resumed chain to repeat bit for bit."""
    versions = {package: version(package) for package in _PACKAGES}
    return {**versions, "python": platform.python_version(), "cpu": _cpu_name()}


def _cpu_name() -> str:
    description = Path("/proc/cpuinfo")
    for line in description.read_text().splitlines() if description.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()
