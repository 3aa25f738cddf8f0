"""Standard reconstruction (Eisenstein et al. 2007; Babić et al., section 6.1)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.measure.overdensity import Overdensity, modes_below, positions_in_box, usable_mesh
from bao_kernels.measure.redshift_space import RedshiftSpace, squares_along
from bao_kernels.mesh import Window
from bao_kernels.mesh.data import (
    assign,
    axis_numbers,
    axis_window,
    checked_positions,
    filtered,
    float_type,
    pieces,
    unit_mean,
)
from bao_kernels.mesh.modes import axis_of
from bao_kernels.native.fft import Field, Transform, fast_size
from bao_kernels.native.particles import ParticleGrid
from bao_kernels.native.runs import inverse_laplacian, products_by_square
from bao_kernels.native.tiles import Tiled, subtract_and_wrap
from bao_kernels.native.workspace import Workspace

_SMOOTHED_AWAY = 5.5  # At this k R the filter is 3e-7, so higher modes are not computed.
_PIECE = 2**21


@dataclass(frozen=True)
class Recipe:
    """How to reconstruct.

    Attributes
    ----------
    smoothing : float
        R of the filter exp(-k^2 R^2 / 2), in Mpc/h.
    mesh : int, optional
        Nodes per side of the mesh and of the shifted lattice. By default cells are R / 2 or less.
    window : {"ngp", "cic", "tsc", "pcs"}
        The assignment from which the shifts are found.
    deconvolve : bool
        Whether to divide by that window, and to measure the fields before and after with
        interlaced PCS. Otherwise the plain window serves throughout.
    """

    smoothing: float = 15.0
    mesh: int | None = None
    window: str = "tsc"
    deconvolve: bool = True

    def __post_init__(self) -> None:
        if not 0 < self.smoothing < np.inf:
            raise InputError(f"The smoothing must be a positive length, not {self.smoothing}.")

    @classmethod
    def paper(cls, cutoff: float, mesh: int) -> Self:
        """Return the paper's settings. Its `mesh` is that of the mock, 192."""
        return cls(1 / cutoff, mesh, "ngp", deconvolve=False)

    def mesh_for(self, box: float) -> int:
        """Return the nodes per side in a box of this side."""
        return fast_size(2 * box / self.smoothing) if self.mesh is None else usable_mesh(self.mesh)


class Reconstruction:
    """The displacement estimated from tracers, and what follows from undoing it.

    psi_k = +i k S(k) delta_k / (b k^2), and each point moves from x to x - psi(x). The paper's
    eq. 6.1 has the other sign, which belongs to the opposite Fourier convention.

    In redshift space b + f mu^2 takes the place of b, and the tracers move 1 + f times as far along
    the line of sight. So does the lattice with RecSym, but not with RecIso (Chen et al. 2019).

    `rms_shift` is that of one component of psi over the box, in Mpc/h.
    """

    def __init__(
        self, positions: np.ndarray, box: float, bias: float, recipe: Recipe,
        weights: np.ndarray | None, origin: float, threads: int,
        redshift_space: RedshiftSpace | None = None,
    ) -> None:  # fmt: skip
        if not 0 < bias < np.inf:
            raise InputError(f"The bias must be positive, not {bias}.")
        self._tracers = positions_in_box(positions, box)
        self._weights = unit_mean(weights, len(self._tracers))
        self.box, self.origin, self.recipe = float(box), float(origin), recipe
        self.mesh, self._workspace = recipe.mesh_for(box), Workspace("single", threads)
        self.redshift_space = redshift_space
        self._symmetric = redshift_space is None or redshift_space.convention == "recsym"
        self._potential, self.rms_shift = self._solve(bias)

    @cached_property
    def positions(self) -> np.ndarray:
        """The shifted tracers, in their input order, wrapped into [origin, origin + box)."""
        return self._shifts(self._tracers, stretch=True, apply=True)

    @property
    def shifts(self) -> np.ndarray:
        """What is taken from each tracer's position, (N, 3), in Mpc/h. In real space it is psi."""
        return self._shifts(self._tracers, stretch=True)

    def shift(self, points: np.ndarray) -> np.ndarray:
        """Move other points (N, 3), such as randoms, as the lattice is moved."""
        return self._shifted(checked_positions(points)[0])

    def shifted_lattice(self) -> np.ndarray:
        """Return the mesh's nodes, origin + (i, j, k) L / n in C order, after the shift."""
        nodes = (self.origin + np.arange(self.mesh) * (self.box / self.mesh)).astype(np.float32)
        lattice = np.stack(np.meshgrid(nodes, nodes, nodes, indexing="ij", copy=False), axis=-1)
        return self._shifted(lattice.reshape(-1, 3))

    def before(self, k_max: float | None = None) -> Overdensity:
        """Return the overdensity of the tracers as they came."""
        return self._overdensity(self._tracers, self._weights, k_max)

    def after(self, k_max: float | None = None) -> Overdensity:
        """Return delta_d - delta_s. A lattice has no shot noise, so only the tracers' remains."""
        displaced = self._overdensity(self.positions, self._weights, k_max)
        shifted = self._overdensity(self.shifted_lattice(), None, k_max)
        return replace(displaced, packed=displaced.packed - shifted.packed)

    def _overdensity(
        self, points: np.ndarray, weights: np.ndarray | None, k_max: float | None
    ) -> Overdensity:
        exact = self.recipe.deconvolve
        return Overdensity.from_catalogue(
            points, self.box, self.mesh, weights, window="pcs" if exact else self.recipe.window,
            interlace=exact, deconvolve=exact, k_max=k_max, threads=self._workspace.threads,
        )  # fmt: skip

    def _solve(self, bias: float) -> tuple[ParticleGrid, float]:
        """Return the cubic spline whose slope is psi, which takes one transform, and psi's rms."""
        box, mesh, recipe, workspace = self.box, self.mesh, self.recipe, self._workspace
        k_max = max(_SMOOTHED_AWAY / recipe.smoothing, 3 * np.pi / box)
        modes = modes_below(box, mesh, min(k_max, np.pi * mesh / box))
        delta = assign(
            self._tracers, self._weights, modes, mesh, Window.spline(recipe.window), workspace,
            deconvolve=recipe.deconvolve,
        )  # fmt: skip
        if space := self.redshift_space:
            mu2 = squares_along(modes, space.line_of_sight) / modes.squared_wavenumbers()
            delta /= 1 + space.growth_rate / bias * mu2
        spline = Window.spline("pcs")
        gaussian = np.exp(-0.5 * (modes.fundamental * recipe.smoothing * axis_numbers(modes)) ** 2)
        potential = filtered(delta, modes, gaussian / axis_window(spline, modes, mesh))
        inverse_laplacian(potential, modes.runs)
        grid = ParticleGrid(mesh, spline.coefficients, 0, True, workspace)
        # Slopes are taken in units of the box, hence one factor of it.
        scale = -1 / (bias * modes.fundamental**2 * box)
        Transform(modes.runs, mesh, [Field()], workspace).to_real(potential, grid.filler(), scale)
        squares = np.arange(1, modes.limit + 1) * modes.fundamental**2
        power = 2 * products_by_square(delta, delta, modes.runs, modes.limit)[1:]
        variance = power @ (np.exp(-squares * recipe.smoothing**2) / squares) / (3 * bias**2)
        return grid, float(np.sqrt(variance))

    def _shifts(self, points: np.ndarray, *, stretch: bool, apply: bool = False) -> np.ndarray:
        out: np.ndarray = np.empty(points.shape, float_type(points))
        capacity, real = min(len(points), _PIECE), self._workspace.real
        tiled = Tiled(capacity, self.box, self.mesh, self._workspace)
        buffer = np.empty(3 * capacity, real)
        for rows, piece in pieces(points, _PIECE):
            slopes, nothing = buffer[: piece.size].reshape(3, -1), np.empty((0, len(piece)), real)
            self._potential.gather(tiled.sort(piece), nothing, nothing, slopes)
            if stretch and (space := self.redshift_space):
                slopes[axis_of(space.line_of_sight)] *= 1 + space.growth_rate
            tiled.restore(slopes, out[rows])
            if apply:
                subtract_and_wrap(piece.ravel(), out[rows].ravel(), self.origin, self.box)
        return out

    def _shifted(self, points: np.ndarray) -> np.ndarray:
        return self._shifts(points, stretch=self._symmetric, apply=True)


def reconstruct(
    positions: np.ndarray, box: float, bias: float, recipe: Recipe | None = None,
    weights: np.ndarray | None = None, *, origin: float = 0.0, threads: int = 1,
    redshift_space: RedshiftSpace | None = None,
) -> Reconstruction:  # fmt: skip
    """Estimate the displacement of tracers at `positions` (N, 3), in Mpc/h, of linear `bias`.

    `origin` is the box's low corner. The result refers to `positions`, and never changes them.
    """
    recipe = recipe or Recipe()
    return Reconstruction(positions, box, bias, recipe, weights, origin, threads, redshift_space)
