"""Compare packed fields in three wide bands of k."""

from itertools import pairwise

import numpy as np

from bao_kernels.measure import Overdensity, large_scale_bias, reconstruct

CUTOFF = 0.15
EDGES = [0.0, 0.05, 0.1, CUTOFF]
BANDS = [f"{low:g} < k < {high:g}" for low, high in pairwise(EDGES)]


def field_checks(modes, draws, mean, truth, reconstruction):
    """Return how a posterior compares with the true field. `draws` is (2 chains, draws, modes)."""

    def cross(left, right):
        products = np.atleast_2d((left * right.conj()).real).mean(axis=0, dtype=float)
        return np.histogram(modes.k, EDGES, weights=products)[0]

    def correlation(left, right):
        return cross(left, right) / np.sqrt(cross(left, left) * cross(right, right))

    pooled = draws.reshape(-1, len(modes))
    return {
        "draw with the truth": correlation(pooled, truth),
        "draw with the other chain's": correlation(*draws),
        "posterior mean with the truth": correlation(mean, truth),
        "reconstruction with the truth": correlation(reconstruction, truth),
        "rms of a draw over the truth's": np.sqrt(cross(pooled, pooled) / cross(truth, truth)),
    }


def reconstructed(positions, spectrum, modes):
    """Return the field that the default reconstruction gives, with the measured bias."""
    bias = large_scale_bias(Overdensity.from_catalogue(positions, modes.box, 64), spectrum)
    after = reconstruct(positions, modes.box, bias).after(1.1 * CUTOFF)
    return after.packed[modes.index_in(after.modes)]
