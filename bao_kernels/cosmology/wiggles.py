"""Separate a tabulated spectrum into a broad band and BAO wiggles, knowing only the table.

Any broad-band residue in the wiggles is dilated with them and leaks into β. So a fitted
no-wiggle formula first removes the turnover, and a high-pass filter then removes the formula's
own error. A fitted damped wave bypasses both steps, which would otherwise distort the first
wiggles. Every step acts on ln P and absorbs a straight line in ln k, so the wiggles do not
depend on the spectrum's amplitude or tilt.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import least_squares

from bao_kernels.cosmology.eisenstein_hu import no_wiggle_transfer
from bao_kernels.errors import InputError

Spectrum = Callable[[np.ndarray], np.ndarray]

_NEEDED_RANGE = (0.005, 0.5)  # h/Mpc
_FIRST_TROUGH = 0.04  # h/Mpc; below it, wiggles blend into the turnover.
_WIDEST_STEP = 0.02  # h/Mpc: three samples a wiggle.


class WiggleSplit(NamedTuple):
    """w = P / P_smooth - 1 at `k`, which is zero near both ends, and the BAO scale in Mpc/h."""

    k: np.ndarray
    wiggles: np.ndarray
    scale: float


def split_wiggles(spectrum: Spectrum, k_table: np.ndarray) -> WiggleSplit:
    """Extract the wiggles of `spectrum`, which interpolates a table given at `k_table`."""
    _check_sampling(k_table)
    k = np.geomspace(max(k_table[0], 1e-3), min(k_table[-1], 1.0), 1500)
    log_power = np.log(spectrum(k))
    scale = _fit_scale(k, log_power)

    def broad_band_removed(values: np.ndarray) -> np.ndarray:
        return _high_pass(k, _no_wiggle_residual(k, values, scale), scale)

    waves = _damped_waves(k, scale)
    waves = np.hstack([waves, k[:, None] * waves])  # Lets the envelope and the phase drift.
    weight = np.sqrt(k) * (k > _FIRST_TROUGH)  # Uniform in k.
    filtered = weight[:, None] * _high_pass(k, waves, scale)
    wave = waves @ np.linalg.lstsq(filtered, weight * broad_band_removed(log_power))[0]
    oscillation = wave + broad_band_removed(log_power - wave)
    taper = _smooth_step(k, 0.005, 0.015) * _smooth_step(k, 0.9 * k[-1], 0.65 * k[-1])
    return WiggleSplit(k, np.expm1(taper * oscillation), scale)


def _check_sampling(k: np.ndarray) -> None:
    low, high = _NEEDED_RANGE
    if k[0] > low or k[-1] < high:
        raise InputError(
            f"The spectrum covers k = {k[0]:.3g} to {k[-1]:.3g} h/Mpc, but separating its wiggles"
            f" needs at least {low} to {high}. Compute it over a wider range."
        )
    step = np.diff(k)[k[:-1] < 0.25].max()
    if step > _WIDEST_STEP:
        raise InputError(
            f"The spectrum has steps of {step:.2g} h/Mpc below k = 0.25, too coarse for the BAO"
            f" wiggles. Tabulate it with steps under {_WIDEST_STEP}."
        )


def _without(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Subtract from `values` its least-squares fit by the columns of `basis`."""
    return values - basis @ np.linalg.lstsq(basis, values)[0]


def _damped_waves(k: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    """Return a sine and a cosine as columns, under roughly the envelope of Silk damping."""
    envelope = k * np.exp(-((k / 0.12) ** 1.4))
    return np.transpose([envelope * np.sin(scale * k), envelope * np.cos(scale * k)])


def _fit_scale(k: np.ndarray, log_power: np.ndarray) -> float:
    """Return the r of the damped sin(kr + φ) that, with a polynomial, fits ln P best."""
    k_fit = np.linspace(_FIRST_TROUGH, 0.4, 240)
    polynomial = np.vander(np.log(k_fit / 0.13), 6)
    signal = _without(polynomial, np.interp(k_fit, k, log_power))

    def misfit(scale: float | np.ndarray) -> np.ndarray:
        return _without(_without(polynomial, _damped_waves(k_fit, scale)), signal)

    # The misfit has a minimum every few tens of Mpc/h, so scan before refining.
    start = min(np.arange(40.0, 240.0, 4.0), key=lambda scale: np.sum(misfit(scale) ** 2))
    return float(least_squares(misfit, start, method="lm").x[0])


def _no_wiggle_residual(k: np.ndarray, log_power: np.ndarray, scale: float) -> np.ndarray:
    """Subtract the best no-wiggle spectrum of Eisenstein and Hu (1998, eqs. 29 and 30)."""
    power_law = np.vander(np.log(k), 2)

    def residual(log_shape: np.ndarray) -> np.ndarray:
        gamma, alpha = np.exp(log_shape)
        transfer = no_wiggle_transfer(k, gamma, alpha, scale)
        return _without(power_law, log_power - 2 * np.log(transfer))

    return least_squares(residual, np.log([0.2, 0.8]), method="lm").fun


def _high_pass(k: np.ndarray, values: np.ndarray, scale: float) -> np.ndarray:
    """Remove what varies at less than half the wiggles' frequency, with a penalised spline."""
    # One unit of `cycles` is one wiggle. Below the first, structure is spread out in ln k instead.
    cycles = k * scale / (2 * np.pi) + 0.2 * np.log(k)
    spacing, order, cutoff = 0.25, 4, 0.45
    intervals = int((cycles[-1] - cycles[0]) / spacing) + 1
    knots = cycles[0] + spacing * np.arange(-3, intervals + 4)
    basis = BSpline.design_matrix(cycles, knots, 3).toarray()
    weighted = basis.T * np.gradient(cycles) / spacing
    differences = np.diff(np.eye(basis.shape[1]), order, axis=0)
    # The spline follows about 1 / (1 + (f / cutoff)^(2 order)) of a wave of frequency f.
    penalty = differences.T @ differences / (2 * np.sin(np.pi * cutoff * spacing)) ** (2 * order)
    return values - basis @ np.linalg.solve(weighted @ basis + penalty, weighted @ values)


def _smooth_step(k: np.ndarray, zero_at: float, one_at: float) -> np.ndarray:
    """Rise from 0 to 1 in ln k, with two continuous derivatives."""
    x = np.clip(np.log(k / zero_at) / np.log(one_at / zero_at), 0, 1)
    return x**3 * (10 - 15 * x + 6 * x**2)
