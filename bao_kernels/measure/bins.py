"""Shells of |k|, decided on the integer |n|^2 so that no rounding moves a mode."""

import numpy as np
from numpy.typing import ArrayLike

from bao_kernels.errors import InputError

_LARGEST_SQUARE = 2048**2


def sums_by_square(along_axis: np.ndarray, limit: int) -> np.ndarray:
    """Sum a(n_x) a(n_y) a(n_z) over all modes of each |n|^2, for an even a given at n >= 0."""
    sums = np.zeros(limit + 1)
    sums[0] = 1
    for _ in range(3):
        earlier, sums = sums, sums * along_axis[0]
        for n in range(1, int(np.sqrt(limit)) + 1):
            sums[n * n :] += 2 * along_axis[n] * earlier[: limit + 1 - n * n]
    return sums


def default_edges(box: float, limit: int) -> np.ndarray:
    """Return the edges of the shells [i - 1/2, i + 1/2) 2 pi / L that end within |n|^2 <= limit."""
    shells = int(np.sqrt(limit + 1) - 0.5)
    return (np.arange(shells + 1) + 0.5) * (2 * np.pi / box)


class Bins:
    """The shells [edge, next edge) of a periodic cube, in h/Mpc. Empty ones and k = 0 are left out.

    Attributes
    ----------
    k_lo, k_hi, k_mean, n_modes : arrays, one value per bin
        The counts include both k and -k.
    shell_k : array
        Every distinct |k| in the bins.
    squares : int array
        The |n|^2 of those.
    """

    def __init__(self, box: float, edges: ArrayLike) -> None:
        edges, fundamental = np.asarray(edges, float), 2 * np.pi / box
        if edges.ndim != 1 or len(edges) < 2 or not (edges[0] >= 0 and np.all(np.diff(edges) > 0)):
            raise InputError("Bins need two or more rising edges, none of them negative.")
        # A mode that is on an edge but for rounding belongs above it.
        first = np.maximum(np.ceil((edges / fundamental) ** 2 * (1 - 1e-12)), 1)
        if first[-1] > _LARGEST_SQUARE:
            raise InputError(f"The bins reach k = {edges[-1]:g} h/Mpc, beyond any mesh's Nyquist.")
        limit = int(first[-1]) - 1
        counts = sums_by_square(np.ones(limit + 1), limit)
        counts[: int(first[0])] = 0
        self.squares = np.flatnonzero(counts)
        if len(self.squares) == 0:
            raise InputError(
                f"No mode lies between k = {edges[0]:g} and {edges[-1]:g} h/Mpc; "
                f"the box's lowest is {fundamental:.4g}."
            )
        self.box, self.shell_k = box, fundamental * np.sqrt(self.squares)
        self._counts = counts[self.squares]
        bin_of_shell = np.searchsorted(first, self.squares, side="right") - 1
        filled, self._starts = np.unique(bin_of_shell, return_index=True)
        self.k_lo, self.k_hi = edges[filled], edges[filled + 1]
        self.n_modes = np.add.reduceat(self._counts, self._starts).astype(np.int64)
        self.k_mean = self.average(self.shell_k)

    def __len__(self) -> int:
        return len(self.n_modes)

    def average(self, values: np.ndarray) -> np.ndarray:
        """Return the mean over each bin's modes of values (..., shells), given at `shell_k`."""
        return np.add.reduceat(values * self._counts, self._starts, axis=-1) / self.n_modes

    def mean_of_sums(self, sums: np.ndarray) -> np.ndarray:
        """Return the mean over each bin's modes, from sums over all modes of each |n|^2."""
        return self.average(sums[self.squares] / self._counts)
