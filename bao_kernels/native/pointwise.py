"""Node-by-node work on slabs (planes, fields, n * n) and stored fields (fields, n ** 3)."""

from typing import Any

import numpy as np

from bao_kernels.native.compile import helper, kernel

Array = np.ndarray


@helper
def _accumulate(target: Array, factor: Any, source: Array, add: bool) -> None:
    if add:
        for i in range(len(target)):
            target[i] += factor * source[i]
    else:
        for i in range(len(target)):
            target[i] = factor * source[i]


@kernel
def mix_into_slab(matrix: Array, fields: Array, add: bool, first: int, slab: Array) -> None:
    """Set slab[:, a] to, or increase it by, the sum over b of matrix[a, b] fields[b]."""
    area = slab.shape[2]
    for plane in range(len(slab)):
        start = (first + plane) * area
        for a in range(slab.shape[1]):
            begun = add
            for b in range(len(fields)):
                if matrix[a, b]:
                    _accumulate(
                        slab[plane, a], matrix[a, b], fields[b, start : start + area], begun
                    )
                    begun = True


@kernel
def mix_from_slab(matrix: Array, fields: Array, add: bool, first: int, slab: Array) -> None:
    """Set the fields to, or increase them by, the adjoint of `mix_into_slab`."""
    area = slab.shape[2]
    for plane in range(len(slab)):
        start = (first + plane) * area
        for b in range(len(fields)):
            begun = add
            for a in range(slab.shape[1]):
                if matrix[a, b]:
                    _accumulate(
                        fields[b, start : start + area], matrix[a, b], slab[plane, a], begun
                    )
                    begun = True


@kernel
def displace_lattice(lattice: Array, positions: Array, first: int, slab: Array) -> None:
    """Add a slab of displacements to the lattice, whose y and z in each plane are given."""
    area = slab.shape[2]
    for plane in range(len(slab)):
        start = (first + plane) * area
        x, moved = slab.dtype.type((first + plane) / np.sqrt(area)), positions[0, start:]
        for i in range(area):
            moved[i] = x + slab[plane, 0, i]
        for axis in range(1, 3):
            moved = positions[axis, start:]
            for i in range(area):
                moved[i] = lattice[axis - 1, i] + slab[plane, axis, i]


@kernel
def tensor_invariants(tensor: Array, invariants: Array, first: int, slab: Array) -> None:
    """Keep a slab of T (xx, yy, zz, xy, xz, yz) in `tensor`, and write (tr T)^2 and tr(T T)."""
    area = slab.shape[2]
    for plane in range(len(slab)):
        t, kept = slab[plane], tensor[first + plane]
        start = (first + plane) * area
        squared_trace = invariants[0, start : start + area]
        trace_of_square = invariants[1, start : start + area]
        for i in range(area):
            trace = t[0, i] + t[1, i] + t[2, i]
            squared_trace[i] = trace * trace
        for i in range(area):
            off = t[3, i] * t[3, i] + t[4, i] * t[4, i] + t[5, i] * t[5, i]
            diagonal = t[0, i] * t[0, i] + t[1, i] * t[1, i] + t[2, i] * t[2, i]
            trace_of_square[i] = diagonal + off + off
        for component in range(6):
            for i in range(area):
                kept[component, i] = t[component, i]


@kernel
def tensor_invariants_pullback(
    tensor: Array, invariants_cot: Array, first: int, slab: Array
) -> None:
    """Write half the cotangent of T to the slab."""
    area = slab.shape[2]
    for plane in range(len(slab)):
        t, start = tensor[first + plane], (first + plane) * area
        trace_cot = invariants_cot[0, start : start + area]
        square_cot = invariants_cot[1, start : start + area]
        for component in range(3):
            diagonal, off = slab[plane, component], slab[plane, component + 3]
            for i in range(area):
                trace = t[0, i] + t[1, i] + t[2, i]
                diagonal[i] = trace_cot[i] * trace + square_cot[i] * t[component, i]
            for i in range(area):
                off[i] = (square_cot[i] + square_cot[i]) * t[component + 3, i]
