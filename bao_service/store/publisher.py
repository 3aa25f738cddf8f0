"""chains.zarr: the committed draws of all chains, in ArviZ's groups.

Apart from snapshots it is a copy of what the checkpoints hold, so a new run writes again any file
of it that differs. Zarr encodes into memory, and the fence writes the files: chunks first, then
each array's shape, then the root with its consolidated metadata. So a reader never sees a shape
that is ahead of its chunks.
"""

import itertools
import json
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec
from zarr.storage import MemoryStore

from bao_service.store.chain import BLOCK_ROWS, SNAPSHOT_GROUP
from bao_service.store.fence import Fence
from bao_service.store.formats import Arrays, DamagedError, read_sealed

_GROUPS = {"parameters": "posterior", "stats": "sample_stats"}
_AXES = ("x", "y", "z")


@dataclass(frozen=True)
class Contents:
    """What chains.zarr is to hold."""

    trace: Arrays
    """(chain, iteration) arrays named "parameters/x" and "stats/y", warm-up included."""
    warmup: int
    snapshot_shapes: Mapping[str, list[int]]
    snapshot_draws: range
    """The draws whose snapshots the chains have already written."""
    grids: Mapping[str, Arrays]
    """Further groups, of arrays without a chain or a draw axis."""
    attributes: dict[str, Any]
    chunk_draws: int = BLOCK_ROWS


def publish(path: Path, fence: Fence, contents: Contents, already_published: int) -> None:
    """Bring the store up to date, skipping the chunks of iterations that it is known to hold."""
    files: dict[str, Any] = {}
    root = zarr.create_group(MemoryStore(files), attributes=contents.attributes)
    chains, iterations = next(iter(contents.trace.values())).shape
    chunk = contents.chunk_draws
    phases = {"warmup_": range(contents.warmup), "": range(contents.warmup, iterations)}
    for prefix, span in phases.items():
        for kind, name in _GROUPS.items() if span else ():
            group = _add_group(root, prefix + name, chains, range(len(span)), chunk)
            known = max(0, already_published - span.start)
            for key, values in contents.trace.items():
                if key.startswith(f"{kind}/"):
                    rows = values[:, span.start : span.stop]
                    _add_draws(group, key.partition("/")[2], rows, known, chunk)
    if draws := contents.snapshot_draws:
        group = _add_group(root, SNAPSHOT_GROUP, chains, draws, chunk)
        for name, shape in contents.snapshot_shapes.items():
            axes = ("chain", "draw", *_AXES)
            _declare(group, name, (chains, len(draws), *shape), "<f4", axes, (1, 1, *shape))
    for name, arrays in contents.grids.items():
        group = root.create_group(name)
        for key, values in arrays.items():
            _declare(group, key, values.shape, values.dtype, _AXES)[...] = values
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(root.store)

    for key in sorted(files, key=lambda key: (key.endswith("zarr.json"), -key.count("/"))):
        file, content = path / key, files[key].to_bytes()
        if not file.exists() or file.read_bytes() != content:
            fence.write(file, content)


def read_posterior(path: Path) -> Arrays:
    """Return the published (chain, draw) values of every parameter."""
    if not (path / "zarr.json").exists():
        return {}
    if damaged := damaged_files(path, "posterior/"):
        raise DamagedError(damaged[0])
    try:
        group = zarr.open_consolidated(path, mode="r")["posterior"]
        assert isinstance(group, zarr.Group)
        return {name: np.asarray(array[...]) for name, array in group.arrays() if array.ndim == 2}
    except ValueError, KeyError:
        raise DamagedError(path) from None


def damaged_files(path: Path, prefix: str = "") -> list[Path]:
    """Return the published chunks that are altered, or missing, which Zarr would read as NaN."""
    root = path / "zarr.json"
    try:
        nodes = json.loads(root.read_bytes())["consolidated_metadata"]["metadata"]
        chunks = [
            path / name / "c" / key
            for name, node in nodes.items()
            if name.startswith(prefix) and node["node_type"] == "array"
            for key in _chunk_keys(node)
        ]
    except FileNotFoundError:
        return []
    except ValueError, KeyError, TypeError:
        return [root]
    damaged = []
    for chunk in chunks:
        try:
            read_sealed(chunk)
        except DamagedError:
            damaged.append(chunk)
    return damaged


def _chunk_keys(array: Mapping[str, Any]) -> Iterator[str]:
    sides = zip(array["shape"], array["chunk_grid"]["configuration"]["chunk_shape"], strict=True)
    counts = [range(-(-length // chunk)) for length, chunk in sides]
    return ("/".join(map(str, index)) for index in itertools.product(*counts))


def _add_group(root: zarr.Group, name: str, chains: int, draws: range, chunk: int) -> zarr.Group:
    group = root.create_group(name)
    for axis, labels in ("chain", range(chains)), ("draw", draws):
        array = _declare(group, axis, (len(labels),), np.int64, (axis,), chunks=(chunk,))
        array[...] = np.array(labels)
    return group


def _add_draws(group: zarr.Group, name: str, values: np.ndarray, known: int, chunk: int) -> None:
    dtype = bool if name == "diverging" else float  # ArviZ uses it as a mask.
    array = _declare(group, name, values.shape, dtype, ("chain", "draw"), chunks=(1, chunk))
    if known < values.shape[1]:
        start = known - known % chunk
        array[:, start:] = values[:, start:].astype(dtype)


def _declare(
    group: zarr.Group,
    name: str,
    shape: tuple[int, ...],
    dtype: Any,
    axes: tuple[str, ...],
    chunks: tuple[int, ...] | None = None,
) -> zarr.Array:
    return group.create_array(
        name,
        shape=shape,
        dtype=dtype,
        chunks=chunks or shape,
        dimension_names=axes[: len(shape)],
        compressors=Crc32cCodec(),
        # A lost chunk reads as the fill value, which must not pass for a draw.
        fill_value=np.nan if np.dtype(dtype).kind == "f" else 0,
        config={"write_empty_chunks": True},
    )
