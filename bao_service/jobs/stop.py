"""How a worker stops within seconds, however long a draw takes, and keeps its finished draws."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# After this, the default action of SIGALRM ends a worker that is stuck in one long call.
_COMPUTE_SECONDS = 3


class Abandoned(BaseException):
    """Raised inside work that is not worth finishing once a stop is requested."""


class StopRequest:
    """Comes with SIGTERM, or when standard input closes because the parent has gone."""

    def __init__(self) -> None:
        self.made = False
        self._abandonable = self._saving = False

    def listen(self) -> None:
        """Start to listen. Only the main thread can."""
        signal.signal(signal.SIGTERM, self._interrupt)
        threading.Thread(target=self._watch_input, daemon=True).start()

    @contextmanager
    def abandonable(self) -> Iterator[None]:
        """Let a request raise Abandoned anywhere in a block."""
        try:
            self._abandonable = True
            if self.made:
                raise Abandoned
            yield
        finally:
            self._abandonable = False

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Lift the deadline for a block, since a slow filesystem takes time but no CPU."""
        self._saving = True
        signal.alarm(0)
        try:
            yield
        finally:
            self._saving = False

    def _make(self) -> None:
        if not (self.made or self._saving):
            signal.alarm(_COMPUTE_SECONDS)
        self.made = True

    def _interrupt(self, *_: object) -> None:
        self._make()
        if self._abandonable:
            self._abandonable = False
            raise Abandoned

    def _watch_input(self) -> None:
        os.read(sys.stdin.fileno(), 1)
        self._make()  # Now, as the handler must wait for a running kernel to return.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
