"""Integrals over a spectrum, done exactly for each of the complex power laws that sum to it.

P(k) = Σ c k^(BIAS + iη), with the c from one FFT in ln k. Integrals that diverge at small q for
such a power law take their analytic continuation. That drops exactly the terms in σv², the
response to uniform flows, which cancel in every observable.
"""

from functools import cache

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline
from scipy.special import gamma, rgamma

from bao_kernels.cosmology import LinearSpectrum

# Midway between the poles at -1 and -3, but off -2, where the propagator kernels are 0 / 0.
BIAS = -1.9
_POINTS = 1024
_LOG_K = np.linspace(np.log(1e-5), np.log(1e4), _POINTS, endpoint=False)
STEP = float(_LOG_K[1] - _LOG_K[0])

K = np.exp(_LOG_K)
"""The wavenumbers at which spectra are sampled and returned."""
R = K / (K[0] * K[-1])
"""The separations, in Mpc/h, at which correlation functions are returned."""
EXPONENTS = BIAS + 2j * np.pi * fft.rfftfreq(_POINTS, STEP)


def _ramp(x: np.ndarray) -> np.ndarray:
    x = np.clip(x, 0, 1)
    return x - np.sin(2 * np.pi * x) / (2 * np.pi)


# Without these tapers, the table's ends and its highest frequencies ring.
_WINDOW = _ramp((_LOG_K - _LOG_K[0]) / 1.5) * _ramp((_LOG_K[-1] - _LOG_K) / 1.5) * K**-BIAS
_FILTER = _ramp(np.linspace(4, 0, len(EXPONENTS)))


class PowerLaws:
    """A spectrum as a sum of power laws. `power` holds its values at `K`."""

    def __init__(self, spectrum: LinearSpectrum) -> None:
        self.power = spectrum(K)
        self._coefficients = fft.rfft(self.power * _WINDOW) * _FILTER

    def integral(self, integrand: np.ndarray) -> float:
        """Return ∫dq f(q), given f at `K`."""
        return STEP * float(K @ integrand)

    def convolved(self, mellin: np.ndarray) -> np.ndarray:
        """Return Σ c M k^(BIAS + iη) at `K`, given rows of M at `EXPONENTS`."""
        return fft.irfft(self._coefficients * mellin) * K**BIAS

    def correlations(self, orders: tuple[tuple[int, int], ...]) -> np.ndarray:
        """Return ∫dq q^(2+n) P j_ℓ(qr) / 2π² at `R` for each (ℓ, n); less ξ(0) for (0, -2)."""
        mellin, radial = _correlation_plan(orders)
        return fft.irfft(np.conj(self._coefficients * mellin)) * radial


def fourier_transform(products: np.ndarray) -> np.ndarray:
    """Return 4π ∫dr r² j0(kr) f(r) at `K`, for rows f that scale as two `correlations`, n = 0."""
    radial, mellin, spectral = _fourier_plan()
    return fft.irfft(np.conj(fft.rfft(products * radial) * mellin)) * spectral


def interpolate(values: np.ndarray, k: np.ndarray) -> np.ndarray:
    """Return rows tabulated at `K` at other wavenumbers."""
    first, last = np.searchsorted(K, [k.min(), k.max()])
    near = slice(first - 8, last + 8)
    return CubicSpline(_LOG_K[near], values[..., near], axis=-1)(np.log(k))


def _bessel_mellin(ell: int, s: np.ndarray) -> np.ndarray:
    """Return ∫dx x^(s-1) j_ℓ(x), with the phase between the first points of `K` and `R`."""
    shift = np.exp(-1j * s.imag * np.log(K[0] * R[0]))
    return 2 ** (s - 2) * np.sqrt(np.pi) * gamma((ell + s) / 2) * rgamma((3 + ell - s) / 2) * shift


@cache
def _correlation_plan(orders: tuple[tuple[int, int], ...]) -> tuple[np.ndarray, np.ndarray]:
    mellin = [_bessel_mellin(ell, 3 + n + EXPONENTS) for ell, n in orders]
    radial = [R ** -(3 + n + BIAS) / (2 * np.pi**2) for _, n in orders]
    return np.array(mellin), np.array(radial)


@cache
def _fourier_plan() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    slope = -2 * (3 + BIAS)
    mellin = _bessel_mellin(0, 3 + slope + 1j * EXPONENTS.imag) * _FILTER
    return R**-slope, mellin, 4 * np.pi * K ** -(3 + slope)
