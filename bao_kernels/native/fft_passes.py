"""The copies between the three passes of a pruned real FFT.

FFTW is fastest on contiguous lines, so each pass is preceded by a transpose, and derivatives are
applied on the way. Arrays are flat, with complex numbers interleaved. With h the largest kept
|n_i|, a transform to real space goes

    packed modes -> (n_z, n_y, n_x) -FFT-> mixed (x, n_z, n_y) -FFT-> (x, y, n_z) -FFT-> (x, y, z)

and only lines with |n_y|, n_z <= h exist. The last pass does two real lines at once, as the real
and imaginary parts of a complex one. Each kernel also applies its own adjoint.
"""

import numpy as np

from bao_kernels.native.compile import helper, kernel
from bao_kernels.native.simd import (
    TILE,
    load,
    pairs,
    prefetch,
    store,
    swap_pairs,
    transpose_tile,
    zeros,
)

_LANES = 2 * TILE
_AHEAD = 1024  # Scalars.
Array = np.ndarray


@helper
def _transpose(
    source: Array, start: int, stride: int, target: Array, target_start: int, target_stride: int,
    rows: int, columns: int,
) -> None:  # fmt: skip
    """Transpose rows x columns complex numbers; the last tile overlaps the one before it."""
    for next_column in range(0, columns, TILE):
        column = min(next_column, columns - TILE)
        for next_row in range(0, rows, TILE):
            row = min(next_row, rows - TILE)
            transpose_tile(
                source, start + row * stride + 2 * column, stride,
                target, target_start + column * target_stride + 2 * row, target_stride,
            )  # fmt: skip


@helper
def _scale(
    source: Array, start: int, factors: Array, factor_start: int, target: Array, target_start: int,
    count: int, add: bool,
) -> None:  # fmt: skip
    """Set `count` scalars of the target to, or increase them by, source x factors."""
    if count < _LANES:
        for i in range(0, count, 2):
            pair = load(source, start + i, 2) * load(factors, factor_start + i, 2)
            store(
                target, target_start + i, pair + load(target, target_start + i, 2) if add else pair
            )
        return
    # The last vector overlaps the one before it, so it is read before that is written.
    end = count - _LANES
    last = load(source, start + end, _LANES) * load(factors, factor_start + end, _LANES)
    if add:
        last = last + load(target, target_start + end, _LANES)
    for i in range(0, end, _LANES):
        value = load(source, start + i, _LANES) * load(factors, factor_start + i, _LANES)
        if add:
            value = value + load(target, target_start + i, _LANES)
        store(target, target_start + i, value)
    store(target, target_start + end, last)


@helper
def _clear(array: Array, start: int, count: int) -> None:
    for i in range(np.uintp(start), np.uintp(start + count)):
        array[i] = 0


@helper
def _unpack_line(
    packed: Array,
    zero: int,
    low: int,
    high: int,
    powers: Array,
    power: int,
    lines: Array,
    line: int,
) -> None:
    """Write n^power times the coefficients low..high (n = 0 at `zero`) to a line in FFT order."""
    length = powers.shape[1]
    first = max(low, 0)
    gap_start, gap_stop = 2 * (high + 1) if first == 0 else 0, length + 2 * min(low, 0)
    for i in range(gap_start - gap_start % _LANES, gap_stop, _LANES):
        store(lines, line + min(i, length - _LANES), zeros(lines, _LANES))
    _scale(
        packed, zero + 2 * first, powers, power * length + 2 * first,
        lines, line + 2 * first, 2 * (high + 1 - first), False,
    )  # fmt: skip
    if low < 0:
        wrapped = length + 2 * low
        _scale(
            packed, zero + 2 * low, powers, power * length + wrapped,
            lines, line + wrapped, -2 * low, False,
        )  # fmt: skip


@helper
def _pack_line(
    packed: Array, zero: int, low: int, high: int, powers: Array, power: int, lines: Array,
    line: int, add: bool,
) -> None:  # fmt: skip
    length = powers.shape[1]
    first = max(low, 0)
    _scale(
        lines, line + 2 * first, powers, power * length + 2 * first,
        packed, zero + 2 * first, 2 * (high + 1 - first), add,
    )  # fmt: skip
    if low < 0:
        wrapped = length + 2 * low
        _scale(
            lines, line + wrapped, powers, power * length + wrapped,
            packed, zero + 2 * low, -2 * low, add,
        )  # fmt: skip


@kernel
def move_x_lines(
    packed: Array, runs: Array, stems: Array, powers: Array, first: int, count: int, lines: Array,
    to_lines: bool,
) -> None:  # fmt: skip
    """Copy the planes n_z = first.. of the packed modes to lines along n_x, or add them back.

    `runs[n_z, row]` is (index of n_x = 0, lowest n_x, highest n_x), and each of the `stems` is
    (which packed field, power of n_x, whether an earlier stem has the same field).
    """
    line = 0
    for plane in range(first, first + count):
        for stem in range(len(stems)):
            field, power, repeated = stems[stem, 0], stems[stem, 1], stems[stem, 2] != 0
            for row in range(runs.shape[1]):
                zero = field * packed.shape[1] + 2 * runs[plane, row, 0]
                low, high = runs[plane, row, 1], runs[plane, row, 2]
                if to_lines:
                    _unpack_line(packed, zero, low, high, powers, power, lines, line)
                else:
                    _pack_line(packed, zero, low, high, powers, power, lines, line, repeated)
                line += powers.shape[1]


@kernel
def turn_x_lines(lines: Array, first: int, count: int, mixed: Array, to_mixed: bool) -> None:
    """Transpose between lines along x and `mixed`, of shape (x, stem, n_z, 2 rows)."""
    size, stems, planes, width = mixed.shape
    stride, rows = stems * planes * width, width // 2
    line = 0
    for plane in range(first, first + count):
        for stem in range(stems):
            start = (stem * planes + plane) * width
            for next_x in range(0, size, TILE):
                x = min(next_x, size - TILE)
                for row in range(0, rows, TILE):
                    here, there = line + 2 * (row * size + x), start + x * stride + 2 * row
                    for ahead in range(TILE, 2 * TILE):  # The CPU cannot guess such long strides.
                        prefetch(mixed, there + ahead * stride)
                    if to_mixed:
                        transpose_tile(lines, here, 2 * size, mixed, there, stride)
                    else:
                        transpose_tile(mixed, there, stride, lines, here, 2 * size)
            line += 2 * size * rows


@kernel
def move_y_lines(
    mixed: Array, fields: Array, powers: Array, first: int, count: int, lines: Array, to_lines: bool
) -> None:
    """Copy the planes x = first.. of `mixed` to lines along n_y, or add them back.

    Each of the `fields` is (stem, power of n_y, whether an earlier field has the same stem).
    """
    _, stems, planes, width = mixed.shape
    reach = planes - 1
    line = 0
    for x in range(first, first + count):
        for field in range(len(fields)):
            stem, power, repeated = fields[field, 0], fields[field, 1], fields[field, 2] != 0
            for plane in range(planes):
                zero = ((x * stems + stem) * planes + plane) * width + 2 * reach
                for i in range(0, width, _LANES):
                    prefetch(mixed, zero + _AHEAD + i)
                if to_lines:
                    _unpack_line(mixed, zero, -reach, reach, powers, power, lines, line)
                else:
                    _pack_line(mixed, zero, -reach, reach, powers, power, lines, line, repeated)
                    for i in range(2 * planes, width - 2 * reach, 2):  # It could hold denormals.
                        store(mixed, zero + i, zeros(mixed, 2))
                line += powers.shape[1]


@helper
def _blend(
    source: Array, first: int, second: int, matrices: Array, row: int, target: Array, start: int,
    length: int,
) -> None:  # fmt: skip
    """Write one line: two rows of a real 4 x 4 matrix, applied to two lines of complex numbers."""
    real, imag = matrices[row], matrices[row + 1]
    a_same, a_crossed = pairs(real[0], imag[1], _LANES), pairs(real[1], imag[0], _LANES)
    b_same, b_crossed = pairs(real[2], imag[3], _LANES), pairs(real[3], imag[2], _LANES)
    for next_i in range(0, length, _LANES):
        i = min(next_i, length - _LANES)
        a, b = load(source, first + i, _LANES), load(source, second + i, _LANES)
        value = a * a_same + swap_pairs(a) * a_crossed + b * b_same + swap_pairs(b) * b_crossed
        store(target, start + i, value)


@kernel
def turn_y_lines(
    y_lines: Array, matrices: Array, fields: int, count: int, strip: Array, z_lines: Array,
    to_z_lines: bool,
) -> None:  # fmt: skip
    """Pair each y with y + n / 2, complete the negative n_z, and transpose to (y, n_z); or back.

    For each field and n_z, four rows of `matrices` map the pair to the values at n_z and -n_z.
    """
    size, planes = len(strip), len(matrices) // (4 * fields)
    if to_z_lines:
        _clear(strip.reshape(-1), planes * size, (size - 2 * planes + 1) * size)
    for item in range(count * fields):
        if not to_z_lines:
            _transpose(z_lines, item * size * size, 2 * size, strip, 0, size, size // 2, size)
        for n_z in range(planes):
            row = 4 * (item % fields * planes + n_z)
            line = (item * planes + n_z) * 2 * size
            direct, mirror = n_z * size, (size - n_z if n_z else 0) * size
            if to_z_lines:  # The mirror goes first: at n_z = 0 it is empty, and is overwritten.
                _blend(y_lines, line, line + size, matrices, row + 2, strip, mirror, size)
                _blend(y_lines, line, line + size, matrices, row, strip, direct, size)
            else:
                _blend(strip, direct, mirror, matrices, row, y_lines, line, size)
                _blend(strip, direct, mirror, matrices, row + 2, y_lines, line + size, size)
        if to_z_lines:
            _transpose(strip, 0, size, z_lines, item * size * size, 2 * size, size, size // 2)
