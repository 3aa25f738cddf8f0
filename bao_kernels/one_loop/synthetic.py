"""Realisations of spectra whose true parameters are known, to test a fit on."""

from collections.abc import Mapping

import numpy as np

from bao_kernels.one_loop.bias import BiasModel
from bao_kernels.one_loop.bins import Shells
from bao_kernels.one_loop.covariance import gaussian_covariance
from bao_kernels.one_loop.posterior import COSMOLOGY
from bao_kernels.one_loop.theory import Ratio, Theory, direct_terms, term_weights


def synthetic_spectra(
    theory: Theory,
    bias: BiasModel,
    truth: Mapping[str, float],
    shells: Shells,
    boxes: int,
    rng: np.random.Generator,
    response: Ratio | None = None,
) -> np.ndarray:
    """Return (box, bin, spectrum) power with Gaussian scatter, from a direct call of CAMB.

    `truth` names the parameters as the chains do. The Poisson noise is subtracted.
    """
    k, weights = quadrature = shells.quadrature()
    terms_at = direct_terms(theory, k, term_weights(quadrature, response))
    sigma8, terms = terms_at(*(truth[name] for name in COSMOLOGY))
    basis = np.column_stack([terms, np.ones(len(k)), np.sum(weights * k**2, axis=1)])
    mean = basis @ np.reshape(bias.coefficients(truth, sigma8), (-1, basis.shape[1])).T
    total = mean[:, 0] + bias.shot_noise
    if bias.spectra == "gg+gm":
        # The matter that leaves Poisson noise as the only scatter between the two fields.
        covariance = gaussian_covariance(
            shells.modes, total, mean[:, 1], mean[:, 1] ** 2 / mean[:, 0]
        )
    else:
        covariance = gaussian_covariance(shells.modes, total)
    noise = rng.standard_normal((boxes, *mean.shape))
    return mean + np.einsum("bij,nbj->nbi", np.linalg.cholesky(covariance), noise)
