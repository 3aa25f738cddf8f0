"""The bias bases. Each maps the packed linear field to packed operators, the matter field first.

In redshift space a last field follows them, whose coefficient is 1: what velocities alone do to
uniform tracers. In linear theory it is f mu^2 delta.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import block_diag

from bao_kernels.errors import InputError
from bao_kernels.forward.lpt import LPT, Cotangents
from bao_kernels.forward.tidal import InvariantModes, TidalInvariants, products_sphere
from bao_kernels.mesh import Deposit, Modes, Window
from bao_kernels.native.fft import fast_size
from bao_kernels.native.shells import inner
from bao_kernels.native.workspace import Workspace

Pullback = Callable[[np.ndarray], Cotangents]  # That of a basis may overwrite its argument.

# From the invariants to delta^2 and K^2, and then to delta^3, delta K^2, K^3 and O_td.
_SQUARES = [[1, 0], [-1 / 3, 1]]
_CUBES = [[-1, 0, 0, 0], [1 / 3, -1, 0, 0], [-2 / 9, 1, -1, 0], [4 / 21, -4 / 21, 0, 8 / 3]]


class Layout(NamedTuple):
    """What a basis is built on. `lattice` counts particles along a side."""

    modes: Modes
    lattice: int
    window: Window
    workspace: Workspace
    lpt_order: int
    bias_order: int


class Basis(Protocol):
    names: tuple[str, ...]
    scalars: int  # Roughly, in all of its arrays.

    def __init__(self, layout: Layout) -> None: ...

    def __call__(self, delta: np.ndarray, growth_rate: float) -> tuple[np.ndarray, Pullback]: ...


class Lagrangian:
    """Particles carry the invariants of M, less their means (Babić et al., eq. 2.16)."""

    def __init__(self, layout: Layout) -> None:
        modes, size, window, workspace, lpt_order, order = layout
        cubic = ("sigma3", "sigma_tr_mm", "tr_mmm", "tr_m1m2") if order == 3 else ()
        self.names: tuple[str, ...] = ("delta", "sigma2", "tr_mm", *cubic)
        self._lpt = LPT(modes, size, lpt_order, workspace, order)
        self._deposit = Deposit(
            modes, size, window, workspace, weighted=self._lpt.weights, lattice=True
        )
        self.scalars = self._lpt.scalars + (7 if order == 2 else 13) * size**3
        self._mixing = None
        if modes.axis is not None:
            self._mixing = _redshift_mixing(len(self.names), lpt_order).astype(workspace.real)
        first = 1 + (modes.axis is not None)  # Of the deposited fields, after those of 1 and delta.
        self._squares, self._cubes = slice(first, first + 2), slice(first + 2, None)

    def __call__(self, delta: np.ndarray, growth_rate: float) -> tuple[np.ndarray, Pullback]:
        squares, cubes = self._squares, self._cubes
        particles, lpt_pullback = self._lpt(delta, growth_rate)
        cubic_weights = particles.weights[cubes.start - 1 :]
        cubic_means = cubic_weights.mean(axis=1)
        fields, deposit_pullback = self._deposit(*particles, overwrite=True)
        # By Parseval's theorem both squares have this mean; a constant weight deposits matter.
        mean = 2 * inner(delta, delta)
        fields[squares] -= mean * fields[0]
        fields[cubes] -= cubic_means[:, None] * fields[0]

        def pullback(operators_cot: np.ndarray) -> Cotangents:
            fields_cot = operators_cot
            if self._mixing is not None:
                fields_cot = _mix(self._mixing.T, operators_cot)
            both_cot = np.add(*fields_cot[squares])
            fields_cot[0] -= mean * both_cot
            for cube_mean, cube_cot in zip(cubic_means, fields_cot[cubes], strict=True):
                fields_cot[0] -= cube_mean * cube_cot
            positions_cot, weights_cot = deposit_pullback(fields_cot)
            for weight_cot, cube_cot in zip(cubic_weights, fields_cot[cubes], strict=True):
                weight_cot -= inner(cube_cot, fields[0]) / len(weight_cot)
            delta_cot, growth_cot = lpt_pullback(positions_cot, weights_cot)
            delta_cot -= 4 * inner(both_cot, fields[0]) * delta
            return Cotangents(delta_cot, growth_cot)

        return fields if self._mixing is None else _mix(self._mixing, fields), pullback


class Eulerian:
    """Products of the matter field, cut again, and of its tides (Babić et al., eq. 2.12).

    The product inside O_td is not cut.
    """

    def __init__(self, layout: Layout) -> None:
        modes, lattice, window, workspace, lpt_order, order = layout
        if modes.axis is not None:
            raise InputError('Redshift space needs the "lagrangian" basis, not "eulerian".')
        cubic = ("delta3", "delta_k2", "k3", "td") if order == 3 else ()
        self.names: tuple[str, ...] = ("delta", "delta2", "k2", *cubic)
        self._lpt = LPT(modes, lattice, lpt_order, workspace, weight_order=0)
        self._deposit = Deposit(modes, lattice, window, workspace, lattice=True)
        size = fast_size((order + 1) * modes.reach + 1)  # No product has aliases below the cutoff.
        wide = products_sphere(modes, 2, size) if cubic else None
        self._tidal = TidalInvariants(modes, size, workspace, wide, cubic=bool(cubic))
        matrix = block_diag(_SQUARES, _CUBES) if cubic else np.array(_SQUARES)
        self._products = InvariantModes(matrix.tolist(), modes, size, workspace)
        self.scalars = self._lpt.scalars + 4 * lattice**3 + self._tidal.scalars

    def __call__(self, delta: np.ndarray, growth_rate: float) -> tuple[np.ndarray, Pullback]:
        particles, lpt_pullback = self._lpt(delta)
        matter, deposit_pullback = self._deposit(*particles, overwrite=True)
        (rows, _), tidal_pullback = self._tidal(matter[0])

        def pullback(operators_cot: np.ndarray) -> Cotangents:
            self._products.pullback(operators_cot[1:], rows, add=False)
            matter_cot = operators_cot[:1] + tidal_pullback(len(rows), None)
            return lpt_pullback(*deposit_pullback(matter_cot))

        return np.concatenate([matter, self._products(rows)]), pullback


class Linear:
    """No gravity: the linear field itself. Its posterior has a closed form to check against."""

    def __init__(self, layout: Layout) -> None:
        self.names: tuple[str, ...] = ("delta",)
        self.scalars, self._modes = 0, layout.modes

    def __call__(self, delta: np.ndarray, growth_rate: float) -> tuple[np.ndarray, Pullback]:
        if self._modes.axis is None:
            return delta[None], lambda operators_cot: Cotangents(operators_cot[0])
        mu2 = self._modes.shell_mu2[self._modes.shell].astype(delta.real.dtype)
        kaiser = float(growth_rate) * mu2
        return np.array([delta, kaiser * delta]), lambda cot: Cotangents(
            cot[0] + kaiser * cot[1], inner(cot[1], mu2 * delta)
        )


BASES: dict[str, type[Basis]] = {"lagrangian": Lagrangian, "eulerian": Eulerian, "linear": Linear}


def _redshift_mixing(operators: int, lpt_order: int) -> np.ndarray:
    """Return the matrix from the deposits of 1, delta and the other weights to a basis's fields.

    Particles that weigh 1 - det(1 + grad psi) deposit the rest-frame matter overdensity. That
    weight is kept to second order, so coefficients up to there mean what they do in real space.
    """
    deposits = np.eye(operators + 1)
    steepening = 1 / 2 if lpt_order == 1 else 2 / 7
    matter = deposits[1] - steepening * (deposits[2] - deposits[3])
    return np.array([matter, *deposits[2:], deposits[0] - matter])


def _mix(matrix: np.ndarray, fields: np.ndarray) -> np.ndarray:
    return np.einsum("ab,bm->am", matrix, fields.view(matrix.dtype)).view(fields.dtype)
