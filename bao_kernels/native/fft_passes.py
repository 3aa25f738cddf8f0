"""The copies between the three passes of a pruned real FFT.

FFTW is fastest on contiguous lines, so each pass is preceded by a transpose, and derivatives are
applied on the way. Arrays are flat, with complex numbers interleaved. With h the largest kept
|n_i|, a transform to real space goes

    packed modes -> (n_z, n_y, n_x) -FFT-> mixed (x, n_z, n_y) -FFT-> (x, y, n_z) -FFT-> (x, y, z)

and only lines with |n_y|, n_z <= h exist. The last pass has half the length: it yields even z as
real parts and odd z as imaginary parts. Each kernel's adjoint stands below it.
"""

import numpy as np

from bao_kernels.native.compile import helper, kernel
from bao_kernels.native.simd import TILE, load, pairs, store, swap_pairs, transpose_tile

_LANES = 2 * TILE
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
    whole = count - count % _LANES
    for i in range(0, whole, _LANES):
        value = load(source, start + i, _LANES) * load(factors, factor_start + i, _LANES)
        if add:
            value = value + load(target, target_start + i, _LANES)
        store(target, target_start + i, value)
    for i in range(whole, count, 2):
        last = load(source, start + i, 2) * load(factors, factor_start + i, 2)
        if add:
            last = last + load(target, target_start + i, 2)
        store(target, target_start + i, last)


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
    _clear(lines, line, length)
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
            if to_mixed:
                _transpose(lines, line, 2 * size, mixed, start, stride, rows, size)
            else:
                _transpose(mixed, start, stride, lines, line, 2 * size, size, rows)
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
                if to_lines:
                    _unpack_line(mixed, zero, -reach, reach, powers, power, lines, line)
                else:
                    _pack_line(mixed, zero, -reach, reach, powers, power, lines, line, repeated)
                line += powers.shape[1]


@helper
def _butterfly(
    source: Array, start: int, mirror: int, factors: Array, factor: int, target: Array,
    target_start: int, length: int,
) -> None:  # fmt: skip
    """Set a line to p a + q conj(b), for lines a and b and the complex numbers (p, q)."""
    p_real, p_imag = factors[factor], factors[factor + 1]
    q_real, q_imag = factors[factor + 2], factors[factor + 3]
    p_cross, q_direct = pairs(-p_imag, p_imag, _LANES), pairs(q_real, -q_real, _LANES)
    for next_i in range(0, length, _LANES):
        i = min(next_i, length - _LANES)
        a, b = load(source, start + i, _LANES), load(source, mirror + i, _LANES)
        value = a * p_real + b * q_direct + swap_pairs(a) * p_cross + swap_pairs(b) * q_imag
        store(target, target_start + i, value)


@kernel
def y_to_z_lines(
    y_lines: Array, twiddles: Array, fields: int, planes: int, count: int, strip: Array,
    z_lines: Array,
) -> None:  # fmt: skip
    """Combine n_z with its mirror for the half-length pass, and transpose to (y, n_z)."""
    half = len(twiddles) // (4 * fields)
    size, length = 2 * half, 4 * half
    for item in range(count * fields):
        start, factors = item * planes * length, item % fields * 4 * half
        for next_row in range(0, half, TILE):
            first = min(next_row, half - TILE)
            for row in range(first, first + TILE):
                # Absent lines have zero factors, so any line can stand in for them.
                line, mirror = min(row, planes - 1), min(half - row if row else 0, planes - 1)
                _butterfly(
                    y_lines, start + line * length, start + mirror * length,
                    twiddles, factors + 4 * row, strip, (row - first) * length, length,
                )  # fmt: skip
            _transpose(strip, 0, length, z_lines, item * size * size + 2 * first, size, TILE, size)


@kernel
def z_to_y_lines(
    y_lines: Array, twiddles: Array, fields: int, planes: int, count: int, strip: Array,
    z_lines: Array,
) -> None:  # fmt: skip
    half = len(twiddles) // (4 * fields)
    size, length = 2 * half, 4 * half
    for item in range(count * fields):
        factors = item % fields * 4 * half
        _transpose(z_lines, item * size * size, size, strip, 0, length, size, half)
        for row in range(planes):
            _butterfly(
                strip, row * length, (half - row if row else 0) * length,
                twiddles, factors + 4 * row, y_lines, (item * planes + row) * length, length,
            )  # fmt: skip
