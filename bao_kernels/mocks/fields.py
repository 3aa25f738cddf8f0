"""Biased fields with Gaussian noise (Babić et al., section 4)."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bao_kernels.cosmology import WiggleTemplate
from bao_kernels.errors import InputError
from bao_kernels.forward import ForwardModel


class Preset(NamedTuple):
    """A row of the paper's Table 1. Its boxes are 2000 Mpc/h a side, at z = 0."""

    basis: str
    cutoff: float
    beta: float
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
    beta: float,
    bias: Mapping[str, float],
    noise_power: float,
    seed: int,
) -> Mock:
    """Draw a mock. Operators missing from `bias` get 0, and one seed gives one set of phases."""
    require_operators(model, bias)
    if not 0 <= noise_power < np.inf:
        raise InputError(f"noise_power must be finite and not negative, not {noise_power}.")
    modes, rng = model.modes, np.random.default_rng(seed)
    amplitude = np.sqrt(template.power(modes.shell_k, beta) / modes.volume)
    initial = amplitude[modes.shell] * modes.white_noise(rng)
    operators, _ = model(initial)
    noiseless = np.array([bias.get(name, 0.0) for name in model.operator_names]) @ operators
    noise = np.sqrt(noise_power / modes.volume) * modes.white_noise(rng)
    packed = noiseless + noise, noiseless, initial
    return Mock(*(modes.to_grid(field.astype(model.workspace.complex)) for field in packed))


def require_operators(model: ForwardModel, bias: Mapping[str, float]) -> None:
    """Refuse a coefficient of an operator that the model's basis lacks."""
    if unknown := set(bias) - set(model.operator_names):
        raise InputError(
            f"The {model.bias} basis has no operator {min(unknown)!r}: "
            f"it has {', '.join(model.operator_names)}."
        )
