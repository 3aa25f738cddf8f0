"""A density field on a cubic grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bao_kernels.errors import InputError
from bao_service.readers.formats import Source, open_arrays
from bao_service.readers.stored import Stored, contents, float_type, in_dataset, is_real

Quantity = Literal["delta", "1+delta", "counts"]


@dataclass(frozen=True, eq=False)
class GridData:
    """The overdensity on n³ nodes, and the mean count in a cell if the grid held counts."""

    delta: np.ndarray
    mean_count: float | None


def read_grid(
    source: Source, *, dataset: str | None = None, quantity: Quantity | None = None
) -> GridData:
    """Read and check a grid from npy, npz, HDF5, Zarr or an array, which is left unchanged.

    Without `quantity`, the values must leave no doubt about what they are.
    """
    with open_arrays(source) as arrays:
        stored = _only_cube(in_dataset(arrays, dataset)).read([])
        values: np.ndarray = np.array(stored, float_type(stored.dtype), order="C")
    bad = ~np.isfinite(values)
    if bad.any():
        first = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
        raise InputError(
            f"{np.count_nonzero(bad)} of the cells are NaN or infinite; the first is {first}."
        )
    mean, lowest = float(values.mean(dtype=float)), float(values.min())
    if lowest == values.max():
        raise InputError(f"Every cell of the grid is {lowest:g}, so there is nothing to measure.")
    found = f"The grid has mean {mean:.4g} and minimum {lowest:.4g}"
    quantity = quantity or _evident_quantity(values, mean, lowest)
    plausible = {"delta": abs(mean) < 0.1, "1+delta": abs(mean - 1) < 0.1, "counts": lowest >= 0}
    if quantity is None or not plausible.get(quantity):
        doubt = f"is not {quantity!r}" if quantity else "does not show what it holds"
        raise InputError(
            f"{found}, so it {doubt}. Set [data] quantity to"
            ' "delta" (mean 0), "1+delta" (mean 1) or "counts" (objects in each cell).'
        )
    if quantity != "delta":
        values /= mean
        values -= 1
    return GridData(values, mean if quantity == "counts" else None)


def _only_cube(arrays: Sequence[Stored]) -> Stored:
    grids = [array for array in arrays if len(array.shape) == 3]
    if len(grids) != 1:
        advice = "Choose one with [data] dataset." if grids else "For positions use [data] catalog."
        raise InputError(f"The grid must be one n × n × n array. {contents(arrays)} {advice}")
    (grid,) = grids
    if not is_real(grid.dtype):
        raise InputError(f"The grid must hold real numbers in position space, not {grid.dtype}.")
    if len(set(grid.shape)) > 1 or grid.shape[0] < 2:
        raise InputError(f"The grid has shape {grid.shape}, but only n × n × n can be analysed.")
    return grid


def _evident_quantity(values: np.ndarray, mean: float, lowest: float) -> Quantity | None:
    matches: dict[Quantity, bool] = {
        "delta": abs(mean) < -0.02 * lowest and abs(mean) < 0.1,
        "1+delta": abs(mean - 1) < 1e-3,
        "counts": lowest >= 0 and np.array_equal(values, np.rint(values)),
    }
    evident = [quantity for quantity, match in matches.items() if match]
    return evident[0] if len(evident) == 1 else None
