"""The matter spectrum of Galilean-invariant renormalised perturbation theory (gRPT).

P_mm = eˣ (1 + p13 / P) [(1 - x) P + p22], where p13 and p22 are the one-loop terms without
uniform flows. x(k) makes the same formula exact for Zel'dovich dynamics.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.special import eval_legendre, expit, lambertw, roots_legendre, spherical_jn

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.one_loop import fftlog
from bao_kernels.one_loop.loops import checked_inputs, loop_integrals

_ANGLES = 10  # Over half the sphere, so multipoles up to ℓ = 18.
_BLOCK = 16  # Wavenumbers at a time, which keeps the integrand in the cache.


def grpt_power(k_table: ArrayLike, p_table: ArrayLike, k: ArrayLike) -> np.ndarray:
    """Return the nonlinear matter spectrum at `k`, given a table of the linear one.

    k is in h/Mpc and power in (Mpc/h)³. There are no free parameters.
    """
    spectrum, k = checked_inputs(k_table, p_table, k)
    return grpt_terms(spectrum, k.ravel())["matter"].reshape(k.shape)


def grpt_terms(spectrum: LinearSpectrum, k: np.ndarray) -> dict[str, np.ndarray]:
    """Return the `loop_integrals`, "linear", and the gRPT spectrum as "matter"."""
    laws, linear = fftlog.PowerLaws(spectrum), spectrum(k)
    loops = loop_integrals(laws, k)
    rho = loops["zeldovich"] / linear
    zeldovich = zeldovich_power(laws, k, linear, loops["zeldovich"])
    # Solve eˣ (1 - x + ρ) = P_ZA / P for x < ρ. At low k there may be no root; ρ is then nearest.
    argument = -np.exp(-1 - rho) * zeldovich / linear
    has_root = argument > -np.exp(-1) + 1e-14
    x = rho + np.where(has_root, 1 + lambertw(np.where(has_root, argument, -0.1), -1).real, 0)
    matter = np.exp(x) * (1 + loops["p13"] / linear) * ((1 - x) * linear + loops["p22"])
    return {**loops, "linear": linear, "matter": matter}


def zeldovich_power(
    laws: fftlog.PowerLaws, k: np.ndarray, linear: np.ndarray, one_loop: np.ndarray
) -> np.ndarray:
    """Return e^-y ∫d³r e^(ik·r) (e^A - 1), where y = k²σv² and A correlates two displacements.

    The first two orders in A are known from `linear` and `one_loop`. The rest falls quickly with r.
    """
    sigma_v2 = laws.integral(laws.power) / (6 * np.pi**2)
    xi0, xi2 = laws.correlations(((0, -2), (2, -2)))
    # Beyond a few Gpc/h, A is negligible and the periodic transform's own error is not.
    near = fftlog.R < 3e3
    spline = CubicSpline(
        np.log(fftlog.R[near]), np.array([sigma_v2 + (xi0 + xi2) / 3, xi2])[:, near], axis=1
    )
    kr, mu, weights = _quadrature()
    y = k**2 * sigma_v2
    higher = np.empty(len(k))
    for start in range(0, len(k), _BLOCK):
        block = slice(start, start + _BLOCK)
        log_r = np.log(kr / k[block, None])
        across, along = spline(log_r.clip(max=spline.x[-1])) * (log_r < spline.x[-1])
        a = k[block, None, None] ** 2 * (across[..., None] - mu**2 * along[..., None])
        damping = np.exp(-y[block, None, None])
        integrand = np.exp(a - y[block, None, None]) - damping * (1 + a + a**2 / 2)
        higher[block] = np.tensordot(integrand, weights) / k[block] ** 3
    return np.exp(-y) * ((1 + y) * linear + one_loop) + higher


@cache
def _quadrature() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return nodes in x = kr and μ, and weights for ∫d³x e^(ixμ) f(x, μ), which serve every k."""
    # Even in ln x at first, for the BAO peak at any k, and then even in x, for the oscillation.
    step, scale, end = 0.06, 20.0, 240.0
    t = np.arange(-8.0, end / scale, step)
    x = scale * np.logaddexp(0, t)
    radial = 4 * np.pi * x**2 * scale * expit(t) * step * np.exp(-((x / (0.7 * end)) ** 8))
    mu, mu_weights = (values[_ANGLES:] for values in roots_legendre(2 * _ANGLES))
    plane_wave = sum(
        (2 * ell + 1) * (-1) ** (ell // 2) * np.outer(spherical_jn(ell, x), eval_legendre(ell, mu))
        for ell in range(0, 2 * _ANGLES, 2)
    )
    return x, mu, radial[:, None] * mu_weights * plane_wave
