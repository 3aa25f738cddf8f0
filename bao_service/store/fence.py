"""Atomic, durable writes that the filesystem itself refuses once a successor has started.

Checking a lease before each write is not enough: a writer can freeze between the check and the
write. So every change is a rename out of, or into, the writer's own staging folder, and a
successor removes that folder before it reads anything.
"""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bao_kernels.errors import BaofieldError


class SupersededError(BaofieldError):
    """Another process now owns what this one was writing."""

    def __init__(self, owned: Path) -> None:
        super().__init__(f"Another process has taken over {owned}, so this one stops.")


class Fence:
    """The sole right to write on behalf of a folder, taken from whoever held it before."""

    def __init__(self, owned: Path) -> None:
        self._owned = owned
        epochs = owned / "epochs"
        _make_folder(epochs)
        epoch = 1 + max(numbered(epochs), default=0)
        # The name is unique so that no later claim can bring a removed stage back.
        self.stage = epochs / str(epoch) / f"stage-{uuid.uuid4().hex[:12]}"
        try:
            self.stage.parent.mkdir()
            self.stage.mkdir()
        except (FileExistsError, FileNotFoundError):
            raise SupersededError(owned) from None
        if max(numbered(epochs)) > epoch:
            raise SupersededError(owned)
        for older in numbered(epochs):
            if older < epoch:
                self._revoke(epochs / str(older))

    @property
    def held(self) -> bool:
        """Whether no successor has started. Writes are safe without asking."""
        return self.stage.exists()

    def write(self, path: Path, content: bytes, *, durable: bool = True) -> None:
        """Replace a file in one step; if durable, also across a power cut."""
        staged = self.stage / "incoming"
        with self._noticing_takeover():
            with staged.open("wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            _make_folder(path.parent)
            staged.replace(path)
        if durable:
            _sync(path.parent)

    def discard(self, path: Path) -> None:
        """Delete a file or a folder in one step, if it exists."""
        if not path.exists():
            return
        staged = self.stage / f"outgoing-{uuid.uuid4().hex[:12]}"
        with self._noticing_takeover():
            path.rename(staged)
            if staged.is_dir():
                shutil.rmtree(staged)
            else:
                staged.unlink()

    def _revoke(self, epoch: Path) -> None:
        # A rename revokes at once; deleting in place would race with a writer that is awake.
        with suppress(FileNotFoundError):
            self.discard(epoch)

    @contextmanager
    def _noticing_takeover(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            if self.held:
                raise
            raise SupersededError(self._owned) from None


def numbered(folder: Path) -> list[int]:
    """Return the numbers that name entries of a folder, in order."""
    try:
        return sorted(int(entry.stem) for entry in folder.iterdir() if entry.stem.isdecimal())
    except FileNotFoundError:
        return []


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
