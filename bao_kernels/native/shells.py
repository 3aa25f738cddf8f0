"""Sums and mixtures of packed fields, shell by shell. Products are summed in double precision."""

import numpy as np

from bao_kernels.native.compile import kernel
from bao_kernels.native.simd import load, store, zeros

Array = np.ndarray


@kernel
def shell_products(fields: tuple[Array, ...], shell: Array, shells: int) -> Array:
    """Return the sum of Re(f_a conj(f_b)) over each shell's packed modes: (shells, a, b)."""
    count = len(fields)
    sums = np.zeros((shells, count, count))
    for i in range(len(shell)):
        s = np.uint32(shell[i])
        for a in range(count):
            left = np.complex128(fields[a][i])
            for b in range(a + 1):
                sums[s, a, b] += left.real * fields[b][i].real + left.imag * fields[b][i].imag
    for a in range(count):
        for b in range(a):
            for row in range(shells):
                sums[row, b, a] = sums[row, a, b]
    return sums


def shell_mixture(factors: Array, fields: tuple[Array, ...], shell: Array) -> Array:
    """Return the sum over b of factors[shell, a, b] fields[b], for each a."""
    real = fields[0].real.dtype
    out = np.empty((factors.shape[1], len(shell)), fields[0].dtype)
    scalars = tuple(np.ascontiguousarray(field, out.dtype).view(real) for field in fields)
    _mix(factors.astype(real).ravel(), scalars, shell, out.view(real))
    return out


@kernel
def _mix(factors: Array, fields: tuple[Array, ...], shell: Array, out: Array) -> None:
    for i in range(len(shell)):
        for a in range(len(out)):
            row, total = (shell[i] * len(out) + a) * len(fields), zeros(out, 2)
            for b in range(len(fields)):
                total = total + load(fields[b], 2 * i, 2) * factors[np.uintp(row + b)]
            store(out, a * out.shape[1] + 2 * i, total)


@kernel
def dot(left: Array, right: Array) -> float:
    """Return the dot product of two real vectors."""
    total = 0.0
    for i in range(len(left)):
        total += np.float64(left[i]) * right[i]
    return total
