"""Loops over packed modes that follow their runs along n_x, and so need no list of wavenumbers."""

import numpy as np

from bao_kernels.native.compile import kernel

Array = np.ndarray


@kernel
def add_filtered(packed: Array, runs: Array, along_axis: Array, out: Array) -> None:
    """Add packed modes times the product over the axes of `along_axis[n_i + reach]` to `out`."""
    reach = len(runs) - 1
    for z in range(reach + 1):
        for y in range(2 * reach + 1):
            zero, low, high = runs[z, y, 0], runs[z, y, 1], runs[z, y, 2]
            across = along_axis[z + reach] * along_axis[y]
            first, table = np.uintp(zero + low), np.uintp(reach + low)
            for i in range(np.uintp(high + 1 - low)):
                out[first + i] += packed[first + i] * (across * along_axis[table + i])


@kernel
def add_at(larger: Array, places: Array, packed: Array) -> None:
    """Add packed modes to their places in a larger sphere's vector."""
    for i in range(len(places)):
        larger[np.uintp(places[i])] += packed[i]


@kernel
def inverse_laplacian(packed: Array, runs: Array) -> None:
    """Divide packed modes by -|n|^2, in place."""
    reach = len(runs) - 1
    for z in range(reach + 1):
        for y in range(2 * reach + 1):
            zero, across = runs[z, y, 0], z * z + (y - reach) ** 2
            for x in range(runs[z, y, 1], runs[z, y, 2] + 1):
                packed[np.uintp(zero + x)] *= -1 / (across + x * x)


@kernel
def products_by_square(left: Array, right: Array, runs: Array, limit: int) -> Array:
    """Return the sum of Re(left conj(right)) over the packed modes of each |n|^2 up to `limit`."""
    reach = len(runs) - 1
    sums = np.zeros(limit + 1)
    for z in range(reach + 1):
        for y in range(2 * reach + 1):
            zero, across = runs[z, y, 0], z * z + (y - reach) ** 2
            for x in range(runs[z, y, 1], runs[z, y, 2] + 1):
                a, b = np.complex128(left[np.uintp(zero + x)]), right[np.uintp(zero + x)]
                sums[np.uintp(across + x * x)] += a.real * b.real + a.imag * b.imag
    return sums


@kernel
def curl(vector: Array, runs: Array) -> None:
    """Replace packed modes (3, modes) by i n x vector. This is its own adjoint."""
    reach, real = len(runs) - 1, vector.real.dtype.type
    for z in range(reach + 1):
        for y in range(2 * reach + 1):
            zero, n_y, n_z = runs[z, y, 0], real(y - reach), real(z)
            for x in range(runs[z, y, 1], runs[z, y, 2] + 1):
                i, n_x = np.uintp(zero + x), real(x)
                a, b, c = vector[0, i], vector[1, i], vector[2, i]
                for axis, value in enumerate(
                    (n_y * c - n_z * b, n_z * a - n_x * c, n_x * b - n_y * a)
                ):
                    vector[axis, i] = complex(-value.imag, value.real)
