"""The terms over the whole prior of (h, ω_c, A_s), from a dozen calls of CAMB.

In units of Mpc, h and A_s change only the linear spectrum's amplitude, so CAMB is needed only along
ω_c. The terms are tabulated against k times the sound horizon, which holds the wiggles still, and
expanded in Chebyshev polynomials of the three parameters. An SVD then shrinks the table.
"""

from collections.abc import Mapping
from itertools import product

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy.integrate import solve_ivp

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.cosmology.parameters import Parameters
from bao_kernels.one_loop import kernels
from bao_kernels.one_loop.theory import TERMS, BinnedTerms, Theory

TABLE_ARRAYS = ("limits", "omega_b", "coefficients", "components")

_NODES = (7, 12, 7)  # In ln h, ln ω_m and ln A_s.
_RADIATION = 4.18e-5  # Ω_r h², with massless neutrinos.


def build_table(
    theory: Theory, bounds: np.ndarray, k_max: float, tolerance: float = 1e-6
) -> dict[str, np.ndarray]:
    """Tabulate the terms up to `k_max`, for (low, high) rows of h, ω_c and 10⁹ A_s.

    A parameter whose bounds are equal is fixed. The SVD drops components whose rms is below
    `tolerance` times the linear spectrum.
    """
    offsets = np.array([0, theory.omega_b, 0])
    limits = np.log(bounds + offsets[:, None])
    nodes = [chebpts1(n if hi > lo else 1) for n, (lo, hi) in zip(_NODES, limits, strict=True)]
    hs, omegas, amplitudes = (
        np.exp(lo + (hi - lo) * (x + 1) / 2) - offset
        for x, (lo, hi), offset in zip(nodes, limits, offsets, strict=True)
    )
    largest = k_max * kernels.ruler(bounds[0, 1], bounds[1, 0] + theory.omega_b)
    points = int(np.sqrt(largest) / kernels.ROOT_STEP) + kernels.STENCIL
    kappa = ((np.arange(points) + kernels.FIRST_POINT) * kernels.ROOT_STEP) ** 2

    shape = tuple(map(len, nodes))
    scalars, terms = np.empty((*shape, 2)), np.empty((*shape, points, len(TERMS)))
    for j, omega_c in enumerate(omegas):
        reference = theory.cosmology(hs[len(hs) // 2], omega_c, 1.0)
        reference_spectrum = theory.linear(reference)
        growth = [_growth(reference._replace(h=h), theory.redshift) for h in hs]
        for (i, h), (m, amplitude) in product(enumerate(hs), enumerate(amplitudes)):
            factor = amplitude * (growth[i] / growth[len(hs) // 2]) ** 2 * (h / reference.h) ** 3
            linear = LinearSpectrum(
                reference_spectrum.k * reference.h / h, reference_spectrum.power * factor
            )
            ruler = kernels.ruler(h, omega_c + theory.omega_b)
            height = float(linear(0.1 / ruler)) / ruler**3 / 1e4
            values = theory.terms(linear, theory.cosmology(h, omega_c, amplitude), kappa / ruler)
            terms[i, j, m] = values / ruler**3 / height**kernels.AMPLITUDE_POWERS
            scalars[i, j, m] = np.log([height, linear.sigma8])

    scale = terms[..., TERMS.index("linear")].mean(axis=(0, 1, 2))[:, None]
    samples = (terms / scale).reshape(np.prod(shape), -1)
    left, singular, right = np.linalg.svd(samples, full_matrices=False)
    kept = singular > tolerance * np.sqrt(samples.size)
    values = np.column_stack([scalars.reshape(-1, 2), left[:, kept] * singular[kept]])
    to_coefficients = [np.linalg.inv(chebvander(x, len(x) - 1)) for x in nodes]
    return {
        "limits": limits,
        "omega_b": np.array(theory.omega_b),
        "coefficients": np.ascontiguousarray(
            np.einsum(
                "ai,bj,cm,ijmr->rabc", *to_coefficients, values.reshape(*shape, -1), optimize=True
            )
        ),
        "components": right[kept] * np.repeat(scale, len(TERMS)),
    }


def interpolated_terms(
    table: Mapping[str, np.ndarray], k: np.ndarray, weights: np.ndarray
) -> BinnedTerms:
    """Look up the terms in a table. `k` has shape (bin, node), and must lie within its range."""
    limits, omega_b = table["limits"], float(table["omega_b"])
    coefficients, components, root_k = table["coefficients"], table["components"], np.sqrt(k)

    def binned(h: float, omega_c: float, a_s_1e9: float) -> tuple[float, np.ndarray]:
        return kernels.look_up(
            h, omega_c + omega_b, a_s_1e9, limits, coefficients, components, root_k, weights
        )

    return binned


def nested_terms(inner: BinnedTerms, region: np.ndarray, outer: BinnedTerms) -> BinnedTerms:
    """Use `inner` within (low, high) rows of h, ω_c and 10⁹ A_s, and `outer` elsewhere."""
    (h_low, h_high), (omega_low, omega_high), (a_low, a_high) = region.tolist()

    def binned(h: float, omega_c: float, a_s_1e9: float) -> tuple[float, np.ndarray]:
        inside = (
            h_low <= h <= h_high
            and omega_low <= omega_c <= omega_high
            and a_low <= a_s_1e9 <= a_high
        )
        return (inner if inside else outer)(h, omega_c, a_s_1e9)

    return binned


def _growth(cosmology: Parameters, redshift: float) -> float:
    """Return the growing mode, in a normalisation that does not depend on h.

    `growth_factor` leaves out radiation, which would show as an error of 1e-4 in power.
    """
    matter = cosmology.omega_c + cosmology.omega_b
    vacuum = cosmology.h**2 - matter - _RADIATION

    def derivatives(log_a: float, state: np.ndarray) -> list[float]:
        a, (delta, rate) = np.exp(log_a), state
        total = matter * a + _RADIATION + vacuum * a**4
        friction = (matter * a / 2 + 2 * vacuum * a**4) / total
        return [rate, 1.5 * matter * a / total * delta - friction * rate]

    start = 1e-3  # Before the vacuum matters, so that Mészáros's solution holds.
    initial = [1 + 2 / 3 * _RADIATION / (matter * start), 1.0]
    span = np.log([start, 1 / (1 + redshift)])
    return float(solve_ivp(derivatives, span, initial, method="DOP853", rtol=1e-9).y[0, -1])
