"""Check that positions fill a periodic cube. Wrapping wrong units would give plausible noise."""

import numpy as np

from bao_kernels.errors import InputError
from bao_service.readers.stored import require_finite

_MAX_OVERSHOOT = 0.05  # Of the side: room for unwrapped redshift-space shifts.
_SIDE_TOLERANCE = 0.003  # Of the side: how wrong the box can be unnoticed.

Bounds = tuple[float, float]
"""Every coordinate lies between these. If one is not finite, then neither is one of these."""


def find_origin(positions: np.ndarray, bounds: Bounds, box: float, scale: float) -> float:
    """Return the box's low corner, 0 or -box / 2, for (N, 3) positions in Mpc/h.

    `scale` has been applied, and serves to suggest a better one.
    """
    if not np.isfinite(bounds).all():
        require_finite(positions, "coordinate")
    sample = positions.take(np.random.default_rng(0).integers(len(positions), size=20_000), axis=0)
    # Each axis spans no less than the sample and no more than the bounds, which usually suffices.
    low, high = _extent(sample)
    doubt = max(box - (high - low).min(), bounds[1] - bounds[0] - box)
    for origin in (0.0, -box / 2):
        if doubt < _SIDE_TOLERANCE * box and _is_near(np.array([bounds]), box, origin).all():
            _check_no_holes(sample, len(positions), box, origin)
            return origin

    low, high = extent = _extent(positions)
    spans = high - low
    for origin in (0.0, -box / 2):
        if _is_near(extent, box, origin).all():
            if spans.min() > (1 - _MAX_OVERSHOOT) * box:
                _check_no_holes(sample, len(positions), box, origin)
            if all(_fills(positions[:, axis], spans[axis], origin, box) for axis in range(3)):
                return origin
    ranges = ", ".join(
        f"{a} {lo:.5g} to {hi:.5g}" for a, lo, hi in zip("xyz", low, high, strict=True)
    )
    raise InputError(
        f"The positions do not fit [data] box = {box:g}: they span {ranges}.\n"
        + (_stray_rows(positions, box) or _likely_cause(spans, box, scale, len(positions)))
    )


def _extent(positions: np.ndarray) -> np.ndarray:
    # NumPy reduces long rows many times faster than rows of three.
    for width in (512, 16):
        if whole := len(positions) // width * width:
            rows = positions[:whole].reshape(-1, 3 * width)
            extremes = np.concatenate([rows.min(axis=0), rows.max(axis=0)]).reshape(-1, 3)
            positions = np.concatenate([extremes, positions[whole:]])
    return np.array([positions.min(axis=0), positions.max(axis=0)], float)


def _is_near(points: np.ndarray, box: float, origin: float) -> np.ndarray:
    return (np.abs(points - (origin + box / 2)) <= (0.5 + _MAX_OVERSHOOT) * box).all(axis=1)


def _chance_gap(count: int) -> float:
    """Return the fraction of a side that `count` clustered points could leave empty by chance."""
    return max(_SIDE_TOLERANCE, 30 / count)


def _fills(x: np.ndarray, span: float, origin: float, box: float) -> bool:
    """Tell whether coordinates along one axis have the period `box`."""
    excess = span / box - 1
    if abs(excess) <= _chance_gap(len(x)):
        return True
    if excess > 0:
        # Unwrapped points thin out beyond the faces. A larger box stays at full density.
        outside = np.count_nonzero((x < origin) | (x > origin + box))
        return bool(outside < 0.5 * excess * len(x))
    # A lattice leaves a gap at the faces, but no wider than those between its planes.
    return bool(box - span <= 1.5 * np.diff(np.sort(x)).max())


def _check_no_holes(sample: np.ndarray, count: int, box: float, origin: float) -> None:
    """Refuse a sphere or a wedge that touches every face."""
    if box < 400 or count < 10_000:  # Voids or chance could then empty a cell.
        return
    cells = np.floor((sample - origin) * (4 / box)).astype(int) & 3
    counts = np.bincount(cells @ [16, 4, 1], minlength=64)
    if empty := np.count_nonzero(counts < 0.1 * counts.mean()):
        raise InputError(
            f"The positions leave {empty} of the box's 64 sub-cubes nearly empty. Only a filled"
            " periodic cube can be analysed, not a survey, a light cone or part of a snapshot."
        )


def _stray_rows(positions: np.ndarray, box: float) -> str | None:
    for origin in (0.0, -box / 2):
        strays = np.flatnonzero(~_is_near(positions, box, origin))
        if 0 < len(strays) <= 0.02 * len(positions):
            return (
                f"Only {len(strays)} of {len(positions)} rows lie far outside; the first is row"
                f" {strays[0]}, counting from 0. Remove placeholders, and wrap real positions."
            )
    return None


def _likely_cause(spans: np.ndarray, box: float, scale: float, count: int) -> str:
    side = spans.max()
    tolerance = min(0.2, max(0.01, _chance_gap(count)))
    if side == 0 or spans.min() < (1 - tolerance) * side:
        return (
            "The axes differ, and only a filled cube can be analysed."
            " Check [data] columns, and whether this is a slab or a non-cubic box."
        )
    if abs(side / box - 1) < _SIDE_TOLERANCE:
        return f"Shift them to run from 0 to {box:g}, or from {-box / 2:g} to {box / 2:g}."
    needed = scale * box / side
    for name, factor in (("Mpc/h", 1), ("kpc/h", 1e-3), ("units of the box", box), ("Gpc/h", 1e3)):
        if factor != scale and abs(needed / factor - 1) < tolerance:
            return f"They look to be in {name}: set [data] scale = {factor:g}."
    unit = "Mpc" if 0.55 < needed < 0.85 else "kpc" if 0.55 < 1e3 * needed < 0.85 else None
    cause = f"If they are in {unit} without h" if unit else "If they are in another unit"
    return (
        f"{cause}, set [data] scale to its exact value, near {needed:.3g};"
        f" otherwise set [data] box to the true side, near {side:.4g}."
    )
