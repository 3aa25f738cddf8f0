"""Keep a recurring chore from slowing the work that it serves."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Throttle:
    """Allows a chore at most once in an interval, and for at most a share of the time."""

    def __init__(self, seconds: float, share: float) -> None:
        self._seconds, self._share, self._next = seconds, share, 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def postpone(self) -> None:
        """Start the interval now."""
        self._next = time.monotonic() + self._seconds

    @contextmanager
    def doing(self) -> Iterator[None]:
        """Time the chore, and put off the next one accordingly."""
        started = time.monotonic()
        yield
        now = time.monotonic()
        self._next = now + max(self._seconds, (now - started) / self._share)
