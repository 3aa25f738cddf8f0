"""Sums and mixtures of packed fields, shell by shell. Products are summed in double precision."""

from functools import partial

import numpy as np

from bao_kernels.native.compile import kernel
from bao_kernels.native.simd import load, store, zeros
from bao_kernels.native.workspace import Workspace

Array = np.ndarray
_WORTH_SHARING = 200_000  # Terms. Fewer take less time than waking a thread.
_PIECES = 4  # Of a large sum: a fixed number, so that it never depends on the threads.


def shell_products(
    fields: tuple[Array, ...], shell: Array, shells: int, workspace: Workspace
) -> Array:
    """Return the sum of Re(f_a conj(f_b)) over each shell's packed modes: (shells, a, b)."""
    pieces = _PIECES if len(shell) * len(fields) ** 2 > _WORTH_SHARING else 1
    sums = np.empty((pieces, shells, len(fields), len(fields)))

    def add_up(_: int, own: range) -> None:
        for piece in own:
            start, stop = (len(shell) * end // pieces for end in (piece, piece + 1))
            _multiply(fields, shell, start, stop, sums[piece])

    workspace.share(pieces, add_up)
    return sums.sum(axis=0)


def shell_mixture(
    factors: Array, fields: tuple[Array, ...], shell: Array, workspace: Workspace
) -> Array:
    """Return the sum over b of factors[shell, a, b] fields[b], for each a."""
    real = fields[0].real.dtype
    out = np.empty((factors.shape[1], len(shell)), fields[0].dtype)
    scalars = tuple(np.ascontiguousarray(field, out.dtype).view(real) for field in fields)
    mix = partial(_mix, factors.astype(real).ravel(), scalars, shell, out.view(real))
    if out.size * len(fields) > _WORTH_SHARING:
        workspace.share(len(shell), lambda _, own: mix(own.start, own.stop))
    else:
        mix(0, len(shell))
    return out


@kernel
def _multiply(fields: tuple[Array, ...], shell: Array, start: int, stop: int, sums: Array) -> None:
    count = len(fields)
    sums[:] = 0
    for i in range(np.uintp(start), np.uintp(stop)):
        s = np.uint32(shell[i])
        for a in range(count):
            left = np.complex128(fields[a][i])
            for b in range(a + 1):
                sums[s, a, b] += left.real * fields[b][i].real + left.imag * fields[b][i].imag
    for row in range(len(sums)):
        for a in range(count):
            for b in range(a):
                sums[row, b, a] = sums[row, a, b]


@kernel
def _mix(
    factors: Array, fields: tuple[Array, ...], shell: Array, out: Array, start: int, stop: int
) -> None:
    for i in range(start, stop):
        for a in range(len(out)):
            row, total = (shell[np.uintp(i)] * len(out) + a) * len(fields), zeros(out, 2)
            for b in range(len(fields)):
                total = total + load(fields[b], 2 * i, 2) * factors[np.uintp(row + b)]
            store(out, a * out.shape[1] + 2 * i, total)


def inner(left: Array, right: Array) -> float:
    """Return the sum of Re(left conj(right)) over all packed modes."""
    return _dot(left.view(left.real.dtype), right.view(right.real.dtype))


@kernel
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for i in range(len(left)):
        total += np.float64(left[i]) * right[i]
    return total
