import numpy as np
import pytest

from bao_kernels import grpt_power, one_loop_terms
from bao_kernels.cosmology import growth_factor
from bao_kernels.one_loop.bias import BiasModel
from bao_kernels.one_loop.bins import Quadrature, Shells
from bao_kernels.one_loop.interpolation import build_table, interpolated_terms
from bao_kernels.one_loop.optima import find_optima
from bao_kernels.one_loop.posterior import Measurement, OneLoopPosterior
from bao_kernels.one_loop.response import response_ratio
from bao_kernels.one_loop.straightened import Straightened
from bao_kernels.one_loop.theory import Ratio, Theory, direct_terms, term_weights

K = np.linspace(0.02, 0.3, 15)
POINTS = Quadrature(K[:, None], np.ones((len(K), 1)))
THEORY = Theory(0.5, 0.022, 0.96)
COSMOLOGY = {"h": 0.68, "omega_c": 0.12, "As_1e9": 2.1}
NUISANCE = {
    "b1_sigma8": 1.2,
    "b2_sigma8_2": -0.3,
    "gamma2_sigma8_2": -0.1,
    "gamma21_sigma8_3": 0.07,
    "N0": 0.2,
    "N2": -0.4,
    "N2_cross": 0.15,
    "beta_P": 0.6,
    "beta_P_cross": -0.25,
    "cs2": 0.1,
}


@pytest.fixture(scope="module")
def linear():
    return THEORY.linear(THEORY.cosmology(*COSMOLOGY.values()))


@pytest.fixture(scope="module")
def fixed_terms():
    known = direct_terms(THEORY, POINTS.k, term_weights(POINTS))(*COSMOLOGY.values())
    return lambda *_: known


def posterior_of(terms, bias, power=None, **options):
    spectra = len(bias.spectra.split("+"))
    power = np.ones((len(K), spectra)) if power is None else power
    block = np.array([[400.0, 150.0], [150.0, 100.0]])[:spectra, :spectra]
    data = Measurement(power, np.tile(block, (len(K), 1, 1)), K**2)
    priors = dict.fromkeys(bias.parameters, (-3.0, 3.0)) | {"b1_sigma8": (0.3, 3.0)}
    posterior = OneLoopPosterior(data, THEORY, terms, bias, priors, COSMOLOGY, **options)
    return posterior, np.array([NUISANCE[name] for name in posterior.names])


@pytest.mark.parametrize(
    ("extension", "counterterm", "gamma2", "gamma21"),
    [
        ("STD", False, "excursion_set", "free"),
        ("k2N", True, "coevolution", "coevolution"),
        ("HD", True, "free", "free"),
    ],
)
def test_model_is_the_bias_expansion(linear, fixed_terms, extension, counterterm, gamma2, gamma21):
    bias = BiasModel("gg+gm", extension, counterterm, 3000.0, gamma2, gamma21, 0.1, -0.2)
    posterior, position = posterior_of(fixed_terms, bias)
    v = {name: NUISANCE[name] * (name in bias.parameters) for name in NUISANCE}
    s8, t, x = linear.sigma8, one_loop_terms(linear.k, linear.power, K), (K / 0.4) ** 2
    b1, b2 = 1.2 / s8, -0.3 / s8**2
    g2 = {
        "excursion_set": 0.524 - 0.547 * b1 + 0.046 * b1**2,
        "coevolution": -2 / 7 * (b1 - 1) + 0.1,
        "free": -0.1 / s8**2,
    }[gamma2]
    g21 = 0.07 / s8**3 if gamma21 == "free" else 2 / 21 * (b1 - 1) + 6 / 7 * g2 - 0.2
    mm = grpt_power(linear.k, linear.power, K) - 2 * v["cs2"] * x * linear(K)
    shared = b2 * t["b1b2"] + g2 * t["b1g2"] + g21 * t["b1g21"]
    gg = b1**2 * mm + b1 * shared + b2**2 * t["b2b2"] + b2 * g2 * t["b2g2"] + g2**2 * t["g2g2"]
    gg += 3000 * (v["N0"] + v["N2"] * x) - 2 * v["beta_P"] * x * linear(K)
    gm = b1 * mm + shared / 2 + (3000 * v["N2_cross"] - v["beta_P_cross"] * linear(K)) * x
    np.testing.assert_allclose(posterior.predict(position), np.transpose([gg, gm]), rtol=1e-10)

    offset = np.array([gg, gm]) - 1
    chi2 = np.sum(offset * np.linalg.solve([[400, 150], [150, 100]], offset))
    assert posterior.log_density(position) == pytest.approx(-chi2 / 2)
    assert posterior.log_density(position + 4) == -np.inf


def test_models_sample_the_papers_parameters():
    standard = ("b1_sigma8", "b2_sigma8_2", "gamma21_sigma8_3", "N0")
    assert BiasModel().parameters == standard
    assert BiasModel("gg", "k2N", counterterm=True).parameters == (*standard, "N2", "cs2")
    assert BiasModel("gg+gm", "HD", True).parameters == (*standard, "beta_P", "beta_P_cross")
    assert BiasModel("mm", counterterm=True).parameters == ("cs2",)


def test_bias_can_be_scaled_by_todays_sigma8(linear, fixed_terms):
    posterior, position = posterior_of(fixed_terms, BiasModel(), sigma8_today=True)
    today = linear.sigma8 / growth_factor(0.142 / 0.68**2, 0.5)
    assert posterior.derived(position)["b1"] == pytest.approx(1.2 / today)


def test_straightening_is_a_shear_that_follows_the_ridge(fixed_terms, rng):
    bias = BiasModel("gg", "k2N", shot_noise=3000.0)
    blank, truth = posterior_of(fixed_terms, bias)
    posterior, _ = posterior_of(fixed_terms, bias, blank.predict(truth))
    best = find_optima(posterior, {}, rng).positions[0]
    np.testing.assert_allclose(best, truth, atol=1e-4)

    straightened = Straightened(posterior, best)
    point = truth + 0.05 * rng.standard_normal(len(truth))
    position = straightened.position(point)
    assert straightened.log_density(point) == posterior.log_density(position)
    np.testing.assert_allclose(straightened.point(position), point, atol=1e-12)
    jacobian = [(straightened.position(point + e) - position) / 1e-5 for e in 1e-5 * np.eye(5)]
    assert np.linalg.det(jacobian) == pytest.approx(1, abs=1e-6)
    moved = truth + np.array([0, 0.1, 0, 0, 0])
    assert straightened.log_density(moved) > 1e-2 * posterior.log_density(moved)


def test_interpolation_matches_direct_calls(rng):
    theory = Theory(0.5, 0.022, 0.96, correction=Ratio(np.array([0, 1]), np.array([1, 1.02])))
    bounds = np.array([[0.5, 1.0], [0.05, 0.2], [2.1, 2.1]])
    edges = np.arange(0.005, 0.31, 0.01)
    bins = Shells(edges[:-1], edges[1:], 1000.0).quadrature()
    table = interpolated_terms(build_table(theory, bounds, 0.31), bins.k, term_weights(bins))
    direct = direct_terms(theory, bins.k, term_weights(bins))
    for point in rng.uniform([0.6, 0.08, 2.1], [0.8, 0.16, 2.1], (3, 3)):
        (sigma8, terms), (true_sigma8, true_terms) = table(*point), direct(*point)
        assert sigma8 == pytest.approx(true_sigma8, rel=1e-5)
        assert np.max(np.abs(terms - true_terms) / true_terms[:, :1]) < 2e-4


def test_the_correction_is_applied_at_fixed_k_in_inverse_mpc(linear):
    ramp = Ratio(np.array([0.0, 1.0]), np.array([1.0, 2.0]))
    theory = Theory(0.5, 0.022, 0.96, correction=ramp)
    corrected = theory.linear(theory.cosmology(*COSMOLOGY.values()))
    np.testing.assert_allclose(corrected(K) / linear(K), 1 + 0.68 * K, rtol=1e-6)


def test_response_returns_the_template_at_its_own_cosmology(linear):
    template = grpt_power(linear.k, linear.power, K) * (1.01 + K**2)
    ratio = response_ratio(linear, POINTS, template, k_trusted=0.04)
    _, terms = direct_terms(THEORY, POINTS.k, term_weights(POINTS, ratio))(*COSMOLOGY.values())
    np.testing.assert_allclose(terms[K >= 0.08, 0], template[K >= 0.08])
    np.testing.assert_allclose(terms[0, 0], grpt_power(linear.k, linear.power, K[0]), rtol=1e-6)
