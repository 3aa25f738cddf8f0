"""Assignment windows as piecewise polynomials, so that one kernel serves them all."""

from dataclasses import dataclass
from math import comb, factorial
from typing import Self

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, legendre
from scipy.special import i0

from bao_kernels.errors import InputError

SPLINE_WIDTHS = {"ngp": 1, "cic": 2, "tsc": 3, "pcs": 4}
_WIDEST = 16


@dataclass(frozen=True)
class Window:
    """A separable window. A particle with offset t in [-1/2, 1/2) gives its node j the weight

    polyval(coefficients[:, j], t), and that node lies j - (width - 1) / 2 - t cells away.
    """

    coefficients: np.ndarray

    @property
    def width(self) -> int:
        return self.coefficients.shape[1]

    @classmethod
    def spline(cls, name: str) -> Self:
        """Return the B-spline "ngp", "cic", "tsc" or "pcs"."""
        if name not in SPLINE_WIDTHS:
            raise InputError(f"Unknown window {name!r}: use one of {', '.join(SPLINE_WIDTHS)}.")
        width = SPLINE_WIDTHS[name]
        coefficients = np.zeros((width, width))
        for node in range(width):
            for knot in range(node + 1):
                ramp = Polynomial([node - knot + 0.5, -1]) ** (width - 1)
                coefficients[::-1, node] += (-1) ** knot * comb(width, knot) * ramp.coef
        return cls(coefficients / factorial(width - 1))

    @classmethod
    def kaiser_bessel(cls, width: int, band: float) -> Self:
        """Return the window for modes up to `band` cycles per cell (below 1/2).

        The edge value is subtracted and the pieces meet exactly, so that the deposit is
        continuous in the positions, as Hamiltonian dynamics needs.
        """
        shape = np.pi * np.sqrt((width * (1 - band)) ** 2 - 0.8)  # Beatty et al. 2005.
        degree = width + 1
        offsets = np.cos(np.pi * np.arange(degree + 1) / degree) / 2
        coefficients = np.empty((degree + 1, width))
        for node in range(width):
            distance = (2 * node - (width - 1) - 2 * offsets) / width
            values = (i0(shape * np.sqrt(np.maximum(1 - distance**2, 0))) - 1) / i0(shape)
            piece = Chebyshev.fit(offsets, values, degree).convert(kind=Polynomial)
            coefficients[::-1, node] = piece.coef
        return cls(coefficients)

    @classmethod
    def for_tolerance(cls, tolerance: float, band: float) -> Self:
        """Return the narrowest Kaiser-Bessel window with this relative error at every mode."""
        for width in range(2, _WIDEST + 1):
            window = cls.kaiser_bessel(width, band)
            if window.aliasing(band) <= tolerance:
                return window
        raise InputError(f"No assignment window reaches a tolerance of {tolerance:g}.")

    def transform(self, frequency: np.ndarray) -> np.ndarray:
        """Return the Fourier transform along one axis, at frequencies in cycles per cell."""
        return self._response(frequency)[0].real

    def aliasing(self, band: float) -> float:
        """Bound the relative rms error of any mode in the band, for uncorrelated particles."""
        mean, scatter = self._response(np.linspace(0, band, 16))
        return float(np.sqrt(3) * np.max(scatter / np.abs(mean)))

    def _response(self, frequency: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and rms scatter, over offsets, of one particle's transform."""
        points, weights = legendre.leggauss(32)
        offsets = points[:, None] / 2
        distances = np.arange(self.width) - (self.width - 1) / 2 - offsets
        phases = np.exp(-2j * np.pi * np.multiply.outer(frequency, distances))
        response = (np.polyval(self.coefficients, offsets) * phases).sum(axis=-1)
        mean = response @ weights / 2
        return mean, np.sqrt(np.abs(response - mean[..., None]) ** 2 @ weights / 2)
