"""The Fourier modes of a catalogue or a grid, with what is known of their shot noise."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.mesh import Modes, Window, grid_modes
from bao_kernels.mesh.data import assign, axis_numbers, checked_positions, filtered, unit_mean
from bao_kernels.native.fft import SMALLEST_GRID
from bao_kernels.native.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Overdensity:
    """Packed modes of delta(x) = sum delta_k exp(+i k.x), with x in the data's own coordinates.

    `shot_noise` is V/N in (Mpc/h)^3. Where assignment has coloured it, `noise_shape` is its
    factor for each axis, at n = 0, 1, ...
    """

    modes: Modes
    packed: np.ndarray
    shot_noise: float = 0.0
    noise_shape: np.ndarray | None = None

    @classmethod
    def from_catalogue(
        cls, positions: np.ndarray, box: float, mesh: int, weights: np.ndarray | None = None, *,
        window: str = "pcs", interlace: bool = True, deconvolve: bool = True,
        k_max: float | None = None, threads: int = 1,
    ) -> Self:  # fmt: skip
        """Assign tracers at `positions` (N, 3), in Mpc/h, to a periodic mesh.

        `mesh` is rounded up by `usable_mesh`. Modes are kept below `k_max`, or else Nyquist.
        """
        size = usable_mesh(mesh)
        modes, spline = modes_below(box, size, k_max), Window.spline(window)
        positions = positions_in_box(positions, box)
        weights = unit_mean(weights, len(positions))
        packed = assign(
            positions, weights, modes, size, spline, Workspace("single", threads),
            interlace=interlace, deconvolve=deconvolve,
        )  # fmt: skip
        mean_square = 1.0 if weights is None else float(weights @ weights) / len(weights)
        frequency = np.arange(modes.reach + 1) / size
        shape = spline.transform(frequency) ** 2 if interlace else _aliased(spline, frequency)
        if deconvolve:
            shape /= spline.transform(frequency) ** 2
        return cls(modes, packed, mean_square * box**3 / len(positions), shape)

    @classmethod
    def from_grid(
        cls, delta: np.ndarray, box: float, *, window: str | None = None, shot_noise: float = 0.0,
        k_max: float | None = None, origin: float = 0.0,
    ) -> Self:  # fmt: skip
        """Transform an n^3 overdensity with nodes at `origin` + i L / n, and divide by `window`."""
        modes = modes_below(box, len(delta), k_max)
        packed = grid_modes(delta, modes, window)
        if origin:
            phase = np.exp(-1j * modes.fundamental * origin * axis_numbers(modes))
            packed = filtered(packed, modes, phase)
        if window is None:
            return cls(modes, packed, shot_noise)
        spline, frequency = Window.spline(window), np.arange(modes.reach + 1) / len(delta)
        shape = _aliased(spline, frequency) / spline.transform(frequency) ** 2
        return cls(modes, packed, shot_noise, shape)

    def within(self, modes: Modes) -> Self:
        """Return the field without its modes outside a sphere."""
        if modes.limit >= self.modes.limit:
            return self
        return replace(self, modes=modes, packed=self.packed[modes.index_in(self.modes)])


def usable_mesh(mesh: int) -> int:
    """Round the nodes per side up to a number that the transforms take: even, and at least 16."""
    if mesh < 1:
        raise InputError(f"The mesh must be a positive number of nodes, not {mesh}.")
    return max(mesh + mesh % 2, SMALLEST_GRID)


def modes_below(box: float, size: int, k_max: float | None) -> Modes:
    """Return the modes below `k_max`, which defaults to the Nyquist frequency of the mesh."""
    require_cube(box)
    nyquist = np.pi * size / box
    if k_max is not None and k_max > nyquist * (1 + 1e-13):
        raise InputError(
            f"k_max = {k_max:g} h/Mpc is above the Nyquist frequency of a {size}³ mesh in this "
            f"box, {nyquist:.4g}. Lower it, or use a mesh of at least {ceil(k_max * box / np.pi)}³."
        )
    return Modes.sphere(box, nyquist if k_max is None else k_max)


def require_cube(box: float) -> None:
    """Refuse anything but one positive side."""
    if np.ndim(box) != 0 or not 0 < box < np.inf:
        raise InputError(f"The box must be one positive side, not {box}: only cubes are analysed.")


def positions_in_box(positions: np.ndarray, box: float) -> np.ndarray:
    """Refuse positions in another unit, which wrapping would turn into plausible noise."""
    require_cube(box)
    positions, span = checked_positions(positions)
    if span > 1.25 * box or (span < 0.8 * box and len(positions) >= 1000):
        raise InputError(
            f"The coordinates span {span:.5g}, and the box's side is {box:g}. "
            "Give both in Mpc/h, for a filled periodic cube."
        )
    return positions


def _aliased(spline: Window, frequency: np.ndarray) -> np.ndarray:
    """Return the sum of the squared window over all aliases (Jing 2005, eq. 20)."""
    s = np.sin(np.pi * frequency) ** 2
    series = [1], [1, -2 / 3], [1, -1, 2 / 15], [1, -4 / 3, 2 / 5, -4 / 315]
    return np.polynomial.polynomial.polyval(s, series[spline.width - 1])
