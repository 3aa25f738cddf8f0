"""The response-function method: move a measured matter spectrum to another cosmology.

P_mm = P_template × gRPT[P] / gRPT[P_template,linear]. This takes the logarithmic response from gRPT
and integrates it exactly. RESPRESSO instead steps along a damped two-loop kernel.
"""

import numpy as np

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.one_loop.bins import Quadrature
from bao_kernels.one_loop.grpt import grpt_terms
from bao_kernels.one_loop.theory import Ratio


def response_ratio(
    linear: LinearSpectrum, bins: Quadrature, measured: np.ndarray, k_trusted: float
) -> Ratio:
    """Return the factor on gRPT that reproduces a template, `measured` as averages over `bins`.

    Below `k_trusted` gRPT is better than a simulation's noisy modes, so the factor is 1 there.
    It turns to the measured one by twice that wavenumber.
    """
    grpt = grpt_terms(linear, bins.k.ravel())["matter"].reshape(bins.k.shape)
    k, predicted = np.sum(bins.weights * [bins.k, grpt], axis=-1)
    trust = np.clip(k / k_trusted - 1, 0, 1) if k_trusted else 1.0
    return Ratio(k, 1 + trust * (measured / predicted - 1))
