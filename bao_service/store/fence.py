"""Atomic, durable writes that the filesystem itself refuses once a successor has started.

Checking a lease before each write is not enough: a writer can freeze between the check and the
write. So every change is a rename out of, or into, the writer's own staging folder, and a
successor removes that folder before it reads anything.
"""

import errno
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


class DiskFullError(BaofieldError):
    """A write failed for lack of space. All earlier commits stand."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"The disk or the quota under {path} is full. Free some space and resume the job."
        )


class Fence:
    """The sole right to write on behalf of a folder, taken from whoever held it before."""

    def __init__(self, owned: Path) -> None:
        self._owned = owned
        epochs = owned / "epochs"
        epoch = 1 + max(numbered(epochs), default=0)
        # The name is unique so that no later claim can bring a removed stage back.
        self.stage = epochs / str(epoch) / f"stage-{uuid.uuid4().hex[:12]}"
        with self._plain_errors():
            _make_folder(epochs)
            self.stage.parent.mkdir()
            self.stage.mkdir()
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
        with self._plain_errors():
            try:
                with staged.open("wb") as file:
                    file.write(content)
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                _make_folder(path.parent)
                staged.replace(path)
            except OSError:
                staged.unlink(missing_ok=True)  # It may be what filled the disk.
                raise
            if durable:
                _sync(path.parent)

    def discard(self, path: Path) -> None:
        """Delete a file or a folder in one step, if it exists."""
        if not path.exists():
            return
        staged = self.stage / f"outgoing-{uuid.uuid4().hex[:12]}"
        with self._plain_errors():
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
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise DiskFullError(self._owned) from None
            if error.errno in (errno.ENOENT, errno.EEXIST, errno.ESTALE) and not self.held:
                raise SupersededError(self._owned) from None
            raise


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
