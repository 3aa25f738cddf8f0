"""Lagrangian perturbation theory: where a lattice of particles ends up."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.forward.tidal import InvariantModes, TidalInvariants
from bao_kernels.mesh import Modes
from bao_kernels.native import pointwise
from bao_kernels.native.fft import Field, Transform, plane_nodes
from bao_kernels.native.runs import add_at
from bao_kernels.native.workspace import Workspace

_GRADIENT = [Field(x=1), Field(y=1), Field(z=1)]


class Particles(NamedTuple):
    """`positions` (3, N) in units of the box, and `invariants` (2, N): (tr M)^2 and tr(M M).

    They are in the order of x, then of `plane_nodes`.
    """

    positions: np.ndarray
    invariants: np.ndarray


LPTPullback = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


class LPT:
    """A plan for x = q + psi, at first or second order, on a lattice of `size` cubed particles.

    With M = grad(psi1), div(psi) = -delta - (3/14) [(tr M)^2 - tr(M M)], for Einstein-de Sitter
    kernels. The second-order term keeps its modes above the cutoff, as far as the lattice can.
    """

    def __init__(self, modes: Modes, size: int, order: int, workspace: Workspace) -> None:
        if order not in (1, 2):
            raise InputError(f"lpt_order must be 1 or 2, not {order}.")
        self._modes, self.size, self._order, self._workspace = modes, size, order, workspace
        self._wide = Modes(modes.box, min(order**2 * modes.limit, (size // 2) ** 2 - 1))
        self._tidal = TidalInvariants(modes, size, workspace)
        self._source = InvariantModes([[3 / 14, -3 / 14]], self._wide, size, workspace)
        # psi_k / L = i n source_k / (2 pi n^2)
        self._gradient = Transform(
            self._wide.runs,
            size,
            _GRADIENT,
            workspace,
            lambda: 1 / (2 * np.pi * self._wide.squared_wavenumbers()),
        )

    def __call__(self, delta: np.ndarray) -> tuple[Particles, LPTPullback]:
        """Move the lattice by the packed linear field `delta`, given at the output redshift.

        The pullback takes the cotangents of the positions and, if they were used, of the
        invariants, whose array it overwrites.
        """
        positions, lattice, inner = self._memory
        invariants, tidal_pullback = self._tidal(delta)
        if self._order == 1:
            source = delta
        else:
            source = self._source(invariants)[0]
            add_at(source, inner, delta)
        self._gradient.to_real(source, partial(pointwise.displace_lattice, lattice, positions))

        def pullback(positions_cot: np.ndarray, invariants_cot: np.ndarray | None) -> np.ndarray:
            identity = np.eye(3, dtype=positions.dtype)
            copy = partial(pointwise.mix_into_slab, identity, positions_cot)
            source_cot = self._gradient.to_modes(copy)[0]
            delta_cot = source_cot.take(inner)
            if self._order == 2:
                add = invariants_cot is not None
                if invariants_cot is None:
                    invariants_cot = invariants  # They have served, so their memory is free.
                self._source.pullback(source_cot, invariants_cot, add=add)
            if invariants_cot is not None:
                delta_cot += tidal_pullback(invariants_cot)
            return delta_cot

        return Particles(positions, invariants), pullback

    @cached_property
    def _memory(self) -> tuple[np.ndarray, ...]:
        return (
            self._workspace.empty((3, self.size**3)),
            (plane_nodes(self.size) / self.size).astype(self._workspace.real),
            self._modes.index_in(self._wide),
        )
