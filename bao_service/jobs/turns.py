"""Which worker is advancing which chain. Turns only save work; the fence is what is safe."""

import uuid
from contextlib import suppress
from pathlib import Path


class Turns:
    """One worker's claim on at most one chain.

    A claim is a symbolic link, as cluster filesystems often lack file locks.
    """

    def __init__(self, path: Path, worker: int) -> None:
        self._path, self._worker = path, worker
        # A worker that was given up for lost may still run beside its replacement.
        self._token = f"{worker}-{uuid.uuid4().hex}"

    @property
    def open(self) -> bool:
        """Whether the run that hands out these turns has not been taken over."""
        return self._path.exists()

    def holds(self, chain: int) -> bool:
        """Whether it is this worker's turn with a chain."""
        return _holder(self._link(chain)) == self._token

    def switch_to(self, chain: int) -> bool:
        """Take a chain's turn in place of any other, and return False if it is not free."""
        if self.holds(chain):
            return True
        try:
            self._link(chain).symlink_to(self._token)
        except FileExistsError, FileNotFoundError:
            return False
        self._release(self._token, except_for=self._link(chain))
        return True

    def release_predecessors(self) -> None:
        """Free the turns of all workers that have had this one's number."""
        self._release(f"{self._worker}-")

    def _link(self, chain: int) -> Path:
        return self._path / f"turn-{chain}"

    def _release(self, holder: str, except_for: Path | None = None) -> None:
        with suppress(FileNotFoundError):
            for link in self._path.glob("turn-*"):
                if link != except_for and _holder(link).startswith(holder):
                    link.unlink(missing_ok=True)


def _holder(link: Path) -> str:
    try:
        return link.readlink().name
    except FileNotFoundError:
        return ""
