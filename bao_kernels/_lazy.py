"""Import a package's public names on first use, so that its light modules load without Numba."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_exports(package: str, **homes: str) -> tuple[list[str], Callable[[str], Any]]:
    """Return `__all__` and `__getattr__` for names that live in the given submodules."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return list(homes), find
