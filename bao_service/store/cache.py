"""Arrays that are slow to compute, kept in the user's cache folder. It is safe to delete."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress

from platformdirs import user_cache_path

from bao_service.store.formats import Arrays, DamagedError, encode_arrays, read_arrays


def cached_arrays(topic: str, key: object, compute: Callable[[], Arrays]) -> Arrays:
    """Return what `compute` does. The repr of `key` must hold all that it depends on."""
    digest = hashlib.sha256(repr(key).encode()).hexdigest()
    path = user_cache_path("baofield") / topic / f"{digest}.npz"
    with suppress(DamagedError, OSError):
        return read_arrays(path)
    arrays = compute()
    with suppress(OSError):  # A read-only home only costs the time.
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(encode_arrays(arrays))
        partial.replace(path)
    return arrays
