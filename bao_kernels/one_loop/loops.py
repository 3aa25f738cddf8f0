"""The one-loop integrals of matter and bias, with Einstein-de Sitter kernels."""

from functools import cache

import numpy as np
from numpy.polynomial.legendre import poly2leg
from numpy.typing import ArrayLike

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.errors import InputError
from bao_kernels.one_loop import fftlog

BIAS_TERMS = ("b1b2", "b1g2", "b2b2", "b2g2", "g2g2", "b1g21")
K_RANGE = (1e-4, 5.0)  # h/Mpc

# A second-order kernel of two vectors with cosine c: {(power of c, power of q / p): coefficient}.
_Kernel = dict[tuple[int, int], float]
_ADVECTION: _Kernel = {(1, 1): 1 / 2, (1, -1): 1 / 2}
_F2: _Kernel = {(0, 0): 5 / 7, (2, 0): 2 / 7, **_ADVECTION}
_ZELDOVICH: _Kernel = {(0, 0): 1 / 2, (2, 0): 1 / 2, **_ADVECTION}
_TIDAL: _Kernel = {(0, 0): -1.0, (2, 0): 1.0}
_SQUARE: _Kernel = {(0, 0): 1.0}
# Each is a factor times ∫ first × second × P(q) P(p).
_MODE_COUPLING = {
    "p22": (2, _F2, _F2),
    "zeldovich": (2, _ZELDOVICH, _ZELDOVICH),
    "b1b2": (2, _F2, _SQUARE),
    "b1g2": (4, _F2, _TIDAL),
    "b2b2": (1 / 2, _SQUARE, _SQUARE),
    "b2g2": (2, _TIDAL, _SQUARE),
    "g2g2": (2, _TIDAL, _TIDAL),
}
# The products ξ(ℓ, n) ξ(ℓ, -n) that they need.
_PAIRS = ((0, 0), (2, 0), (4, 0), (1, 1), (3, 1), (0, 2), (2, 2))
_ORDERS = (*_PAIRS, *((ell, -n) for ell, n in _PAIRS if n))
_PARTNERS = [_ORDERS.index((ell, -n)) for ell, n in _PAIRS]


def one_loop_terms(k_table: ArrayLike, p_table: ArrayLike, k: ArrayLike) -> dict[str, np.ndarray]:
    """Return the one-loop terms of a tabulated linear spectrum at wavenumbers `k`.

    The keys are P1loop = P22 + P13, and the coefficients of the bias parameters in

        P_gg = b1² P_mm + b1 b2 [b1b2] + b1 γ2 [b1g2] + b2² [b2b2] + b2 γ2 [b2g2] + γ2² [g2g2]
               + b1 γ21 [b1g21],
        P_gm = b1 P_mm + (b2 [b1b2] + γ2 [b1g2] + γ21 [b1g21]) / 2,

    for δg = b1 δ + b2 δ²/2 + γ2 G2(Φv) + γ21 G2(φ2, φ1). b2b2 vanishes as k → 0.
    k is in h/Mpc and power in (Mpc/h)³. The table is continued as a power law at each end.
    """
    spectrum, k = checked_inputs(k_table, p_table, k)
    loops = loop_integrals(fftlog.PowerLaws(spectrum), k)
    return {"P1loop": loops["p22"] + loops["p13"], **{name: loops[name] for name in BIAS_TERMS}}


def checked_inputs(
    k_table: ArrayLike, p_table: ArrayLike, k: ArrayLike
) -> tuple[LinearSpectrum, np.ndarray]:
    """Return the spectrum and the wavenumbers, or refuse those for which loops would be wrong."""
    spectrum, k = LinearSpectrum(k_table, p_table), np.asarray(k, dtype=float)
    low, high = K_RANGE
    if not (k.size and low <= k.min() and k.max() <= high):
        raise InputError(f"Loop terms need at least one k, and all from {low:g} to {high:g} h/Mpc.")
    # Over the decade at each end of the integrals.
    rise, fall = np.diff(np.log10(spectrum([[1e-5, 1e-4], [1e3, 1e4]])))[:, 0]
    if rise < 0 or fall > -2:
        raise InputError(
            f"The table ends as k^{rise:.2f} and k^{fall:.2f}, so its loops would be inaccurate."
            " Give a linear spectrum that covers at least k = 0.005 to 2 h/Mpc."
        )
    return spectrum, k


def loop_integrals(laws: fftlog.PowerLaws, k: np.ndarray) -> dict[str, np.ndarray]:
    """Return the bias terms, "p22", "p13", and the one-loop term of "zeldovich" dynamics.

    The last three are free of uniform flows: "p22" is P22 - k²σv²P and "p13" is P13 + k²σv²P.
    """
    xi = laws.correlations(_ORDERS)
    coupled = fftlog.fourier_transform(_pair_weights() @ (xi[: len(_PAIRS)] * xi[_PARTNERS]))
    terms = dict(zip(_MODE_COUPLING, coupled, strict=True))
    terms["p13"], terms["b1g21"] = laws.convolved(_propagators()) * (fftlog.K**3 * laws.power)
    terms["b1g2"] -= 6 / 7 * terms["b1g21"]  # Its propagator part.
    terms["b2b2"] -= laws.integral((fftlog.K * laws.power) ** 2) / (4 * np.pi**2)
    return dict(zip(terms, fftlog.interpolate(np.array(list(terms.values())), k), strict=True))


@cache
def _pair_weights() -> np.ndarray:
    """Expand each integrand in L_ℓ(c) (q/p)ⁿ, whose integral is (-1)^ℓ ξξ in real space."""
    weights = np.zeros((len(_MODE_COUPLING), len(_PAIRS)))
    for row, (factor, first, second) in zip(weights, _MODE_COUPLING.values(), strict=True):
        for (c1, n1), a in first.items():
            for (c2, n2), b in second.items():
                legendre = poly2leg([0] * (c1 + c2) + [factor * a * b])
                for ell in np.flatnonzero(legendre):
                    row[_PAIRS.index((ell, abs(n1 + n2)))] += (-1) ** ell * legendre[ell]
    return weights


@cache
def _propagators() -> np.ndarray:
    """Return P13 and b1g21 over k³ P(k) k^(-2ν), when the loop runs over P(q) = q^(-2ν)."""
    nu = -fftlog.EXPONENTS / 2
    common = np.tan(np.pi * nu) / (np.pi * (nu + 1) * nu * (nu - 1) * (nu - 2) * (nu - 3))
    return np.array([(1 + 9 * nu) / 112 * common, 3 / 4 * common])
