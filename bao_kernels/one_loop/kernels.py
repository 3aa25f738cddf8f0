"""The compiled loops of a likelihood call. Numba caches by file, so they import no constants."""

import math

import numpy as np

from bao_kernels.native.compile import helper, kernel

# The table's points are evenly spaced in the square root of κ = k × `ruler`.
ROOT_STEP, FIRST_POINT, STENCIL = 0.005, 2, 6
# How each term scales with the linear spectrum: exactly, apart from the matter term and damping.
AMPLITUDE_POWERS = np.array([1, 1, 2, 2, 2, 2, 2, 2])
_TERMS = len(AMPLITUDE_POWERS)
_LAGRANGE_NORMS = np.array([-1 / 120, 1 / 24, -1 / 12, 1 / 12, -1 / 24, 1 / 120])


@helper
def ruler(h: float, omega_m: float) -> float:
    """Return a length in proportion to the sound horizon in Mpc/h."""
    return h * (omega_m / 0.14) ** -0.23


@helper
def _chebyshev(value: float, limits: np.ndarray, count: int) -> np.ndarray:
    polynomials = np.ones(count)
    if count > 1:
        x = polynomials[1] = 2 * (math.log(value) - limits[0]) / (limits[1] - limits[0]) - 1
        for n in range(2, count):
            polynomials[n] = 2 * x * polynomials[n - 1] - polynomials[n - 2]
    return polynomials


@kernel
def look_up(
    h: float,
    omega_m: float,
    amplitude: float,
    limits: np.ndarray,
    coefficients: np.ndarray,
    components: np.ndarray,
    root_k: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Return σ8 and the (bin, term) averages, from a table of `build_table`."""
    outputs, n_h, n_omega, n_amplitude = coefficients.shape
    along_h = _chebyshev(h, limits[0], n_h)
    along_omega = _chebyshev(omega_m, limits[1], n_omega)
    along_amplitude = _chebyshev(amplitude, limits[2], n_amplitude)
    basis = np.outer(np.outer(along_h, along_omega), along_amplitude).ravel()
    values = coefficients.reshape(outputs, -1) @ basis

    length = ruler(h, omega_m)
    stretch = math.sqrt(length) / ROOT_STEP
    last_start = components.shape[1] // _TERMS - STENCIL
    needed = min(_stencil_start(root_k.max() * stretch), last_start) + STENCIL
    terms = np.zeros(needed * _TERMS)
    for row in range(len(components)):
        value, component = values[2 + row], components[row]
        for i in range(len(terms)):
            terms[i] += value * component[i]

    binned, lagrange = np.zeros((len(root_k), _TERMS)), np.empty(STENCIL)
    for b in range(root_k.shape[0]):
        for node in range(root_k.shape[1]):
            start = min(_stencil_start(root_k[b, node] * stretch), last_start)
            _lagrange(root_k[b, node] * stretch - FIRST_POINT - start, lagrange)
            near = terms[start * _TERMS :]
            for term in range(_TERMS):
                total = 0.0
                for point in range(STENCIL):
                    total += lagrange[point] * near[point * _TERMS + term]
                binned[b, term] += weights[b, node, term] * total
    binned *= length**3 * np.exp(values[0] * AMPLITUDE_POWERS)
    return math.exp(values[1]), binned


@helper
def _stencil_start(position: float) -> int:
    return max(int(position) - FIRST_POINT - (STENCIL // 2 - 1), 0)


@helper
def _lagrange(x: float, out: np.ndarray) -> None:
    """Write the weights that interpolate at x from the points 0 to STENCIL - 1."""
    for point in range(STENCIL):
        weight = _LAGRANGE_NORMS[point]
        for other in range(STENCIL):
            if other != point:
                weight *= x - other
        out[point] = weight


@kernel
def model_power(coefficients: np.ndarray, terms: np.ndarray, k2: np.ndarray) -> np.ndarray:
    """Return (bin, spectrum) power. Each spectrum's coefficients are of the terms, 1 and k²."""
    rows = coefficients.reshape(-1, _TERMS + 2)
    power = np.empty((len(terms), len(rows)))
    for b in range(len(terms)):
        for s in range(len(rows)):
            total = rows[s, _TERMS] + rows[s, _TERMS + 1] * k2[b]
            for term in range(_TERMS):
                total += rows[s, term] * terms[b, term]
            power[b, s] = total
    return power


@kernel
def whitened(model: np.ndarray, data: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """Return the residuals, flattened, after multiplying each bin's by its own matrix."""
    bins, spectra = data.shape
    residuals = np.zeros(bins * spectra)
    for b in range(bins):
        for i in range(spectra):
            for j in range(spectra):
                residuals[b * spectra + i] += whitening[b, i, j] * (data[b, j] - model[b, j])
    return residuals


@kernel
def least_squares_step(
    coefficients: np.ndarray,
    terms: np.ndarray,
    k2: np.ndarray,
    data: np.ndarray,
    whitening: np.ndarray,
    penalty: float,
) -> np.ndarray:
    """Return the s that minimises χ² + penalty s², for the model m₀ + Σ sᵢ (mᵢ - m₀).

    Row i of `coefficients` gives mᵢ.
    """
    size = len(coefficients) - 1
    residuals = whitened(model_power(coefficients[0], terms, k2), data, whitening)
    design = np.empty((size, len(residuals)))
    for i in range(size):
        design[i] = residuals - whitened(
            model_power(coefficients[i + 1], terms, k2), data, whitening
        )
    return np.linalg.solve(design @ design.T + penalty * np.eye(size), design @ residuals)
