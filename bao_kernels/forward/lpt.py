"""Lagrangian perturbation theory: where a lattice of particles ends up."""

from collections.abc import Callable
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.forward.tidal import InvariantModes, TidalInvariants, products_sphere
from bao_kernels.mesh import Modes
from bao_kernels.native import pointwise
from bao_kernels.native.fft import Field, Transform, plane_nodes
from bao_kernels.native.runs import add_at, curl
from bao_kernels.native.shells import inner
from bao_kernels.native.workspace import Workspace

# -div(psi3) = (10/9) mu2(M, M2) + det(M) / 3, in terms of the cubic invariants.
_THIRD_ORDER = [1 / 18 - 5 / 42, 5 / 42 - 1 / 6, 1 / 9, -5 / 9]


class Particles(NamedTuple):
    """`positions` (3, N) in units of the box, and `weights`: the first rows of `TidalInvariants`.

    They are in the order of x, then of `plane_nodes`.
    """

    positions: np.ndarray
    weights: np.ndarray


class Cotangents(NamedTuple):
    delta: np.ndarray
    growth_rate: float = 0.0


LPTPullback = Callable[[np.ndarray, np.ndarray], Cotangents]


class LPT:
    """A plan for x = q + psi, up to third order, on a lattice of `size` cubed particles.

    The kernels are those of Einstein-de Sitter. Higher orders keep their modes above the cutoff,
    as far as the lattice can. If `modes` have a line of sight, positions are in redshift space:
    along it, order n is multiplied by 1 + n f.

    Particles carry the invariants up to `weight_order`, or none if that is 0.
    """

    def __init__(
        self, modes: Modes, size: int, order: int, workspace: Workspace, weight_order: int = 2
    ) -> None:
        if order not in (1, 2, 3):
            raise InputError(f"lpt_order must be 1, 2 or 3, not {order}.")
        self._modes, self.size, self.order, self._workspace = modes, size, order, workspace
        cubic, self._axis = 3 in (order, weight_order), modes.axis
        self._wide = wide = products_sphere(modes, max(order, 2 * cubic), size)
        self._tidal = tidal = TidalInvariants(
            modes, size, workspace, wide if order > 1 or cubic else None,
            linear=self._axis is not None, cubic=cubic, curl=order == 3,
        )  # fmt: skip
        self.weights = {0: 0, 2: tidal.quadratic.stop, 3: tidal.cubic.stop}[weight_order]
        self.scalars = tidal.scalars + 3 * size**3 + 8 * (order == 3) * len(wide)

        def potential() -> np.ndarray:  # psi_k / L = i n source_k / (2 pi n^2)
            return 1 / (2 * np.pi * wide.squared_wavenumbers())

        slopes = [Field(int(i == self._axis), **{name: 1}) for i, name in enumerate("xyz")]
        self._gradient = Transform(wide.runs, size, slopes, workspace, potential)
        if order == 3:
            self._third = InvariantModes([_THIRD_ORDER], wide, size, workspace)
            self._vorticity = InvariantModes((np.eye(3) / 3).tolist(), wide, size, workspace)
            self._transverse = Transform(
                wide.runs, size, [Field(i) for i in range(3)], workspace, potential
            )

    def __call__(
        self, delta: np.ndarray, growth_rate: float = 0.0
    ) -> tuple[Particles, LPTPullback]:
        """Move the lattice by the packed linear field `delta`, given at the output redshift.

        The pullback takes the cotangents of the positions and the weights.
        """
        positions, lattice, places = self._memory
        tidal, in_redshift_space = self._tidal, self._axis is not None
        (rows, second_order), tidal_pullback = tidal(delta)
        higher = [second_order] if self.order > 1 and second_order is not None else []
        if self.order == 3:
            higher.append(self._third(rows[tidal.cubic])[0])
        if in_redshift_space:
            velocity = self._sum(delta, [n * source for n, source in enumerate(higher, 2)])
        sources = self._sum(delta, higher)
        if in_redshift_space:
            sources = np.array([sources, sources + float(growth_rate) * velocity])
        self._gradient.to_real(sources, partial(pointwise.displace_lattice, lattice, positions))
        if self.order == 3:
            transverse_pullback = self._add_transverse(positions, rows[tidal.curl], growth_rate)

        def pullback(positions_cot: np.ndarray, weights_cot: np.ndarray) -> Cotangents:
            rows[: self.weights] = weights_cot  # Free if a deposit has put them there.
            across, *along = self._gradient.to_modes(self._copier(positions_cot))
            growth_cot = inner(along[0], velocity) if in_redshift_space else 0.0

            def source_cot(order: int) -> np.ndarray:
                return across + float(1 + order * growth_rate) * along[0] if along else across

            if self.order == 3:
                growth_cot += transverse_pullback(positions_cot)
                carried = self.weights > tidal.cubic.start
                self._third.pullback(source_cot(3), rows[tidal.cubic], add=carried)
            delta_cot = source_cot(1).take(places)
            if higher or self.weights:
                delta_cot += tidal_pullback(self.weights, source_cot(2) if higher else None)
            return Cotangents(delta_cot, growth_cot)

        return Particles(positions, rows[: self.weights]), pullback

    def _add_transverse(
        self, positions: np.ndarray, vorticity: np.ndarray, growth_rate: float
    ) -> Callable[[np.ndarray], float]:
        """Add the part of psi3 whose curl is a third of `vorticity`.

        The pullback overwrites that with its cotangent, and returns the one of the growth rate.
        """
        vector = self._vorticity(vorticity)
        curl(vector, self._wide.runs)
        stretch = np.array([1 + 3 * growth_rate * (i == self._axis) for i in range(3)])
        matrix = np.diag(stretch).astype(positions.dtype)
        self._transverse.to_real(vector, partial(pointwise.mix_from_slab, matrix, positions, True))

        def pullback(positions_cot: np.ndarray) -> float:
            vector_cot = self._transverse.to_modes(self._copier(positions_cot))
            growth_cot = 0.0
            if self._axis is not None:
                growth_cot = 3 * inner(vector_cot[self._axis], vector[self._axis])
                vector_cot[self._axis] *= float(stretch[self._axis])
            curl(vector_cot, self._wide.runs)
            self._vorticity.pullback(vector_cot, vorticity, add=False)
            return growth_cot

        return pullback

    def _sum(self, delta: np.ndarray, higher: list[np.ndarray]) -> np.ndarray:
        """Add the linear field to sources on the wide sphere. A single one is overwritten."""
        total = reduce(np.add, higher) if higher else np.zeros(len(self._wide), delta.dtype)
        add_at(total, self._memory[2], delta)
        return total

    @staticmethod
    def _copier(vectors: np.ndarray) -> Callable[[int, np.ndarray], None]:
        return partial(pointwise.mix_into_slab, np.eye(3, dtype=vectors.dtype), vectors, False)

    @cached_property
    def _memory(self) -> tuple[np.ndarray, ...]:
        return (
            self._workspace.empty((3, self.size**3)),
            (plane_nodes(self.size) / self.size).astype(self._workspace.real),
            self._modes.index_in(self._wide),
        )
