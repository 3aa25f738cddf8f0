"""Turn a catalogue or a grid into the overdensity modes that the likelihood compares with."""

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.mesh.deposit import Deposit, window_transform
from bao_kernels.mesh.modes import Modes
from bao_kernels.mesh.windows import Window
from bao_kernels.native.workspace import Workspace

_PIECE = 4_000_000  # Tracers converted at a time, which bounds the extra memory.


def grid_modes(delta: np.ndarray, modes: Modes, window: str | None = None) -> np.ndarray:
    """Return the packed modes of an overdensity grid, dividing by the window it was made with."""
    packed = modes.from_grid(delta)
    if window is None:
        return packed
    return packed / window_transform(Window.spline(window), modes, len(delta))


def catalogue_modes(
    positions: np.ndarray, modes: Modes, weights: np.ndarray | None = None, *,
    tolerance: float = 1e-6, threads: int = 1,
) -> np.ndarray:  # fmt: skip
    """Return the packed overdensity modes of tracers at `positions` (N, 3), in Mpc/h, by NUFFT."""
    positions = np.asarray(positions)
    if positions.ndim != 2 or positions.shape[1] != 3 or len(positions) == 0:
        raise InputError(f"Positions must have the shape (N, 3), not {positions.shape}.")
    weights = np.broadcast_to(1.0 if weights is None else weights, len(positions))
    bad = np.flatnonzero(~(np.isfinite(positions).all(axis=1) & np.isfinite(weights)))
    if bad.size:
        raise InputError(f"{bad.size} tracers have NaN or infinite values, first in row {bad[0]}.")
    total = weights.sum(dtype=float)
    if total <= 0:
        raise InputError(f"The weights must have a positive sum, not {total:g}.")
    deposit = Deposit.nufft(modes, tolerance, Workspace("double", threads), weighted=1, unit=False)
    packed = np.zeros(len(modes), complex)
    for start in range(0, len(positions), _PIECE):
        piece = slice(start, start + _PIECE)
        in_box_units = np.divide(positions[piece].T, modes.box, dtype=float, order="C")
        mean, _ = deposit(in_box_units, weights[None, piece])
        packed += mean[0] * (in_box_units.shape[1] / total)
    return packed
