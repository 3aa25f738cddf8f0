"""Turn the failures that are not bugs into a plain message and an exit status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from bao_kernels.errors import BaofieldError, InputError


@contextmanager
def plain_errors() -> Iterator[None]:
    """Exit with status 2 for what was refused, and 1 for what failed."""
    try:
        yield
    except (BaofieldError, OSError) as error:
        fail(f"Error: {error}", 2 if isinstance(error, InputError) else 1)


def fail(message: str, status: int) -> NoReturn:
    """Print a message to standard error and exit."""
    print(message, file=sys.stderr)
    raise typer.Exit(status)
