"""The invariants of M = -d_i d_j delta / laplacian, which LPT and the bases need."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from bao_kernels.mesh import Modes
from bao_kernels.native import pointwise, tensors
from bao_kernels.native.fft import Field, Transform, Visitor
from bao_kernels.native.workspace import Workspace

_COMPONENTS = [
    Field(x=2), Field(y=2), Field(z=2), Field(x=1, y=1), Field(x=1, z=1), Field(y=1, z=1)
]  # fmt: skip


class Invariants(NamedTuple):
    """The `rows` that a plan describes, and -div(psi2) as packed modes of its wider sphere."""

    rows: np.ndarray
    second_order: np.ndarray | None


InvariantsPullback = Callable[[int, np.ndarray | None], np.ndarray]


class TidalInvariants:
    """A plan for products of M, and of the second-order M2, on a grid of `size` nodes a side.

    These slices pick its rows, which come in this order:

    - `linear`, if wanted: delta;
    - `quadratic`: (tr M)^2 and tr(M M);
    - `cubic`, if wanted: (tr M)^3, tr M tr(M M), tr(M M M) and tr(M M2);
    - `curl`, if wanted with the cubic ones: the vector epsilon_ijk M_jl M2_kl.

    Terms of second order need the `wide` sphere, to which they are cut.
    """

    def __init__(
        self, modes: Modes, size: int, workspace: Workspace, wide: Modes | None = None, *,
        linear: bool = False, cubic: bool = False, curl: bool = False,
    ) -> None:  # fmt: skip
        self._size, self._workspace = size, workspace
        ends = np.cumsum([0, linear, 2, 4 * cubic, 3 * curl]).tolist()
        self.linear, self.quadratic, self.cubic, self.curl = starmap(slice, pairwise(ends))
        self._linear, self._cubic, self._curl = linear, cubic, curl
        self.scalars = (ends[-1] + 6 + 6 * cubic) * size**3
        self._trace = np.repeat([[1], [0]], 3, axis=0).astype(workspace.real)
        self._first = _tidal_transform(modes, size, workspace)
        self._source = None
        if wide is not None:
            self._source = InvariantModes([[3 / 14, -3 / 14]], wide, size, workspace)
            self._second = _tidal_transform(wide, size, workspace)

    def __call__(self, delta: np.ndarray) -> tuple[Invariants, InvariantsPullback]:
        """Return the invariants of a packed field.

        Their cotangents take the place of the rows. The pullback is told how many rows have one,
        which must include any cubic ones, and is given the cotangent of `second_order`, if any.
        """
        rows, tensor, second_tensor = self._memory
        linear, quadratic = rows[self.linear], rows[self.quadratic]
        cubic, curl = rows[self.cubic], rows[self.curl]
        readers = {
            partial(pointwise.tensor_invariants, tensor, quadratic): True,
            partial(pointwise.mix_from_slab, self._trace, linear, False): self._linear,
        }
        self._first.to_real(delta, _in_turn(readers))
        second_order = self._source(quadratic)[0] if self._source else None
        if self._cubic and second_order is not None:
            readers = {
                partial(tensors.cubic_invariants, tensor, second_tensor, cubic): True,
                partial(tensors.commutator, tensor, curl): self._curl,
            }
            self._second.to_real(second_order, _in_turn(readers))

        def pullback(known: int, second_cot: np.ndarray | None) -> np.ndarray:
            if self._cubic:
                writers = {
                    partial(tensors.contraction_pullback, tensor, cubic[3]): True,
                    partial(tensors.add_commutator_pullback, tensor, curl, -1.0): self._curl,
                }
                through_tensor = self._second.to_modes(_in_turn(writers))[0]
                second_cot = through_tensor if second_cot is None else second_cot + through_tensor
            if self._source and second_cot is not None:
                self._source.pullback(second_cot, quadratic, add=known > 0)
            halves = {
                partial(pointwise.tensor_invariants_pullback, tensor, quadratic): True,
                partial(pointwise.mix_into_slab, self._trace / 2, linear, True): self._linear,
                partial(tensors.add_cubic_pullback, tensor, second_tensor, cubic): self._cubic,
                partial(tensors.add_commutator_pullback, second_tensor, curl, 0.5): self._curl,
            }
            return self._first.to_modes(_in_turn(halves), scale=2.0)[0]

        return Invariants(rows, second_order), pullback

    @cached_property
    def _memory(self) -> tuple[np.ndarray, ...]:
        size, empty = self._size, self._workspace.empty
        tensor, rows = empty((size, 6, size * size)), empty((self.curl.stop, size**3))
        return rows, tensor, empty(tensor.shape) if self._cubic else tensor[:0]


class InvariantModes:
    """A plan for the modes of `matrix` (outputs, rows) times some rows of invariants."""

    def __init__(
        self, matrix: list[list[float]], modes: Modes, size: int, workspace: Workspace
    ) -> None:
        self._matrix = np.array(matrix, workspace.real)
        fields = [Field(source) for source in range(len(matrix))]
        self._transform = Transform(modes.runs, size, fields, workspace)

    def __call__(self, invariants: np.ndarray) -> np.ndarray:
        mix = partial(pointwise.mix_into_slab, self._matrix, invariants, False)
        return self._transform.to_modes(mix, self._transform.analysis_scale)

    def pullback(self, modes_cot: np.ndarray, invariants_cot: np.ndarray, *, add: bool) -> None:
        """Write the cotangent of the invariants, or add it to the one that is there."""
        mix = partial(pointwise.mix_from_slab, self._matrix, invariants_cot, add)
        self._transform.to_real(modes_cot, mix, self._transform.analysis_scale)


def products_sphere(modes: Modes, order: int, size: int) -> Modes:
    """Return the modes of products of this order, as far as a grid of `size` holds them."""
    return Modes(modes.box, min(order**2 * modes.limit, (size // 2) ** 2 - 1))


def _tidal_transform(modes: Modes, size: int, workspace: Workspace) -> Transform:
    """Plan d_i d_j / laplacian, which is -M for the linear field and -M2 for -div(psi2)."""
    return Transform(
        modes.runs, size, _COMPONENTS, workspace, lambda: -1 / modes.squared_wavenumbers()
    )


def _in_turn(wanted: dict[partial[None], bool]) -> Visitor:
    """Join the visitors that are wanted, so that a slab is passed on while it is in the cache."""
    visitors = [visitor for visitor, used in wanted.items() if used]
    if len(visitors) == 1:
        return visitors[0]
    return lambda first, slab: [visit(first, slab) for visit in visitors]
