"""Compile kernels once per machine, with a cache that cannot serve stale or half-written code."""

import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from filelock import FileLock

# NaN and infinity keep their meaning: a lost trajectory must be seen, and not index wildly.
_MATH = {"contract", "reassoc", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": _MATH, "error_model": "numpy"}


@cache
def cache_folder() -> Path:
    """Return a folder named after all kernel sources: Numba itself misses edits to callees."""
    digest = hashlib.sha256(numba.__version__.encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("baofield")
    folder = Path(root) / f"kernels-{digest.hexdigest()[:16]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # Compute nodes often mount the home folder read-only.
        return Path(tempfile.mkdtemp(prefix="baofield-"))
    return folder


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call. It releases the GIL, so threads can share the work."""
    folder = cache_folder()
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)  # type: ignore[attr-defined]
    try:
        dispatcher: Any = numba.njit(cache=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = users_folder  # type: ignore[attr-defined]
    load_or_compile = dispatcher.compile

    def compile_in_turn(signature: Any) -> Any:
        # Numba's index has no lock, so processes that start together can corrupt it.
        with FileLock(folder / f"{function.__name__}.lock"):
            try:
                return load_or_compile(signature)
            except pickle.UnpicklingError, EOFError:
                for damaged in folder.glob(f"*/*.{function.__name__}-*"):
                    damaged.unlink()
                return load_or_compile(signature)

    dispatcher.compile = compile_in_turn
    return dispatcher
