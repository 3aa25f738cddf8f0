"""Fit no bias to tracers that are fewer than the modes.

Their noise stays skewed after stabilising, and so imitates the non-linear terms. Fitted, the
quadratic bias and the amplitude of the displacements follow that noise, and the initial field comes
out worse than from standard reconstruction. So b_delta and the noise's floor are taken from
the power spectrum, and the other coefficients are zero.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.inference.tracers import profile_overlap, stabilise
from bao_kernels.mesh import Modes

_BIAS_RANGE = 0.1, 50.0
# The squared bias of halos rises towards the cutoff, and a fit with one bias takes that for noise.
# So the floor is lower by this share of the signal there. A fixed share of V/N would let the noise
# of weakly clustered tracers pass for signal, and make the error of beta too small.
_BIAS_RISE = 1 / 3
_LOWEST_FLOOR = 0.5  # Of V/N. Halos exclude each other, and can have this little.
# Of V/N: between peaks and lognormal points. The clumps of the latter add white noise, and their
# beta would shift if the quadratic bias were held at zero.
_HIGHEST_FLOOR = 0.9


class RareTracers(NamedTuple):
    """What `stabilise` returns, and the value at which to hold b_delta, if it can be held."""

    data: np.ndarray
    noise_floor: float
    exponent: float
    held_bias: float | None


def are_rare(modes: Modes, shot_noise: float) -> bool:
    """Say whether equal tracers with this V/N are fewer than the real modes."""
    return modes.volume / shot_noise < 2 * len(modes)


def stabilise_rare(
    modes: Modes, data: np.ndarray, shot_noise: float, spectrum: LinearSpectrum
) -> RareTracers:
    """Stabilise real-space modes for a held bias if their noise is low, and otherwise as usual."""
    held = for_held_bias(modes, data, shot_noise, spectrum)
    if held.noise_floor < _HIGHEST_FLOOR * shot_noise:
        return held
    return RareTracers(*stabilise(modes, data, shot_noise), held_bias=None)


def for_held_bias(
    modes: Modes, data: np.ndarray, shot_noise: float, spectrum: LinearSpectrum
) -> RareTracers:
    """Stabilise real-space modes so that their bias and their noise do not depend on k."""
    bent, _, exponent = stabilise(modes, data, shot_noise)
    flat = bent / _response(modes, data, bent)
    bias, noise = _bias_and_noise(modes, flat, shot_noise, spectrum)
    hidden_signal = _BIAS_RISE * bias**2 * float(spectrum(modes.shell_k)[-1])
    floor = max(noise - hidden_signal, _LOWEST_FLOOR * shot_noise)
    return RareTracers(flat, floor, exponent, bias)


def _bias_and_noise(
    modes: Modes, data: np.ndarray, shot_noise: float, spectrum: LinearSpectrum
) -> tuple[float, float]:
    """Fit b^2 P_linear and a constant to the data's power."""
    power = np.bincount(modes.shell, np.abs(data) ** 2) * modes.volume / shot_noise
    linear = spectrum(modes.shell_k) / shot_noise

    def misfit(logs: np.ndarray) -> float:
        expected = np.exp(2 * logs[0]) * linear + np.exp(logs[1])
        return float(np.sum(power / expected + modes.shell_counts * np.log(expected)))

    bounds = np.log([_BIAS_RANGE, (_LOWEST_FLOOR, np.inf)])
    bias, noise = np.exp(minimize(misfit, [0.5, 0], method="Nelder-Mead", bounds=bounds).x)
    return float(bias), float(noise * shot_noise)


def _response(modes: Modes, data: np.ndarray, bent: np.ndarray) -> np.ndarray:
    """Fit the filter that stabilising applies, by blunting each tracer's own profile."""
    shapes = np.array([np.ones(len(modes)), profile_overlap(modes)])
    normal = (shapes * np.abs(data) ** 2) @ shapes.T
    return np.linalg.solve(normal, shapes @ (bent * data.conj()).real) @ shapes
