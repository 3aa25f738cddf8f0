"""Node-by-node work on slabs (planes, fields, n * n) and stored fields (fields, n ** 3)."""

import numpy as np

from bao_kernels.native.compile import kernel

Array = np.ndarray


@kernel
def mix_into_slab(matrix: Array, fields: Array, first: int, slab: Array) -> None:
    """Set slab[:, a] to the sum over b of matrix[a, b] fields[b]."""
    area = slab.shape[2]
    for plane in range(len(slab)):
        start = (first + plane) * area
        for a in range(slab.shape[1]):
            target, fresh = slab[plane, a], True
            for b in range(len(fields)):
                factor, source = matrix[a, b], fields[b, start : start + area]
                if factor == 0:
                    continue
                if fresh:
                    for i in range(area):
                        target[i] = factor * source[i]
                else:
                    for i in range(area):
                        target[i] += factor * source[i]
                fresh = False


@kernel
def mix_from_slab(matrix: Array, fields: Array, add: bool, first: int, slab: Array) -> None:
    """Set the fields to, or increase them by, the adjoint of `mix_into_slab`."""
    area = slab.shape[2]
    for plane in range(len(slab)):
        start = (first + plane) * area
        for b in range(len(fields)):
            target, fresh = fields[b, start : start + area], not add
            for a in range(slab.shape[1]):
                factor, source = matrix[a, b], slab[plane, a]
                if factor == 0:
                    continue
                if fresh:
                    for i in range(area):
                        target[i] = factor * source[i]
                else:
                    for i in range(area):
                        target[i] += factor * source[i]
                fresh = False


@kernel
def displace_lattice(size: int, positions: Array, first: int, slab: Array) -> None:
    """Add a slab of displacements to the lattice, in units of the box."""
    nodes = (np.arange(size) / size).astype(slab.dtype)
    for plane in range(len(slab)):
        x = first + plane
        for y in range(size):
            row, at = np.uintp(y * size), np.uintp((x * size + y) * size)
            for axis in range(2):
                node = nodes[y] if axis else nodes[x]
                for z in range(np.uintp(size)):
                    positions[axis, at + z] = node + slab[plane, axis, row + z]
            for z in range(np.uintp(size)):
                positions[2, at + z] = nodes[z] + slab[plane, 2, row + z]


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
