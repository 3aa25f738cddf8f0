"""The quadratic invariants of T_ij = d_i d_j delta / laplacian, which LPT and both bases need."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from bao_kernels.mesh import Modes
from bao_kernels.native import pointwise
from bao_kernels.native.fft import Field, Transform
from bao_kernels.native.workspace import Workspace

_COMPONENTS = [
    Field(x=2), Field(y=2), Field(z=2), Field(x=1, y=1), Field(x=1, z=1), Field(y=1, z=1)
]  # fmt: skip


class TidalInvariants:
    """A plan for (tr T)^2 = delta^2 and tr(T T) on a grid of `size` nodes a side."""

    def __init__(self, modes: Modes, size: int, workspace: Workspace) -> None:
        self._size, self._workspace = size, workspace
        self._transform = Transform(
            modes.runs, size, _COMPONENTS, workspace, lambda: -1 / modes.squared_wavenumbers()
        )

    def __call__(self, delta: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """Return both invariants, with shape (2, size^3), and their pullback to `delta`."""
        tensor, invariants = self._memory
        keep = partial(pointwise.tensor_invariants, tensor, invariants)
        self._transform.to_real(delta, keep)

        def pullback(invariants_cot: np.ndarray) -> np.ndarray:
            half_cot = partial(pointwise.tensor_invariants_pullback, tensor, invariants_cot)
            return self._transform.to_modes(half_cot, scale=2.0)[0]

        return invariants, pullback

    @cached_property
    def _memory(self) -> tuple[np.ndarray, np.ndarray]:
        size, empty = self._size, self._workspace.empty
        return empty((size, 6, size * size)), empty((2, size**3))


class InvariantModes:
    """A plan for the modes of `matrix` (outputs, 2) times the invariants."""

    def __init__(
        self, matrix: list[list[float]], modes: Modes, size: int, workspace: Workspace
    ) -> None:
        self._matrix = np.array(matrix, workspace.real)
        fields = [Field(source) for source in range(len(matrix))]
        self._transform = Transform(modes.runs, size, fields, workspace)

    def __call__(self, invariants: np.ndarray) -> np.ndarray:
        mix = partial(pointwise.mix_into_slab, self._matrix, invariants)
        return self._transform.to_modes(mix, self._transform.analysis_scale)

    def pullback(self, modes_cot: np.ndarray, invariants_cot: np.ndarray, *, add: bool) -> None:
        """Write the cotangent of the invariants, or add it to the one that is there."""
        mix = partial(pointwise.mix_from_slab, self._matrix, invariants_cot, add)
        self._transform.to_real(modes_cot, mix, self._transform.analysis_scale)
