"""Turn a catalogue or a grid into packed overdensity modes."""

from collections.abc import Iterator

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.mesh.deposit import nufft_size, nufft_window
from bao_kernels.mesh.modes import Modes
from bao_kernels.mesh.windows import Window
from bao_kernels.native.fft import Field, Transform
from bao_kernels.native.particles import ParticleGrid
from bao_kernels.native.runs import add_filtered
from bao_kernels.native.tiles import Tiled
from bao_kernels.native.workspace import Workspace

_SMALLEST_PIECE, _LARGEST_PIECE = 2**22, 2**31


def grid_modes(delta: np.ndarray, modes: Modes, window: str | None = None) -> np.ndarray:
    """Return the packed modes of an overdensity grid, dividing by the window it was made with."""
    packed = modes.from_grid(delta)
    if window is None:
        return packed
    return filtered(packed, modes, 1 / axis_window(Window.spline(window), modes, len(delta)))


def catalogue_modes(
    positions: np.ndarray, modes: Modes, weights: np.ndarray | None = None, *,
    tolerance: float = 1e-6, threads: int = 1,
) -> np.ndarray:  # fmt: skip
    """Return the packed overdensity modes of tracers at `positions` (N, 3), in Mpc/h, by NUFFT."""
    positions, _ = checked_positions(positions)
    workspace, size = Workspace("double", threads), nufft_size(modes)
    window = nufft_window(tolerance, modes, size, workspace)
    return assign(positions, unit_mean(weights, len(positions)), modes, size, window, workspace)


def assign(
    positions: np.ndarray, weights: np.ndarray | None, modes: Modes, size: int, window: Window,
    workspace: Workspace, *, interlace: bool = False, deconvolve: bool = True,
) -> np.ndarray:  # fmt: skip
    """Return the mean of w exp(-i k.x) over checked tracers, from a grid of `size` cubed.

    Interlacing averages with a grid moved by half a cell on each axis (Sefusatti et al. 2016).
    """
    weighted = int(weights is not None)
    grid = ParticleGrid(size, window.coefficients, weighted, not weighted, workspace)
    transform = Transform(modes.runs, size, [Field()], workspace)
    tiled = Tiled(min(len(positions), piece_length(size)), modes.box, size, workspace)
    divisor = axis_window(window, modes, size) if deconvolve else 1
    shifts = (0.0, 0.5) if interlace else (0.0,)
    scale = 0.5 / (len(positions) * len(shifts))
    total = np.zeros(len(modes), workspace.complex)
    for rows, points in pieces(positions, piece_length(size)):
        ordered = tiled.sort(points)
        carried = np.empty((weighted, len(points)), workspace.real)
        if weights is not None:
            carried[0, tiled.slots] = weights[rows]
        for shift in shifts:
            grid.spread(ordered, carried, shift)
            factor = np.exp(2j * np.pi * shift * axis_numbers(modes) / size) / divisor
            packed = transform.to_modes(grid.drainer(), scale)[0]
            add_filtered(packed, modes.runs, factor.astype(total.dtype), total)
    return total


def piece_length(size: int) -> int:
    """Return how many tracers to sort at a time: the extra memory is then that of a few grids."""
    return int(np.clip(size**3, _SMALLEST_PIECE, _LARGEST_PIECE))


def pieces(positions: np.ndarray, length: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield consecutive rows, and their values in a form that the kernels take."""
    for start in range(0, len(positions), length):
        rows = slice(start, start + length)
        points = np.require(positions[rows], float_type(positions), ["C", "ALIGNED"]).view()
        points.flags.writeable = False  # One compiled variant then serves all arrays.
        yield rows, points


def float_type(values: np.ndarray) -> type:
    """Single precision stays single, and all else becomes double."""
    return np.float32 if values.dtype.kind == "f" and values.itemsize <= 4 else np.float64


def axis_numbers(modes: Modes) -> np.ndarray:
    """Return the integer wavenumbers along one axis, from -reach to reach."""
    return np.arange(-modes.reach, modes.reach + 1)


def axis_window(window: Window, modes: Modes, size: int) -> np.ndarray:
    """Return the window's transform at `axis_numbers`, for a grid of `size`."""
    return window.transform(axis_numbers(modes) / size)


def filtered(packed: np.ndarray, modes: Modes, along_axis: np.ndarray) -> np.ndarray:
    """Multiply by a separable filter, whose factor for each axis is given at `axis_numbers`."""
    out = np.zeros_like(packed)
    add_filtered(packed, modes.runs, along_axis.astype(packed.dtype), out)
    return out


def checked_positions(positions: np.ndarray) -> tuple[np.ndarray, float]:
    """Return finite (N, 3) positions, uncopied, and the range that their coordinates span."""
    positions = np.asarray(positions)
    if positions.ndim != 2 or positions.shape[1] != 3 or len(positions) == 0:
        raise InputError(f"Positions must have the shape (N, 3), not {positions.shape}.")
    span = float(positions.max()) - float(positions.min())
    if not np.isfinite(span):
        _refuse_rows(~np.isfinite(positions).all(axis=1), "coordinates")
    return positions, span


def unit_mean(weights: np.ndarray | None, count: int) -> np.ndarray | None:
    """Return finite weights rescaled to mean 1, which survive squaring in single precision."""
    if weights is None:
        return None
    weights = np.asarray(weights, float)
    if weights.shape != (count,):
        raise InputError(f"{count} tracers need as many weights, not the shape {weights.shape}.")
    _refuse_rows(~np.isfinite(weights), "weights")
    if not (total := weights.sum()) > 0:
        raise InputError(f"The weights must have a positive sum, not {total:g}.")
    return weights / (total / count)


def _refuse_rows(bad: np.ndarray, what: str) -> None:
    if bad.any():
        raise InputError(
            f"{np.count_nonzero(bad)} tracers have NaN or infinite {what}, "
            f"first in row {bad.argmax()}."
        )
