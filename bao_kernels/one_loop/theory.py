"""The spectra that the model combines, as functions of the sampled cosmology."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.cosmology.boltzmann import camb_power
from bao_kernels.cosmology.parameters import Parameters
from bao_kernels.one_loop.bins import Quadrature
from bao_kernels.one_loop.eft import Damping, eft_terms
from bao_kernels.one_loop.grpt import grpt_terms
from bao_kernels.one_loop.loops import BIAS_TERMS

TERMS = ("matter", "linear", *BIAS_TERMS)


class Ratio(NamedTuple):
    """A factor that depends on k: linear between its rows, and constant beyond them."""

    k: np.ndarray
    factor: np.ndarray

    def __call__(self, k: np.ndarray) -> np.ndarray:
        return np.interp(k, self.k, self.factor)


@dataclass(frozen=True)
class Theory:
    """All that is fixed in the calculation of the terms."""

    redshift: float
    omega_b: float
    n_s: float
    damping: Damping | None = None
    """The settings of the EFT matter model, or None for gRPT."""
    correction: Ratio | None = None
    """Multiplies CAMB's spectrum. Its k is in 1/Mpc, so that it does not depend on h."""

    def cosmology(self, h: float, omega_c: float, a_s_1e9: float) -> Parameters:
        return Parameters(h, omega_c, self.omega_b, self.n_s, 1e-9 * a_s_1e9)

    def linear(self, cosmology: Parameters) -> LinearSpectrum:
        """Return the corrected linear spectrum, from one call of CAMB."""
        spectrum = camb_power(cosmology, self.redshift)
        if self.correction is None:
            return spectrum
        return LinearSpectrum(
            spectrum.k, spectrum.power * self.correction(spectrum.k * cosmology.h)
        )

    def terms(self, linear: LinearSpectrum, cosmology: Parameters, k: np.ndarray) -> np.ndarray:
        """Return the `TERMS`, with shape (k, term)."""
        if self.damping is None:
            terms = grpt_terms(linear, k)
        else:
            terms = eft_terms(linear, cosmology, k, self.damping)
        return np.column_stack([terms[name] for name in TERMS])


class BinnedTerms(Protocol):
    """Maps a cosmology to σ8 at the sample's redshift, and bin averages of shape (bin, term)."""

    def __call__(self, h: float, omega_c: float, a_s_1e9: float, /) -> tuple[float, np.ndarray]: ...


def term_weights(quadrature: Quadrature, response: Ratio | None = None) -> np.ndarray:
    """Return the (bin, node, term) weights that average the terms as the model needs them.

    "linear" enters only times k², and the response method multiplies "matter" by a fixed ratio.
    """
    weights = np.repeat(quadrature.weights[..., None], len(TERMS), axis=-1)
    weights[..., TERMS.index("linear")] *= quadrature.k**2
    if response is not None:
        weights[..., TERMS.index("matter")] *= response(quadrature.k)
    return weights


def direct_terms(theory: Theory, k: np.ndarray, weights: np.ndarray) -> BinnedTerms:
    """Call CAMB and compute the loops at each cosmology. `k` has shape (bin, node)."""

    def binned(h: float, omega_c: float, a_s_1e9: float) -> tuple[float, np.ndarray]:
        cosmology = theory.cosmology(h, omega_c, a_s_1e9)
        linear = theory.linear(cosmology)
        terms = theory.terms(linear, cosmology, k.ravel()).reshape(weights.shape)
        return linear.sigma8, np.sum(weights * terms, axis=1)

    return binned
