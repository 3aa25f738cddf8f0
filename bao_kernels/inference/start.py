"""Where a chain starts."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize_scalar

from bao_kernels.errors import InputError
from bao_kernels.forward.initial import Scales, linear_variance
from bao_kernels.inference.posterior import FieldLevelPosterior, Point

_POWER_MISMATCH = 0.3  # In ln P: more than between any two plausible cosmologies.


class InitialField(NamedTuple):
    """A known linear field at the data's redshift, packed as the model's modes.

    `beta` is the BAO scale of the spectrum that it was drawn with; dividing by that spectrum gives
    its phases. With `fixed` those phases never change (FixedIC); otherwise they are only a start.
    """

    modes: np.ndarray
    beta: Scales = 1.0
    fixed: bool = False


def phases_of(posterior: FieldLevelPosterior, initial: InitialField) -> np.ndarray:
    """Divide a known field by its spectrum, and check that it can be the data's."""
    modes = posterior.modes
    if np.shape(initial.modes) != (len(modes),):
        raise InputError(f"The initial field must be {len(modes)} packed modes.")
    variance = linear_variance(posterior.template, modes, initial.beta)
    phases = posterior.mixture((variance**-0.5, initial.modes.astype(posterior.data.dtype)))
    power = np.mean(np.abs(phases) ** 2)
    if not abs(np.log(power + 1e-30)) < _POWER_MISMATCH + 4 / np.sqrt(len(modes)):
        raise InputError(
            f"The initial field has {power:.3g} times the power of the linear spectrum. It must be "
            "a linear overdensity with every mode below the cutoff; check its redshift."
        )
    if initial.fixed:
        long = modes.shell_k < min(0.1, posterior.model.cutoff)
        (own, shared), (_, data) = posterior.products(phases, posterior.data)[long].sum(axis=0)
        if shared < 0.2 * np.sqrt(own * data):
            raise InputError(
                "The initial field is not correlated with the data, so it cannot be held fixed. "
                "Check its origin, the order of its axes, and its sign."
            )
    return phases


def starting_point(
    posterior: FieldLevelPosterior,
    rng: np.random.Generator,
    initial: InitialField | None,
    noise_power: float | None = None,
) -> Point:
    """Draw dispersed parameters, and a field from the posterior of linear theory given them."""
    modes, complex_type = posterior.modes, posterior.data.dtype
    parameters = np.zeros(len(posterior.bounds))
    lowest, highest = posterior.priors.beta
    shares = rng.uniform(0.25, 0.75, posterior.scales.stop)
    parameters[posterior.scales] = lowest + (highest - lowest) * shares
    parameters[posterior.strength] = 1
    variance = posterior.linear_variance(parameters)

    floor, ceiling = np.exp(posterior.bounds[posterior.noise][0])
    guess = posterior.data_power_at_cutoff * rng.uniform(0.15, 0.4)
    margin = min(1.1, np.cbrt(ceiling / floor))
    noise_power = np.clip(noise_power or guess, margin * floor, ceiling / margin)
    parameters[posterior.noise] = np.log(noise_power)
    noise = posterior.noise_variance(parameters)

    response, parameters[posterior.growth] = _linear_response(posterior, variance, noise)
    if initial is None:
        signal_share = response**2 * variance / (response**2 * variance + noise)
        delta = posterior.mixture(
            (signal_share / response, posterior.data),
            (np.sqrt(variance * (1 - signal_share)), modes.white_noise(rng).astype(complex_type)),
        )
    else:
        delta = posterior.mixture((np.sqrt(variance), phases_of(posterior, initial)))

    point, _ = posterior(delta, parameters)
    if not posterior.marginalise_bias:
        parameters[posterior.bias] = posterior.fit_bias(point).mean
    return point


def _linear_response(
    posterior: FieldLevelPosterior, variance: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, float]:
    """Fit b + f mu^2 to the data's power, and return it for each shell, and f."""
    modes, data_power = posterior.modes, posterior.products(posterior.data)[:, 0, 0]

    def fit_bias(growth_rate: float) -> OptimizeResult:
        def misfit(log_bias: float) -> float:
            expected = (np.exp(log_bias) + growth_rate * modes.shell_mu2) ** 2 * variance + noise
            return float(np.sum(data_power / expected + modes.shell_counts * np.log(expected)))

        # Taking the positive root settles the sign of b_delta, which the likelihood leaves open.
        return minimize_scalar(misfit, bounds=(-2, 4), method="bounded")

    growth_rate = posterior.growth_rate(np.zeros(len(posterior.bounds))) or 0.0
    for low, high in posterior.bounds[posterior.growth]:
        inside = low + 0.1 * (high - low), high - 0.1 * (high - low)
        growth_rate = minimize_scalar(lambda f: fit_bias(f).fun, bounds=inside, method="bounded").x
    return np.exp(fit_bias(growth_rate).x) + growth_rate * modes.shell_mu2, growth_rate
