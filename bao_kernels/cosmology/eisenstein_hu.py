"""The no-wiggle spectrum of Eisenstein and Hu (1998, eqs. 26 to 31)."""

import numpy as np

from bao_kernels.cosmology.parameters import Parameters

_CMB_TEMPERATURE = 2.7255 / 2.7


def no_wiggle_transfer(k: np.ndarray, gamma: float, alpha: float, scale: float) -> np.ndarray:
    """Return T(k) for a shape Γ that baryons lower by α within the sound horizon, in Mpc/h."""
    q = k / (gamma * (alpha + (1 - alpha) / (1 + (0.43 * k * scale) ** 4)))
    logarithm = np.log(2 * np.e + 1.8 * q)
    return logarithm / (logarithm + (14.2 + 731 / (1 + 62.5 * q)) * q**2)


def no_wiggle_shape(k: np.ndarray, cosmology: Parameters) -> np.ndarray:
    """Return the spectrum at k in h/Mpc, up to a constant factor."""
    omega_m = cosmology.omega_c + cosmology.omega_b
    baryons = cosmology.omega_b / omega_m
    horizon = 44.5 * np.log(9.83 / omega_m) / np.sqrt(1 + 10 * cosmology.omega_b**0.75)
    alpha = 1 - 0.328 * np.log(431 * omega_m) * baryons + 0.38 * np.log(22.3 * omega_m) * baryons**2
    gamma = omega_m / cosmology.h / _CMB_TEMPERATURE**2
    return k**cosmology.n_s * no_wiggle_transfer(k, gamma, alpha, horizon * cosmology.h) ** 2
