"""Stated priors, and draws from them."""

import numpy as np
import pytest
from scipy import stats

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.errors import InputError
from bao_kernels.forward import ForwardModel
from bao_kernels.inference import FieldLevelPosterior, Priors
from bao_kernels.inference.predictive import draw_data, draw_parameters

CUTOFF = 0.15
NORMALS = {"delta": (1.5, 0.2), "laplacian_delta": (10.0, 3.0)}
PRIORS = Priors(beta=(0.9, 1.1), noise_power=(500.0, 20000.0), coefficients=NORMALS, rescale=False)


@pytest.fixture(scope="module")
def posterior(spectrum):
    model = ForwardModel(250.0, CUTOFF, "linear", precision="double")
    template = DilatedWiggles(spectrum, 4.0)
    return FieldLevelPosterior(model, np.ones(len(model.modes)), template, PRIORS, False)


def test_draws_follow_the_stated_priors(posterior, rng):
    beta, at_zero, at_cutoff, *bias = np.transpose(
        [draw_parameters(posterior, rng) for _ in range(2000)]
    )
    # The paper's prior: uniform in the noise's amplitude and in its slope, where both ends fit.
    low, high = np.sqrt(PRIORS.noise_power)
    amplitude, ratio = rng.uniform(low, high, 20000), rng.uniform(0, high / low, 20000)
    inside = (low < amplitude * ratio) & (amplitude * ratio < high)
    tests = [
        stats.kstest(beta, stats.uniform(0.9, 0.2).cdf),
        stats.kstest(np.exp(at_zero / 2), amplitude[inside]),
        stats.kstest(np.exp(at_cutoff / 2), (amplitude * ratio)[inside]),
        *(stats.kstest(x, stats.norm(*n).cdf) for x, n in zip(bias, NORMALS.values(), strict=True)),
    ]
    assert min(test.pvalue for test in tests) > 0.001


def test_data_have_the_power_that_their_truth_implies(posterior, rng):
    k, ratios = posterior.modes.k, []
    for _ in range(30):
        data, truth = draw_data(posterior, draw_parameters(posterior, rng), rng)
        bias = truth["b_delta"] - truth["b_laplacian_delta"] * k**2
        noise = truth["noise_power"] * (1 + truth["sigma_eps2"] * k**2) ** 2
        power = bias**2 * posterior.template.power(k, truth["beta"]) + noise
        ratios.append(np.abs(data) ** 2 * posterior.modes.volume / power)
    assert stats.kstest(np.ravel(ratios), "expon").pvalue > 0.003


def test_the_floor_at_the_shot_noise_holds_within_a_stated_range():
    assert Priors(shot_noise=800.0, noise_power=(500.0, 2e3)).noise_bounds(1.0) == (800, 2000)
    with pytest.raises(InputError, match="below its floor"):
        Priors(shot_noise=3000.0, noise_power=(500.0, 2e3))


def test_a_prior_on_an_unknown_operator_is_refused():
    with pytest.raises(InputError, match="'k2', but the operators are delta"):
        Priors(coefficients={"k2": (0.0, 1.0)}).bias_normal(("delta", "laplacian_delta"))
