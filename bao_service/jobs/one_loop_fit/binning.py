"""Find the edges of a table's bins, and check them against its box."""

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.one_loop.bins import Shells
from bao_service.readers.measured_power import MeasuredPower
from bao_service.specs.one_loop_fit import MAX_K, Binned

_WIDEST = 0.1  # h/Mpc
_MATCH = 0.02  # Of a bin's width.
_REMEDY = "Set first_edge and bin_width, or give the table columns k_lo and k_hi."


def shells_of(table: MeasuredPower, binned: Binned, bins: np.ndarray) -> Shells:
    """Return the modes of the bins with these indices."""
    k_lo, k_hi = (edges[bins] for edges in _edges(table, binned))
    k = table.k[bins]
    inside = (k_lo <= k * 1.001) & (k <= k_hi * 1.001)
    if not inside.all() or (k_hi[:-1] > k_lo[1:] * 1.001).any() or max(k_hi - k_lo) > _WIDEST:
        raise InputError(
            f"The bins of {table.name} must hold their own k, not overlap, and be narrower than"
            f" {_WIDEST} h/Mpc. Check their edges."
        )
    shells = Shells(k_lo, k_hi, binned.box)
    modes = shells.modes
    if not modes.all():
        raise InputError(
            f"A box of {binned.box:g} Mpc/h has no mode in the bin at k = {k[modes.argmin()]:g} of"
            f" {table.name}. Check the box, and that k is in h/Mpc."
        )
    stated = table.extras["modes"][bins] if "modes" in table.extras else modes
    if abs(stated.sum() / modes.sum() - 1) > 0.05:
        raise InputError(
            f"{table.name} counts {stated.sum():,.0f} modes where a box of {binned.box:g} Mpc/h has"
            f" {modes.sum():,.0f}, with both k and -k. Check the box."
        )
    return shells


def require_reach(table: MeasuredPower, k_max: float) -> None:
    """Refuse a table that lacks a bin below k_max."""
    if 2 * table.k[-1] - table.k[-2] < k_max:
        raise InputError(f"{table.name} ends at k = {table.k[-1]:.3g}. Lower model.k_max.")


def _edges(table: MeasuredPower, binned: Binned) -> tuple[np.ndarray, np.ndarray]:
    k = table.k
    if binned.first_edge is not None and binned.bin_width is not None:
        width = binned.bin_width
        k_lo = binned.first_edge + width * np.floor((k - binned.first_edge) / width + 1e-6)
        return k_lo, k_lo + width
    if {"k_lo", "k_hi"} <= table.extras.keys():
        return table.extras["k_lo"], table.extras["k_hi"]

    known = k[: max(np.searchsorted(k, MAX_K), 3)]
    steps, width = np.arange(len(k) + 1), float(np.median(np.diff(known)))
    if width > _WIDEST or known[-1] > 2 * MAX_K:
        raise InputError(f"{table.name} is too coarse below k = {MAX_K}. Is k in h/Mpc?")
    # Either k is the mean over the modes, between whole or half multiples of the fundamental...
    unit = np.pi / binned.box
    snapped = unit * max(round(width / unit), 1)
    first = unit * round((known[-1] - (len(known) - 0.5) * snapped) / unit)
    edges = first + snapped * steps
    shells = Shells(edges[: len(known)], edges[1 : len(known) + 1], binned.box)
    if shells.modes.all() and np.abs(shells.mean_k - known).max() < _MATCH * width:
        return edges[:-1], edges[1:]
    # ...or it is the middle of even bins.
    width = (known[-1] - known[0]) / (len(known) - 1)
    if np.abs(np.diff(known) - width).max() < _MATCH * width:
        edges = k[0] + width * (steps - 0.5)
        return edges[:-1], edges[1:]
    raise InputError(f"Cannot tell the bins of {table.name} from its k and the box. {_REMEDY}")
