"""Fourier modes of weighted particles: spread, transform, and divide by the window."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.mesh.modes import Modes
from bao_kernels.mesh.windows import Window
from bao_kernels.native.fft import Field, Transform, fast_size
from bao_kernels.native.particles import ParticleGrid
from bao_kernels.native.workspace import Workspace

DepositPullback = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
_LATTICE_SHIFT = 0.25  # Cells.


def window_transform(window: Window, modes: Modes, size: int) -> np.ndarray:
    """Return the factor by which assignment to a grid of `size` multiplies each mode."""
    along_axis = window.transform(np.arange(modes.reach + 1) / size)
    return along_axis[np.abs(modes.wavenumbers())].prod(axis=0)


def nufft_size(modes: Modes) -> int:
    """Return the assignment grid for particles that lie on no lattice."""
    return fast_size(3 * (modes.reach + 1))


def nufft_window(tolerance: float, modes: Modes, size: int, workspace: Workspace) -> Window:
    """Return the window that meets a tolerance, unless rounding would spoil it."""
    # Positions are rounded relative to the box, so phase errors grow with the wavenumber.
    rounding = 4 * np.finfo(workspace.real).eps * max(modes.reach, 4)
    if not rounding <= tolerance < 1:
        raise InputError(
            f"The tolerance must be between {rounding:.1e} and 1, not {tolerance:g}."
            + ' Smaller ones need precision = "double".' * (workspace.real == np.float32)
        )
    return Window.for_tolerance(tolerance, modes.reach / size)


class Deposit:
    """A plan for D_k = mean over particles of w exp(-i k.x), for several weights at once.

    Parameters
    ----------
    size : int
        Nodes per side of the assignment grid; even.
    weighted : int
        How many weights each particle carries.
    unit : bool
        Whether the modes of unit weights are returned too, before the others.
    lattice : bool
        Whether the particles started on the nodes. The grid is then moved from under them: a
        window's slope jumps at the nodes, which would spoil small displacements by up to 2%.
    """

    def __init__(
        self, modes: Modes, size: int, window: Window, workspace: Workspace, *,
        weighted: int = 0, unit: bool = True, lattice: bool = False,
    ) -> None:  # fmt: skip
        self.modes, self.size, self.window, self._workspace = modes, size, window, workspace
        self._weighted, self._shift = weighted, _LATTICE_SHIFT * lattice
        self._grid = ParticleGrid(size, window.coefficients, weighted, unit, workspace)
        fields = [Field(source) for source in range(self._grid.fields)]
        self._transform = Transform(
            modes.runs, size, fields, workspace, lambda: 1 / window_transform(window, modes, size)
        )

    @classmethod
    def nufft(
        cls, modes: Modes, tolerance: float, workspace: Workspace, *,
        weighted: int = 0, unit: bool = True,
    ) -> Self:  # fmt: skip
        """Plan a deposit whose relative rms error is below `tolerance`."""
        size = nufft_size(modes)
        window = nufft_window(tolerance, modes, size, workspace)
        return cls(modes, size, window, workspace, weighted=weighted, unit=unit)

    def __call__(
        self, positions: np.ndarray, weights: np.ndarray | None = None, *, overwrite: bool = False
    ) -> tuple[np.ndarray, DepositPullback]:
        """Deposit `weights` (weighted, N) at `positions` (3, N), in units of the box.

        Returns the packed modes (fields, modes), and a pullback to the cotangents of positions
        and weights. With `overwrite` those take the place of the inputs, so it can run only once.
        """
        real, count = self._workspace.real, positions.shape[-1]
        positions = np.ascontiguousarray(positions, real)
        carried = np.ascontiguousarray(np.empty((0, count)) if weights is None else weights, real)
        if positions.shape != (3, count) or carried.shape != (self._weighted, count):
            raise InputError(
                f"Positions must have shape (3, N) and weights ({self._weighted}, N), "
                f"not {positions.shape} and {carried.shape}."
            )
        scale = 0.5 / count
        self._grid.spread(positions, carried, self._shift)
        modes = self._transform.to_modes(self._grid.drainer(), scale)
        if self._shift:
            modes *= self._phases[0]

        def pullback(modes_cot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            positions_cot, weights_cot = (
                given if overwrite else np.empty_like(given) for given in (positions, carried)
            )
            if self._shift:
                modes_cot = modes_cot * self._phases[1]
            self._transform.to_real(modes_cot, self._grid.filler(), scale)
            self._grid.gather(positions, carried, weights_cot, positions_cot, self._shift)
            return positions_cot, weights_cot

        return modes, pullback

    @cached_property
    def _phases(self) -> np.ndarray:
        """The factors that undo the shift, and their conjugates."""
        turns = self._shift / self.size * self.modes.wavenumbers().sum(axis=0)
        return np.exp(2j * np.pi * np.array([turns, -turns])).astype(self._workspace.complex)
