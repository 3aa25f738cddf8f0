"""Node-by-node algebra of the symmetric tensors T and S, for the terms of third order.

A tensor is stored as (x planes, 6, n * n) with the components xx, yy, zz, xy, xz, yz, and so is a
slab. The cotangent of a component off the diagonal counts both of its places.
"""

from typing import Any

import numpy as np

from bao_kernels.native.compile import helper, kernel

Array = np.ndarray


@helper
def _at(plane: Array, i: int) -> Any:
    return plane[0, i], plane[1, i], plane[2, i], plane[3, i], plane[4, i], plane[5, i]


@helper
def _contract(a: Any, b: Any) -> Any:
    off = a[3] * b[3] + a[4] * b[4] + a[5] * b[5]
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + off + off


@helper
def _square(t: Any) -> Any:
    xx, yy, zz, xy, xz, yz = t
    return (
        xx * xx + xy * xy + xz * xz, xy * xy + yy * yy + yz * yz, xz * xz + yz * yz + zz * zz,
        (xx + yy) * xy + xz * yz, (xx + zz) * xz + xy * yz, (yy + zz) * yz + xy * xz,
    )  # fmt: skip


@kernel
def cubic_invariants(first_order: Array, kept: Array, out: Array, first: int, slab: Array) -> None:
    """Keep a slab of S, and write -(tr T)^3, -tr T tr(T T), -tr(T T T) and tr(T S)."""
    area = slab.shape[2]
    for plane in range(len(slab)):
        tensor, second, start = first_order[first + plane], slab[plane], (first + plane) * area
        cube, mixed, triple, cross = out[0, start:], out[1, start:], out[2, start:], out[3, start:]
        for i in range(area):
            t = _at(tensor, i)
            trace = t[0] + t[1] + t[2]
            cube[i], mixed[i] = -trace * trace * trace, -trace * _contract(t, t)
        for i in range(area):
            t = _at(tensor, i)
            triple[i] = -_contract(_square(t), t)
        for i in range(area):
            cross[i] = _contract(_at(tensor, i), _at(second, i))
        for component in range(6):
            for i in range(area):
                kept[first + plane, component, i] = second[component, i]


@kernel
def add_cubic_pullback(
    first_order: Array, second_order: Array, cot: Array, first: int, slab: Array
) -> None:
    """Add half the cotangent of T that comes from `cubic_invariants`."""
    area, half, three = slab.shape[2], slab.dtype.type(0.5), slab.dtype.type(3)
    total = np.empty((6, area), slab.dtype)
    for plane in range(len(slab)):
        tensor, second = first_order[first + plane], second_order[first + plane]
        start = (first + plane) * area
        cube, mixed, triple, cross = cot[0, start:], cot[1, start:], cot[2, start:], cot[3, start:]
        for i in range(area):
            t = _at(tensor, i)
            trace, square = t[0] + t[1] + t[2], _square(t)
            level = three * cube[i] * trace * trace + mixed[i] * _contract(t, t)
            linear, quadratic = (mixed[i] + mixed[i]) * trace, three * triple[i]
            for c in range(3):
                total[c, i] = level + linear * t[c] + quadratic * square[c]
                total[c + 3, i] = linear * t[c + 3] + quadratic * square[c + 3]
        for c in range(6):
            share = half if c < 3 else half + half
            for i in range(area):
                slab[plane, c, i] += share * (cross[i] * second[c, i] - total[c, i])


@kernel
def contraction_pullback(first_order: Array, cot: Array, first: int, slab: Array) -> None:
    """Write the cotangent of S that comes from tr(T S)."""
    area = slab.shape[2]
    for plane in range(len(slab)):
        tensor, own = first_order[first + plane], cot[(first + plane) * area :]
        for c in range(6):
            places = slab.dtype.type(1 if c < 3 else 2)
            for i in range(area):
                slab[plane, c, i] = places * own[i] * tensor[c, i]


@kernel
def commutator(first_order: Array, out: Array, first: int, slab: Array) -> None:
    """Write the vector epsilon_ijk T_jl S_kl, for a slab of S."""
    area = slab.shape[2]
    for plane in range(len(slab)):
        t, s, start = first_order[first + plane], slab[plane], (first + plane) * area
        for axis in range(3):
            j, k, own = (axis + 1) % 3, (axis + 2) % 3, out[axis, start:]
            jk, ki, ij = 5 - axis, 5 - j, 5 - k
            for i in range(area):
                own[i] = (
                    (t[j, i] - t[k, i]) * s[jk, i] - t[jk, i] * (s[j, i] - s[k, i])
                    + t[ij, i] * s[ki, i] - t[ki, i] * s[ij, i]
                )  # fmt: skip


@kernel
def add_commutator_pullback(other: Array, cot: Array, factor: Any, first: int, slab: Array) -> None:
    """Add `factor` times the cotangent of T, given S. Given T, that of S has the opposite sign."""
    area, scale = slab.shape[2], slab.dtype.type(factor)
    for plane in range(len(slab)):
        s, out, start = other[first + plane], slab[plane], (first + plane) * area
        for axis in range(3):
            j, k = (axis + 1) % 3, (axis + 2) % 3
            jk, ki, ij = 5 - axis, 5 - j, 5 - k
            g_i, g_j, g_k = cot[axis, start:], cot[j, start:], cot[k, start:]
            for i in range(area):
                out[axis, i] += scale * (g_k[i] * s[ij, i] - g_j[i] * s[ki, i])
            for i in range(area):
                out[jk, i] += scale * (
                    g_i[i] * (s[k, i] - s[j, i]) + g_j[i] * s[ij, i] - g_k[i] * s[ki, i]
                )
