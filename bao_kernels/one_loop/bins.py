"""Shells of Fourier modes in a periodic box, and averages over them."""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import roots_legendre

# A mode this close below an edge, as a fraction, lies on it: tables round their edges.
_ON_EDGE = 2e-6


class Quadrature(NamedTuple):
    """The mean of f over bin i is Σ_j weights[i, j] f(k[i, j])."""

    k: np.ndarray
    weights: np.ndarray


class Shells:
    """The modes with k_lo ≤ k < k_hi, for each bin of a box whose side is in Mpc/h."""

    def __init__(self, k_lo: np.ndarray, k_hi: np.ndarray, box: float) -> None:
        fundamental = 2 * np.pi / box
        counts = _lattice_counts(int(k_hi.max() / fundamental) + 1)
        squares = np.flatnonzero(counts)[1:]
        self._k, self._counts = fundamental * np.sqrt(squares), counts[squares]
        first, last = np.searchsorted(self._k, np.array([k_lo, k_hi]) * (1 - _ON_EDGE))
        self._spans = [slice(*ends) for ends in zip(first, last, strict=True)]
        self._widest = float(np.max(k_hi - k_lo))

    @property
    def modes(self) -> np.ndarray:
        """The number of modes in each bin, counting both k and -k."""
        return np.array([self._counts[span].sum() for span in self._spans])

    @property
    def mean_k(self) -> np.ndarray:
        """The mean wavenumber of each bin's modes."""
        return np.array([self._counts[span] @ self._k[span] for span in self._spans]) / self.modes

    def quadrature(self) -> Quadrature:
        """Return a rule that averages polynomials exactly over the modes. No bin may be empty."""
        order = 3 + int(self._widest / 0.0045)  # Enough for the BAO wiggles.
        nodes, _ = roots_legendre(order)
        to_weights = np.linalg.inv(np.polynomial.legendre.legvander(nodes, order - 1))
        k, weights = [], []
        for span in self._spans:
            modes, counts = self._k[span], self._counts[span]
            centre, half = (modes[-1] + modes[0]) / 2, max((modes[-1] - modes[0]) / 2, 1e-9)
            values = np.polynomial.legendre.legvander((modes - centre) / half, order - 1)
            k.append(centre + half * nodes)
            weights.append(counts @ values @ to_weights / counts.sum())
        return Quadrature(np.array(k), np.array(weights))


def _lattice_counts(radius: int) -> np.ndarray:
    """Return how many integer vectors have each squared length up to radius²."""
    size = radius**2 + 1
    padded = fft.next_fast_len(3 * size, real=True)
    line = fft.rfft(np.bincount(np.arange(-radius, radius + 1) ** 2), padded)
    return np.rint(fft.irfft(line**3, padded)[:size])
