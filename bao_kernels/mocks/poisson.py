"""Discrete tracers drawn from a field (Babić et al., section 6.1)."""

import numpy as np

from bao_kernels.errors import InputError


def poisson_catalogue(
    delta: np.ndarray, box: float, density: float, rng: np.random.Generator
) -> np.ndarray:
    """Return (N, 3) positions in [0, box), in single precision, with mean `density` in (h/Mpc)^3.

    Each node of the n^3 overdensity gets a Poisson number of tracers, spread evenly over the cell
    around it, so their signal carries the NGP window. Cells with 1 + delta < 0 stay empty, and
    the others are scaled down together to keep the mean density.
    """
    if not 0 < density < np.inf:
        raise InputError(f"The number density must be positive and finite, not {density}.")
    size, expected = len(delta), np.maximum(1 + delta, 0, dtype=float)
    expected *= density * box**3 / expected.sum()
    counts = rng.poisson(expected).reshape(size, -1)
    positions = np.empty((counts.sum(), 3), np.float32)
    y_and_z, start = np.indices((size, size)).reshape(2, -1).T, 0
    for x, plane in enumerate(counts):
        cells = rng.random((plane.sum(), 3)) - 0.5
        cells[:, 0] += x
        cells[:, 1:] += np.repeat(y_and_z, plane, axis=0)
        cells[cells < 0] += size
        positions[start : start + len(cells)] = cells * (box / size)
        start += len(cells)
    positions[positions >= box] = 0  # Rounding can reach the far face.
    return positions


def empty_fraction(delta: np.ndarray) -> float:
    """Return the fraction of the cells that `poisson_catalogue` leaves empty, as 1 + delta < 0."""
    return float(np.mean(delta < -1))
