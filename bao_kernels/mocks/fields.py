"""Biased fields with Gaussian noise (Babić et al., section 4)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bao_kernels.cosmology import WiggleTemplate
from bao_kernels.errors import InputError
from bao_kernels.forward import ForwardModel
from bao_kernels.forward.initial import Scales, linear_variance


class Preset(NamedTuple):
    """A row of the paper's Table 1. Its boxes are 2000 Mpc/h a side, at z = 0."""

    basis: str
    cutoff: float
    beta: Scales
    bias: Mapping[str, float]
    noise_power: float


MOCK_A = Preset("lagrangian", 0.3, 0.99, {"delta": 1.21, "sigma2": -0.26, "tr_mm": -0.18}, 553.83)
MOCK_B = Preset(
    "eulerian", 0.3, 0.98, {"delta": 1.67, "laplacian_delta": -0.07, "delta2": -0.19}, 915.53
)


class Mock(NamedTuple):
    """Real fields on the smallest grid that holds the model's modes, with nodes at i L / n."""

    grid: np.ndarray
    noiseless: np.ndarray
    initial: np.ndarray  # The linear field, at the redshift of the template.


def make_mock(
    model: ForwardModel,
    template: WiggleTemplate,
    *,
    beta: Scales,
    bias: Mapping[str, float],
    noise_power: float,
    seed: int,
    growth_rate: float | None = None,
    noise_slopes: tuple[float, float] = (0.0, 0.0),
) -> Mock:
    """Draw a mock. Operators missing from `bias` get 0, and one seed gives one set of phases.

    A model with a line of sight needs `growth_rate`, and `beta` may be (parallel, perp). With the
    `noise_slopes` (a, b), the noise has the power `noise_power` (1 + a k^2 + b k^2 mu^2)^2.
    """
    coefficients = model.coefficients(bias)
    if not 0 <= noise_power < np.inf:
        raise InputError(f"noise_power must be finite and not negative, not {noise_power}.")
    modes, rng = model.modes, np.random.default_rng(seed)
    initial = np.sqrt(linear_variance(template, modes, beta))[modes.shell] * modes.white_noise(rng)
    noiseless = coefficients @ model(initial, growth_rate)[0]
    shape = 1 + (noise_slopes[0] + noise_slopes[1] * modes.shell_mu2) * modes.shell_k**2
    noise = (np.sqrt(noise_power / modes.volume) * shape)[modes.shell] * modes.white_noise(rng)
    packed = noiseless + noise, noiseless, initial
    return Mock(*(modes.to_grid(field.astype(model.workspace.complex)) for field in packed))
