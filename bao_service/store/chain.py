"""The files of one chain. Writing a checkpoint is the commit: nothing else counts before it.

A checkpoint holds the newest rows of the trace, so that each one stands on its own. Rows move to
an immutable block once there are enough, which keeps a commit's cost independent of the length.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bao_kernels import errors
from bao_kernels.sampling.chain import Draw
from bao_service.store.fence import Fence, numbered
from bao_service.store.folder import JobFolder, read_optional_json
from bao_service.store.formats import (
    Arrays,
    DamagedError,
    encode_arrays,
    encode_json,
    peek_arrays,
    read_arrays,
    read_sealed,
    seal,
)

BLOCK_ROWS = 1024
SNAPSHOT_GROUP = "fields"


@dataclass(frozen=True)
class ChainFolder:
    """Reads what one chain has committed."""

    job: JobFolder
    index: int

    @property
    def path(self) -> Path:
        return self.job.chains_path / str(self.index)

    def checkpoint_file(self, iteration: int) -> Path:
        return self.path / "checkpoints" / f"{iteration}.npz"

    def block_file(self, block: int) -> Path:
        return self.path / "trace" / f"{block}.npz"

    def snapshot_file(self, name: str, number: int, ndim: int) -> Path:
        """Snapshots are large, so a chain writes each straight to its chunk in chains.zarr."""
        chunk = "/".join(map(str, (self.index, number, *[0] * ndim)))
        return self.job.zarr_path / SNAPSHOT_GROUP / name / "c" / chunk

    def checkpoints(self) -> list[int]:
        """Return the iterations at which there is a checkpoint."""
        return numbered(self.path / "checkpoints")

    def committed(self) -> int:
        """Return how many iterations would survive a crash."""
        return max(self.checkpoints(), default=0)

    def trace(self, iteration: int, start: int = 0) -> Arrays:
        """Return the rows from `start` up to a checkpoint, as "parameters/x" and "stats/y"."""
        blocks = range(start // BLOCK_ROWS, iteration // BLOCK_ROWS)
        parts = [read_arrays(self.block_file(block)) for block in blocks]
        parts.append(read_arrays(self.checkpoint_file(iteration), "trace/"))
        return _joined(parts, start, iteration)

    def rows(
        self, start: int = 0, stop: int | None = None, keys: Collection[str] | None = None
    ) -> Arrays:
        """Return committed rows of a live chain, at a cost set only by how many are asked for."""
        while newest := self.committed():
            try:
                return self._rows(newest, start, stop, keys)
            except DamagedError:
                if self.committed() == newest:  # Otherwise the writer has just replaced it.
                    raise
        return {}

    def averages(self, iteration: int) -> Arrays:
        """Return the running averages as they were at a checkpoint."""
        return read_arrays(self.checkpoint_file(iteration), "averages/")

    def activity(self) -> dict[str, Any]:
        """Return what the chain last said of itself, which may be ahead of its commits."""
        return read_optional_json(self.path / "activity.json")

    def failure(self) -> tuple[int, errors.BaofieldError] | None:
        """Return the iteration that the chain cannot get past, and why."""
        failure = read_optional_json(self.path / "failure.json")
        if not failure:
            return None
        error = getattr(errors, failure["type"], errors.BaofieldError)
        return failure["iteration"], error(failure["message"])

    def verify(self, iteration: int, known_intact: set[Path]) -> None:
        """Raise DamagedError unless a checkpoint, and all that it commits, is intact."""
        counts = read_arrays(self.checkpoint_file(iteration), "snapshots/")
        for path in self._committed_files(iteration, counts):
            if path not in known_intact:
                read_sealed(path)
                known_intact.add(path)

    def _committed_files(self, iteration: int, snapshot_counts: Arrays) -> Iterator[Path]:
        yield from map(self.block_file, range(iteration // BLOCK_ROWS))
        for name, (count, ndim) in snapshot_counts.items():
            yield from (self.snapshot_file(name, number, ndim) for number in range(count))

    def _rows(
        self, newest: int, start: int, stop: int | None, keys: Collection[str] | None
    ) -> Arrays:
        stop = newest if stop is None else min(stop, newest)
        start = min(start, stop)
        parts = [
            peek_arrays(self.block_file(block), "", keys)
            if block < newest // BLOCK_ROWS
            else peek_arrays(self.checkpoint_file(newest), "trace/", keys)
            for block in range(start // BLOCK_ROWS, stop // BLOCK_ROWS + 1)
        ]
        return _joined(parts, start, stop)


class ChainWriter:
    """Extends one chain from its newest checkpoint, shutting out any earlier writer."""

    def __init__(self, folder: ChainFolder) -> None:
        self.folder = folder
        self.fence = Fence(folder.path)
        self.iteration = 0
        self._columns: dict[str, dict[str, list[float]]] = {}  # By a draw's field, then by name.
        self._snapshot_counts: Arrays = {}

    def resume(self) -> Arrays | None:
        """Return the sampler's state at the newest checkpoint, if there is one."""
        self.iteration = self.folder.committed()
        if not self.iteration:
            return None
        groups = _grouped(read_arrays(self.folder.checkpoint_file(self.iteration)))
        self._columns = _grouped({key: rows.tolist() for key, rows in groups["trace"].items()})
        self._snapshot_counts = groups.get("snapshots", {})
        return groups["state"]

    def append(self, draw: Draw) -> None:
        """Add one row to the trace."""
        for group, values in zip(draw._fields, draw, strict=True):
            if not self.iteration:
                self._columns[group] = {name: [] for name in values}
            columns = self._columns.get(group, {})
            if values.keys() != columns.keys():
                raise ValueError(f"The keys of a draw changed: {values.keys() ^ columns.keys()}")
            for name, value in values.items():
                columns[name].append(float(value))
        self.iteration += 1
        if self.iteration % BLOCK_ROWS == 0:
            block = self.folder.block_file(self.iteration // BLOCK_ROWS - 1)
            self.fence.write(block, encode_arrays(self._trace()))
            for rows in _prefixed(**self._columns).values():
                rows.clear()

    def add_snapshot(self, number: int, arrays: Mapping[str, np.ndarray]) -> None:
        """Store the large arrays of one draw, in single precision."""
        for name, array in arrays.items():
            chunk = seal(np.ascontiguousarray(array, "<f4").tobytes())
            self.fence.write(self.folder.snapshot_file(name, number, array.ndim), chunk)
            self._snapshot_counts[name] = np.array([number + 1, array.ndim])

    def commit(self, state: Mapping[str, np.ndarray], averages: Mapping[str, np.ndarray]) -> None:
        """Make everything appended so far permanent."""
        arrays = _prefixed(
            state=state, averages=averages, trace=self._trace(), snapshots=self._snapshot_counts
        )
        self.fence.write(self.folder.checkpoint_file(self.iteration), encode_arrays(arrays))

    def keep_only(self, iterations: list[int]) -> None:
        """Delete all other checkpoints, newest first so that no gap is ever left."""
        for iteration in reversed(self.folder.checkpoints()):
            if iteration not in iterations:
                self.fence.discard(self.folder.checkpoint_file(iteration))

    def report_activity(self, activity: Mapping[str, float]) -> None:
        """Tell progress displays what the chain is doing."""
        self.fence.write(self.folder.path / "activity.json", encode_json(activity), durable=False)

    def report_failure(self, error: errors.BaofieldError) -> None:
        """Record that the next iteration fails, as it would on every rerun."""
        failure = {
            "iteration": self.iteration + 1,
            "type": type(error).__name__,
            "message": str(error),
        }
        self.fence.write(self.folder.path / "failure.json", encode_json(failure))

    def repair(self, required: list[int]) -> DamagedError | None:
        """Go back to before any damage, so that the chain computes the lost part again.

        `required` lists the checkpoints that must exist unless the chain has yet to reach them.
        Returns the damage that was found, and raises it if no checkpoint precedes it.
        """
        present = self.folder.checkpoints()
        expected = sorted({*present, *(i for i in required if i < max(present, default=0))})
        intact: list[int] = []
        known_intact: set[Path] = set()
        damage = None
        for iteration in expected:
            try:
                self.folder.verify(iteration, known_intact)
                intact.append(iteration)
            except DamagedError as error:
                damage = error
                if iteration in required:
                    break
        if damage and not intact:
            raise DamagedError(
                damage.path,
                f"Restore it, or delete {self.folder.path} to compute that chain from its start.",
            )
        self.keep_only(intact)
        return damage

    def _trace(self) -> Arrays:
        return {key: np.array(rows, float) for key, rows in _prefixed(**self._columns).items()}


def _prefixed(**groups: Mapping[str, Any]) -> dict[str, Any]:
    return {
        f"{group}/{key}": value for group, items in groups.items() for key, value in items.items()
    }


def _grouped(items: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Undo `_prefixed`."""
    groups: dict[str, dict[str, Any]] = {}
    for name, value in items.items():
        group, _, key = name.partition("/")
        groups.setdefault(group, {})[key] = value
    return groups


def _joined(parts: list[Arrays], start: int, stop: int) -> Arrays:
    """Return the rows in a range, from the consecutive blocks that begin with its first."""
    skipped = start % BLOCK_ROWS
    wanted = slice(skipped, skipped + stop - start)
    return {key: np.concatenate([part[key] for part in parts])[wanted] for key in parts[0]}
