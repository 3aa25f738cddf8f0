"""Time `read_catalogue`, with all its checks, against each format's own library.

    python benchmarks/readers.py [FORMAT ...]

The library's time is that of the shortest call that brings the file's values into memory. For
tables and FITS it is also given up to a native (N, 3) array, which is what the reader returns.
Each time is the best of several, taken in turns. The table is the one in docs/inputs.md.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import zarr
from astropy.table import Table

from bao_service.readers import read_catalogue

BOX, ROWS = 1000.0, 10**7


def columns(points: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip("xyz", points.T, strict=True))


def save_numpy(save: Callable[..., None], path: Path, points: np.ndarray) -> None:
    with path.open("wb") as file:
        save(file, points)


def save_hdf5(path: Path, datasets: dict[str, np.ndarray]) -> None:
    with h5py.File(path, "w") as file:
        file.update(datasets)


def load_hdf5(path: Path) -> Any:
    with h5py.File(path) as file:
        arrays = {name: dataset[...] for name, dataset in file.items()}
    return arrays if len(arrays) > 1 else arrays.popitem()[1]


def save_text(path: Path, points: np.ndarray, separator: str) -> None:
    """Repeat a million rows, since formatting is slower than anything that is timed."""
    lines = pd.DataFrame(points[: 10**6]).to_csv(
        sep=separator, float_format="%.4f", header=False, index=False
    )
    path.write_text(separator.join("xyz") + "\n" + lines * (ROWS // 10**6))


TITLES = {
    "hdf5": "HDF5, N × 3",
    "hdf5-3xN": "HDF5, 3 × N",
    "hdf5-columns": "HDF5, separate columns",
    "hdf5-table": "HDF5, compound table",
    "fits": "FITS",
    "zarr": "Zarr",
    "csv": "CSV",
    "text": "Text with spaces",
}
FORMATS: dict[str, tuple[Callable[[Path, np.ndarray], Any], Callable[[Path], Any]]] = {
    "npy": (partial(save_numpy, np.save), np.load),
    "npz": (partial(save_numpy, np.savez), lambda f: np.load(f)["arr_0"]),
    "hdf5": (lambda f, p: save_hdf5(f, {"pos": p}), load_hdf5),
    "hdf5-3xN": (lambda f, p: save_hdf5(f, {"pos": p.T}), load_hdf5),
    "hdf5-columns": (lambda f, p: save_hdf5(f, columns(p)), load_hdf5),
    "hdf5-table": (lambda f, p: save_hdf5(f, {"t": Table(columns(p)).as_array()}), load_hdf5),
    "fits": (
        lambda f, p: Table(columns(p)).write(f, format="fits"),
        lambda f: Table.read(f, format="fits", memmap=False, mask_invalid=False),
    ),
    "zarr": (lambda f, p: zarr.save_array(f, p), lambda f: zarr.open_array(f, mode="r")[...]),
    "csv": (partial(save_text, separator=","), pd.read_csv),
    "text": (partial(save_text, separator=" "), partial(pd.read_csv, sep=r"\s+")),
}


def as_positions(values: Any) -> np.ndarray:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return np.ascontiguousarray(values if values.shape[1] == 3 else values.T)
    return np.column_stack([values[axis] for axis in "xyz"])


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main(names: list[str]) -> None:
    points = np.random.default_rng(0).random((ROWS, 3)) * BOX
    print(
        "| Format | Seconds | Over the library's plain read "
        "| Over the library's time to an N × 3 array |\n|---|---|---|---|"
    )
    for name in names:
        save, load = FORMATS[name]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "catalogue"
            save(path, points)
            calls = (
                partial(read_catalogue, path, BOX),
                partial(load, path),
                lambda load=load, path=path: as_positions(load(path)),
            )
            os.sync()  # Else writing the file out would compete with reading it.
            repeats = 5 if name in ("csv", "text") else 9
            times = [[seconds(call) for call in calls] for _ in range(repeats)]
        ours, raw, whole = np.min(times, axis=0)
        print(f"| {TITLES.get(name, name)} | {ours:.3f} | {ours / raw:.2f} | {ours / whole:.2f} |")


if __name__ == "__main__":
    main(sys.argv[1:] or list(FORMATS))
