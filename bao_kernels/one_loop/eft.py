"""The matter spectrum of the effective field theory, with damped BAO wiggles."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import roots_legendre, spherical_jn

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.cosmology.eisenstein_hu import no_wiggle_shape
from bao_kernels.cosmology.parameters import Parameters
from bao_kernels.one_loop import fftlog
from bao_kernels.one_loop.loops import loop_integrals

_NODES, _WEIGHTS = roots_legendre(64)


class Damping(NamedTuple):
    """How the wiggles are separated and damped. None of it is known to be the paper's choice."""

    bao_scale: float = 110.0
    """ℓ in Mpc/h."""
    k_split: float = 0.2
    """Displacements up to this wavenumber, in h/Mpc, damp the wiggles."""
    smoothing: float = 0.25
    """The width in log10 k of the Gaussian that removes the wiggles."""
    bias_loops: bool = True
    """Whether the bias loops also run over the damped spectrum."""


def eft_terms(
    spectrum: LinearSpectrum, cosmology: Parameters, k: np.ndarray, damping: Damping
) -> dict[str, np.ndarray]:
    """Return the `loop_integrals`, the damped "linear" spectrum, and "matter".

    The counterterm -2 cs² k² × "linear" is left for the caller to add.
    """
    smooth = smooth_spectrum(spectrum, cosmology, damping.smoothing)
    sigma2 = damping_scale_squared(smooth, damping)

    def damped(q: np.ndarray) -> np.ndarray:
        broad_band = smooth(q)
        return broad_band + np.exp(-(q**2) * sigma2) * (spectrum(q) - broad_band)

    loops = loop_integrals(fftlog.PowerLaws(LinearSpectrum(fftlog.K, damped(fftlog.K))), k)
    leading = damped(k)
    matter = leading + k**2 * sigma2 * (leading - smooth(k)) + loops["p22"] + loops["p13"]
    if not damping.bias_loops:
        loops = loop_integrals(fftlog.PowerLaws(spectrum), k)
    return {**loops, "linear": leading, "matter": matter}


def smooth_spectrum(
    spectrum: LinearSpectrum, cosmology: Parameters, smoothing: float
) -> LinearSpectrum:
    """Remove the wiggles by smoothing the ratio to the Eisenstein-Hu spectrum."""
    shape = no_wiggle_shape(fftlog.K, cosmology)
    width = smoothing * np.log(10) / fftlog.STEP
    ratio = gaussian_filter1d(spectrum(fftlog.K) / shape, width, mode="nearest", truncate=6)
    return LinearSpectrum(fftlog.K, ratio * shape)


def damping_scale_squared(smooth: LinearSpectrum, damping: Damping) -> float:
    """Return Σ² in (Mpc/h)², the dispersion of displacements across the BAO scale."""
    q = damping.k_split * (_NODES + 1) / 2
    x = q * damping.bao_scale
    integrand = smooth(q) * (1 - spherical_jn(0, x) + 2 * spherical_jn(2, x))
    return float(damping.k_split / 2 * _WEIGHTS @ integrand / (6 * np.pi**2))
