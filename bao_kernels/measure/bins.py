"""Shells of |k|, decided on the integer |n|^2 so that no rounding moves a mode."""

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from bao_kernels.errors import InputError

_LARGEST_SQUARE = 2048**2
_MU_POINTS = 8
_K_SPACING = 0.005  # h/Mpc. A bin has one point in k for each such width, and two more.


def sums_by_square(along_axis: np.ndarray, limit: int, moment: int = 0) -> np.ndarray:
    """Sum a(n_x) a(n_y) a(n_z) n_z^moment over all modes of each |n|^2.

    The even function a is given at n >= 0.
    """
    along_z = along_axis * np.arange(len(along_axis), dtype=float) ** moment
    return _sums_over_axes([along_axis, along_axis, along_z], limit)


def _sums_over_axes(factors: list[np.ndarray], limit: int) -> np.ndarray:
    sums = np.zeros(limit + 1)
    sums[0] = 1
    for factor in factors:
        earlier, sums = sums, sums * factor[0]
        for n in range(1, int(np.sqrt(limit)) + 1):
            sums[n * n :] += 2 * factor[n] * earlier[: limit + 1 - n * n]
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

    def quadrature(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return points k and mu^2 (bins, points), and weights (bins, 5, points).

        Weights j turn a smooth function at the points into its mean, times mu^2j, over the bin's
        actual modes. They do so by interpolation, so their number does not grow with the box.
        """
        limit, widths = int(self.squares[-1]), self.k_hi - self.k_lo
        along = np.arange(int(np.sqrt(limit)) + 1)
        in_plane = _sums_over_axes([np.ones(len(along))] * 2, limit)
        x = legendre.leggauss(2 + max(round(widths.max() / _K_SPACING), 1))[0]
        mu2 = legendre.leggauss(2 * _MU_POINTS)[0][_MU_POINTS:] ** 2
        weights = []
        for index, squares in enumerate(np.split(self.squares, self._starts[1:])):
            across = squares[:, None] - along**2
            counts = np.where(across >= 0, in_plane[np.maximum(across, 0)], 0) * (2 - (along == 0))
            shell, ring = np.nonzero(counts)
            ring_mu2 = ring**2 / squares[shell]
            ring_k = self.shell_k[self._starts[index] + shell]
            in_k = _interpolation(x, 2 * (ring_k - self.k_lo[index]) / widths[index] - 1)
            in_mu = _interpolation(2 * mu2 - 1, 2 * ring_mu2 - 1)
            moments = counts[shell, ring] * ring_mu2 ** np.arange(5)[:, None]
            weights.append((moments[:, None] * in_k.T @ in_mu).reshape(5, -1) / self.n_modes[index])
        k = self.k_lo[:, None] + widths[:, None] * np.repeat((x + 1) / 2, _MU_POINTS)
        return k, np.broadcast_to(np.tile(mu2, len(x)), k.shape), np.array(weights)


def _interpolation(nodes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the weights (points, nodes) of the polynomial through nodes within -1 to 1."""
    degree = len(nodes) - 1
    return legendre.legvander(points, degree) @ np.linalg.inv(legendre.legvander(nodes, degree))
