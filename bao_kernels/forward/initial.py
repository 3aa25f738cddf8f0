"""The variance of the linear field, for one BAO scale or for two."""

import numpy as np

from bao_kernels.cosmology import WiggleTemplate, scale_along
from bao_kernels.errors import InputError
from bao_kernels.mesh import Modes

Scales = float | tuple[float, float]
"""beta, or (beta_parallel, beta_perp)."""


def linear_variance(template: WiggleTemplate, modes: Modes, beta: Scales) -> np.ndarray:
    """Return P_L / V for each shell."""
    if np.ndim(beta) and modes.axis is None:
        raise InputError("Two BAO scales need a line of sight.")
    scale = scale_along(modes.shell_mu2, *np.asarray(beta)) if np.ndim(beta) else beta
    return template.power(modes.shell_k, scale) / modes.volume
