"""Data drawn from a posterior's own priors and likelihood, for simulation-based calibration."""

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.inference.posterior import FieldLevelPosterior
from bao_kernels.inference.priors import RESCALE_SD


def draw_parameters(posterior: FieldLevelPosterior, rng: np.random.Generator) -> np.ndarray:
    """Draw from the priors of a posterior that samples its bias coefficients."""
    priors = posterior.priors
    mean, precision = priors.bias_normal(posterior.model.operator_names)
    if posterior.marginalise_bias or not precision.all():
        raise InputError("Only bias coefficients that are sampled under a normal can be drawn.")
    parameters = np.full(len(posterior.bounds), np.nan)
    for uniform in posterior.wiggling, posterior.growth:
        parameters[uniform] = rng.uniform(*posterior.bounds[uniform].T)
    parameters[posterior.rescale] = rng.normal(0, RESCALE_SD, priors.rescale_terms)
    parameters[posterior.noise] = priors.draw_noise(
        rng, posterior.cell_volume, posterior.scales.stop
    )
    parameters[posterior.bias] = rng.normal(mean, precision**-0.5)
    assert np.isfinite(parameters).all(), "the posterior has a parameter that is not drawn here"
    return parameters


def draw_data(
    posterior: FieldLevelPosterior, parameters: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, float]]:
    """Return packed data, and the truth as a chain names it. The posterior's data play no part."""
    modes = posterior.modes

    def gaussian(variance: np.ndarray) -> np.ndarray:
        return (np.sqrt(variance)[modes.shell] * modes.white_noise(rng)).astype(
            posterior.data.dtype
        )

    delta = gaussian(posterior.linear_variance(parameters))
    model = posterior.model
    bias = dict(zip(model.operator_names, parameters[posterior.bias], strict=True))
    signal = model.coefficients(bias) @ model(delta, posterior.growth_rate(parameters))[0]
    data = signal + gaussian(posterior.noise_variance(parameters))
    return data, posterior.report(posterior(delta, parameters)[0], rng)
