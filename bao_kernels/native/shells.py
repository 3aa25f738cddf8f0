"""Sums and mixtures of packed fields, shell by shell. Sums are in double precision."""

import numpy as np

from bao_kernels.native.compile import kernel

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


@kernel
def shell_mixture(factors: Array, fields: tuple[Array, ...], shell: Array) -> Array:
    """Return the sum over b of factors[shell, a, b] fields[b], for each a."""
    out = np.empty((factors.shape[1], len(shell)), fields[0].dtype)
    for i in range(len(shell)):
        s = np.uint32(shell[i])
        for a in range(len(out)):
            real = imag = 0.0
            for b in range(len(fields)):
                real += factors[s, a, b] * fields[b][i].real
                imag += factors[s, a, b] * fields[b][i].imag
            out[a, i] = complex(real, imag)
    return out


@kernel
def dot(left: Array, right: Array) -> float:
    """Return the dot product of two real vectors."""
    total = 0.0
    for i in range(len(left)):
        total += np.float64(left[i]) * right[i]
    return total
