"""The baofield library: arrays in, arrays out."""

from importlib import import_module
from typing import Any

# Imported on first use, so that modules without Numba stay quick to load.
_HOMES = {"ForwardModel": "forward"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
