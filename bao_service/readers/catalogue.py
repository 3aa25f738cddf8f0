"""A catalogue of tracers in a periodic cube."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bao_kernels.errors import InputError
from bao_service.readers.box import find_origin
from bao_service.readers.columns import Table
from bao_service.readers.formats import Source, open_arrays
from bao_service.readers.pieces import read_columns
from bao_service.readers.stored import require_finite


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Tracers in a cube of side `box`, whose low corner is at `origin`: 0 or -box / 2.

    `positions` is (N, 3), in Mpc/h, in the file's order, and neither shifted nor wrapped.
    `weights` is (N,) with mean 1, or None for equal weights.
    """

    positions: np.ndarray
    weights: np.ndarray | None
    box: float
    origin: float

    @property
    def shot_noise(self) -> float:
        """V Σw² / (Σw)², in (Mpc/h)³."""
        if self.weights is None:
            return self.box**3 / len(self.positions)
        return float(self.box**3 * np.sum((self.weights / self.weights.sum()) ** 2))


def read_catalogue(
    source: Source,
    box: float,
    *,
    dataset: str | None = None,
    columns: Sequence[str | int] | None = None,
    scale: float = 1.0,
    weights: str | int | None = None,
    mass: str | int | None = None,
    min_mass: float | None = None,
    top: int | None = None,
) -> Catalogue:
    """Read and check a catalogue. The result shares no memory with `source`.

    Parameters
    ----------
    source : path or array
        npy, npz, HDF5, FITS, Zarr or text; or an (N, m), (m, N) or structured array.
    box : float
        The cube's side in Mpc/h.
    dataset : str, optional
        The array, group or FITS extension to look in.
    columns, weights, mass : names, or numbers from 0, optional
        The columns of x, y and z, of the weights, and of the mass to select by.
    scale : float
        Multiplies the positions to give Mpc/h.
    min_mass, top : optional
        Keep objects with mass ≥ `min_mass`, then the `top` most massive; earlier rows win ties.
    """
    _check_settings(box, scale, mass, min_mass, top)
    keys = {name: key for name, key in (("weights", weights), ("mass", mass)) if key is not None}
    with open_arrays(source) as arrays:
        table = Table(arrays, dataset)
        xyz = table.positions(columns)
        extra = [table.scalar(key, setting, beside=xyz[0]) for setting, key in keys.items()]
        positions, bounds, scalars = read_columns(xyz, extra, scale)
    values = dict(zip(keys, scalars, strict=True))
    origin = find_origin(positions, bounds, box, scale)
    for setting, column in values.items():
        require_finite(column, f"value in [data] {setting}")
    kept = _select(values["mass"], min_mass, top) if "mass" in values else slice(None)
    normalised = _normalise(values["weights"][kept]) if "weights" in values else None
    return Catalogue(positions[kept], normalised, float(box), origin)


def _check_settings(
    box: float, scale: float, mass: str | int | None, min_mass: float | None, top: int | None
) -> None:
    if np.ndim(box) != 0:
        raise InputError(f"[data] box must be one number, not {box}: only cubes can be analysed.")
    for setting, value in (("box", box), ("scale", scale), ("top", top)):
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"[data] {setting} must be positive, not {value}.")
    selects = min_mass is not None or top is not None
    if selects and mass is None:
        raise InputError("[data] min_mass and top need [data] mass, the column to select by.")
    if mass is not None and not selects:
        raise InputError(
            "[data] mass selects nothing without [data] min_mass or top."
            " To weight by mass, set [data] weights."
        )


def _select(mass: np.ndarray, min_mass: float | None, top: int | None) -> np.ndarray:
    kept = np.arange(len(mass)) if min_mass is None else np.flatnonzero(mass >= min_mass)
    if len(kept) == 0:
        raise InputError(
            f"[data] min_mass = {min_mass:g} keeps nothing:"
            f" the masses run from {mass.min():.4g} to {mass.max():.4g}."
        )
    if top is None:
        return kept
    if top > len(kept):
        raise InputError(
            f"[data] top = {top} asks for more than the {len(kept)} objects there are."
        )
    return np.sort(kept[np.argsort(-mass[kept], kind="stable")[:top]])


def _normalise(weights: np.ndarray) -> np.ndarray:
    """Rescale to mean 1, so that masses in any unit survive squaring in single precision."""
    if weights.min() < 0:
        raise InputError(
            f"[data] weights must not be negative, but {np.count_nonzero(weights < 0)} are;"
            f" the lowest is {weights.min():.4g}."
        )
    if weights.max() == 0:
        raise InputError("[data] weights are all zero.")
    relative = weights / weights.max()
    return relative / relative.mean()
