import numpy as np
import pytest
from scipy.special import softmax

from bao_kernels import ForwardModel
from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.errors import InputError
from bao_kernels.inference import FieldLevelChain, FieldLevelPosterior, InitialField, Priors
from bao_kernels.inference.detection import wiggle_significance
from bao_kernels.mocks import MOCK_A, make_mock
from validation.samplers import (
    TRUE_BETA,
    chain_draws,
    closed_form_draws,
    compare,
    linear_posterior,
    mock_posterior,
)


def whitened_data(posterior):
    """Return a field with the phases of the data and the power of the linear spectrum."""
    modes = posterior.modes
    return np.sign(posterior.data) * np.sqrt(posterior.template.power(modes.k, 1.0) / modes.volume)


@pytest.fixture(scope="module")
def closed_form():
    return closed_form_draws(linear_posterior())


@pytest.mark.parametrize(
    ("scheme", "marginalise_bias", "draws"),
    [("joint", True, 400), ("joint", False, 1000), ("paper", True, 1200)],
)
def test_the_linear_model_gives_its_closed_form(scheme, marginalise_bias, draws, closed_form):
    posterior = linear_posterior(marginalise_bias=marginalise_bias)
    table = compare(chain_draws(posterior, draws, scheme=scheme), closed_form)
    assert table["beta"]["ess"] > 100
    for name in "beta", "noise_power_at_cutoff":
        assert abs(table[name]["mean"]["z"]) < 3
        assert abs(table[name]["sd"]["z"]) < 3


@pytest.mark.parametrize("scheme", ["joint", "paper"])
def test_wiggles_of_free_strength_give_their_closed_form(scheme, spectrum, rng):
    model, template = ForwardModel(500.0, 0.15, "linear"), DilatedWiggles(spectrum, 8.0)
    k, noise = model.modes.k, 4000.0

    def variance(beta, strength):
        power = template.smooth(k) * (1 + template.wiggles(k, beta)) ** strength
        return (1.5**2 * power + noise) / model.modes.volume

    data = np.sqrt(variance(1.0, 0.55)) * model.modes.white_noise(rng)

    def log_likelihood(*point):
        expected = variance(*point)
        return -np.sum(np.abs(data) ** 2 / expected + np.log(expected))

    grid = np.reshape(np.meshgrid(np.linspace(0.9, 1.1, 80), np.linspace(0.25, 1.25, 50)), (2, -1))
    logs = np.array([log_likelihood(*point) for point in grid.T])
    weights = softmax(logs)
    priors = Priors(
        beta=(0.9, 1.1), rescale=False, noise_power=(noise - 1, noise + 1), held_bias=1.5,
        free_wiggles=True,
    )  # fmt: skip
    draws = chain_draws(FieldLevelPosterior(model, data, template, priors), 500, 1, scheme=scheme)
    for name, values in zip(("beta", "wiggle_strength"), grid, strict=True):
        mean, sd = weights @ values, np.sqrt(np.cov(values, aweights=weights))
        assert draws[name].mean() == pytest.approx(mean, abs=0.3 * sd)
        assert draws[name].std() == pytest.approx(sd, rel=0.2)
    if scheme == "joint":
        gain = 2 * (weights @ logs - log_likelihood(1.0, 0.0))
        assert wiggle_significance(draws) == pytest.approx(np.sqrt(gain), rel=0.15)


def test_the_full_model_recovers_beta():
    draws = chain_draws(mock_posterior(ForwardModel(400.0, 0.15), MOCK_A.bias, 2000.0), 100, 1)
    assert draws["beta"].std() < 0.02
    assert abs(draws["beta"].mean() - TRUE_BETA) < 3 * draws["beta"].std()
    assert draws["acceptance_rate"].mean() > 0.6
    assert wiggle_significance(draws) > 4


def test_by_default_a_wrong_broad_band_leaves_beta_alone(spectrum, rng):
    model, template = ForwardModel(1000.0, 0.15, "linear"), DilatedWiggles(spectrum, 2.0)
    modes = model.modes
    bend = np.exp(0.3 * (2 * modes.k / 0.15 - 1) ** 2 - 0.6 * (2 * modes.k / 0.15 - 1) ** 3)
    power = 1.5**2 * bend * template.power(modes.k, 1.0) + 500.0
    data = np.sign(modes.white_noise(rng)) * np.sqrt(power / modes.volume)  # No cosmic variance.

    def pull(priors):
        beta = chain_draws(FieldLevelPosterior(model, data, template, priors), 40, 1)["beta"]
        return abs(beta.mean() - 1) / beta.std()

    assert pull(None) < 1
    assert pull(Priors(rescale=False)) > 2


def test_true_phases_give_beta_sharply(spectrum):
    model, template = ForwardModel(400.0, 0.15), DilatedWiggles(spectrum, 3.0)
    mock = make_mock(model, template, beta=0.9, bias=MOCK_A.bias, noise_power=500.0, seed=0)
    posterior = FieldLevelPosterior(model, model.modes.from_grid(mock.grid), template)
    initial = InitialField(model.modes.from_grid(mock.initial), beta=0.9, fixed=True)
    draws = chain_draws(posterior, 100, 1, initial=initial)
    assert draws["beta"].std() < 0.01
    for name, truth in ("beta", 0.9), ("noise_power", 500), ("b_sigma2", MOCK_A.bias["sigma2"]):
        assert abs(draws[name].mean() - truth) < 3 * draws[name].std()
    assert wiggle_significance(draws) > 4


@pytest.mark.parametrize("true_amplitude", [1e-6, 2.0])
def test_significance_follows_the_exact_likelihood_ratio(true_amplitude, spectrum):
    model, template = ForwardModel(600.0, 0.2, "linear"), DilatedWiggles(spectrum, 2.0)
    modes, truth = model.modes, DilatedWiggles(spectrum, true_amplitude)
    mock = make_mock(model, truth, beta=1.0, bias={"delta": 1.5}, noise_power=4000.0, seed=0)
    data = modes.from_grid(mock.grid)
    priors = Priors(beta=(0.99, 1.01), shot_noise=3900.0, rescale=False)
    draws = chain_draws(FieldLevelPosterior(model, data, template, priors), 150, 1)

    def chi2(power):
        total = (1.5**2 * power + 4000.0) / modes.volume
        return 2 * np.sum(np.abs(data) ** 2 / total + np.log(total))

    gain = chi2(template.smooth(modes.k)) - chi2(template.power(modes.k, 1.0))
    assert wiggle_significance(draws) == pytest.approx(np.sqrt(max(gain, 0)), abs=0.7)


@pytest.mark.parametrize("scheme", ["joint", "paper", "fixed"])
def test_a_chain_restored_at_every_step_repeats_bit_for_bit(scheme):
    priors = Priors(shot_noise=1500.0)
    posterior = mock_posterior(ForwardModel(150.0, 0.15), MOCK_A.bias, 2000.0, priors=priors)
    options = {"scheme": scheme}
    if scheme == "fixed":
        options = {"initial": InitialField(whitened_data(posterior), fixed=True)}
    steady, checkpoint = FieldLevelChain(posterior, seed=3, warmup=40, **options), None
    for _ in range(44):
        resumed = FieldLevelChain(posterior, seed=3, warmup=40, **options)
        resumed.restore(checkpoint or resumed.checkpoint())
        assert resumed.step() == steady.step()
        checkpoint = resumed.checkpoint()
    np.testing.assert_array_equal(resumed.moments()[2], steady.moments()[2])


def test_a_catalogue_keeps_its_noise_above_the_floor():
    priors = Priors(shot_noise=5000.0)
    posterior = mock_posterior(ForwardModel(200.0, 0.15), MOCK_A.bias, 500.0, priors=priors)
    draws = chain_draws(posterior, 30, 1, warmup=40)
    for name in "noise_power", "noise_power_at_cutoff":
        assert 4999.99 < draws[name].min() < 5500


@pytest.mark.parametrize(("factor", "cause"), [(0.7, "redshift"), (-1, "sign"), (1j, "origin")])
def test_a_wrong_initial_field_is_refused(factor, cause):
    posterior = linear_posterior()
    initial = InitialField(factor * whitened_data(posterior), fixed=True)
    with pytest.raises(InputError, match=cause):
        FieldLevelChain(posterior, seed=0, initial=initial)
