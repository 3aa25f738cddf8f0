"""The bias bases. Each maps the packed linear field to packed operators, the matter field first."""

from collections.abc import Callable
from typing import ClassVar, Protocol

import numpy as np

from bao_kernels.forward.lpt import LPT
from bao_kernels.forward.tidal import InvariantModes, TidalInvariants
from bao_kernels.mesh import Deposit, Modes, Window
from bao_kernels.native.fft import fast_size
from bao_kernels.native.shells import dot
from bao_kernels.native.workspace import Workspace

Pullback = Callable[[np.ndarray], np.ndarray]


class Basis(Protocol):
    names: ClassVar[tuple[str, ...]]
    scalars_per_particle: ClassVar[int]

    def __init__(self, modes: Modes, lpt: LPT, window: Window, workspace: Workspace) -> None: ...

    def __call__(self, delta: np.ndarray) -> tuple[np.ndarray, Pullback]: ...


class Lagrangian:
    """Particles carry (tr M)^2 and tr(M M), less their means (Babić et al., eq. 2.16)."""

    names: ClassVar[tuple[str, ...]] = ("delta", "sigma2", "tr_mm")
    scalars_per_particle: ClassVar[int] = 18

    def __init__(self, modes: Modes, lpt: LPT, window: Window, workspace: Workspace) -> None:
        self._lpt = lpt
        self._deposit = Deposit(modes, lpt.size, window, workspace, weighted=2)

    def __call__(self, delta: np.ndarray) -> tuple[np.ndarray, Pullback]:
        particles, lpt_pullback = self._lpt(delta)
        operators, deposit_pullback = self._deposit(*particles, overwrite=True)
        # By Parseval's theorem both weights have this mean; a constant weight deposits matter.
        mean = 2 * _inner(delta, delta)
        operators[1:] -= mean * operators[0]

        def pullback(operators_cot: np.ndarray) -> np.ndarray:
            both_cot = operators_cot[1] + operators_cot[2]
            deposited_cot = operators_cot.copy()
            deposited_cot[0] -= mean * both_cot
            delta_cot = lpt_pullback(*deposit_pullback(deposited_cot))
            delta_cot -= 4 * _inner(both_cot, operators[0]) * delta
            return delta_cot

        return operators, pullback


class Eulerian:
    """delta^2 and K_ij K_ij of the matter field, cut again (Babić et al., eq. 2.12)."""

    names: ClassVar[tuple[str, ...]] = ("delta", "delta2", "k2")
    scalars_per_particle: ClassVar[int] = 23

    def __init__(self, modes: Modes, lpt: LPT, window: Window, workspace: Workspace) -> None:
        self._lpt = lpt
        self._deposit = Deposit(modes, lpt.size, window, workspace)
        size = fast_size(3 * modes.reach + 1)  # Squares have no aliases below the cutoff.
        self._tidal = TidalInvariants(modes, size, workspace)
        self._squares = InvariantModes([[1, 0], [-1 / 3, 1]], modes, size, workspace)

    def __call__(self, delta: np.ndarray) -> tuple[np.ndarray, Pullback]:
        particles, lpt_pullback = self._lpt(delta)
        matter, deposit_pullback = self._deposit(particles.positions, overwrite=True)
        invariants, tidal_pullback = self._tidal(matter[0])

        def pullback(operators_cot: np.ndarray) -> np.ndarray:
            invariants_cot = invariants  # They have served, so their memory is free.
            self._squares.pullback(operators_cot[1:], invariants_cot, add=False)
            matter_cot = operators_cot[:1] + tidal_pullback(invariants_cot)
            positions_cot, _ = deposit_pullback(matter_cot)
            return lpt_pullback(positions_cot, None)

        return np.concatenate([matter, self._squares(invariants)]), pullback


class Linear:
    """No gravity: the linear field itself. Its posterior has a closed form to check against."""

    names: ClassVar[tuple[str, ...]] = ("delta",)
    scalars_per_particle: ClassVar[int] = 0

    def __init__(self, modes: Modes, lpt: LPT, window: Window, workspace: Workspace) -> None:
        pass

    def __call__(self, delta: np.ndarray) -> tuple[np.ndarray, Pullback]:
        return delta[None], lambda operators_cot: operators_cot[0]


BASES: dict[str, type[Basis]] = {"lagrangian": Lagrangian, "eulerian": Eulerian, "linear": Linear}


def _inner(left: np.ndarray, right: np.ndarray) -> float:
    return dot(left.view(left.real.dtype), right.view(right.real.dtype))
