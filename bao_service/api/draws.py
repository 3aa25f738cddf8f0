"""Read a job's draws from its checkpoints, while it runs or afterwards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from fastapi import HTTPException

from bao_kernels.errors import InputError
from bao_service.api.outputs import walk_outputs
from bao_service.specs.base import nearest
from bao_service.store.chain import ChainFolder
from bao_service.store.fence import numbered
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays, read_record

_SCALES = "beta", "beta_parallel"


@dataclass(frozen=True)
class Span:
    """(chain, draw) arrays from one index on. Warm-up has negative indices."""

    since: int
    next: int
    available: int
    warmup: int
    trace: Arrays

    def group(self, prefix: str) -> Arrays:
        """Return the "parameters" or the "stats"."""
        return {
            key.partition("/")[2]: values
            for key, values in self.trace.items()
            if key.startswith(f"{prefix}/")
        }


@dataclass(frozen=True)
class ChainSet:
    """The chains of a job, or of one of its sub-jobs."""

    folder: JobFolder

    def committed(self) -> int:
        """Return the iterations of all chains together."""
        return sum(chain.committed() for chain in self._chains())

    def main_parameter(self) -> str:
        """Return the first BAO scale, or else the first parameter, once there is a draw."""
        names = list(self.read(0, 1, ()).group("parameters"))
        return next(name for name in [*_SCALES, *names] if name in names) if names else _SCALES[0]

    def read(self, since: int, limit: int | None, names: Sequence[str]) -> Span:
        """Return some columns, or all, from an index on. Only their size sets the cost."""
        rounds, chains = read_record(self.folder.rounds_file), self._chains()
        for chain in chains:
            if (failure := chain.failure()) and failure[0] <= rounds["pending"]:
                raise HTTPException(409, f"The draws are withdrawn. {failure[1]}")
        # Chains run ahead of the pending round, but the job may stop there.
        reached = min((chain.committed() for chain in chains), default=0)
        warmup, available = rounds["warmup"], min(rounds["pending"], reached)
        start = max(warmup + since, 0)
        end = max(start, min(available, start + limit) if limit else available)
        trace = {}
        if start < end:
            keys = _keys(names, chains[0].rows(start, start + 1)) if names else None
            rows = [chain.rows(start, end, keys) for chain in chains]
            trace = {key: np.stack([row[key] for row in rows]) for key in rows[0]}
        return Span(start - warmup, end - warmup, available - warmup, warmup, trace)

    def _chains(self) -> list[ChainFolder]:
        return [ChainFolder(self.folder, index) for index in numbered(self.folder.chains_path)]


def chain_sets(output: Path) -> dict[str, ChainSet]:
    """Return the chains of a job under "", and those of its sub-jobs under their folders' names."""
    folders = {name: JobFolder(path) for name, path in walk_outputs(output) if path.is_dir()}
    return {
        name: ChainSet(folder) for name, folder in folders.items() if folder.rounds_file.exists()
    }


def _keys(names: Sequence[str], stored: Iterable[str]) -> list[str]:
    """Return the keys of the trace, such as "stats/lp", that names stand for."""
    known = {key.partition("/")[2]: key for key in sorted(stored, reverse=True)}
    for name in names:
        if name not in known:
            raise InputError(f"The chains have no '{name}'; {nearest(name, sorted(known))}")
    return [known[name] for name in names]
