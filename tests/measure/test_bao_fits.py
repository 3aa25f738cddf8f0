import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.errors import InputError
from bao_kernels.measure import (
    Bins,
    MockTemplates,
    Overdensity,
    PowerSpectrum,
    expected_damping,
    fit_damped_wiggles,
    fit_edges,
    fit_mock_templates,
    large_scale_bias,
)
from bao_kernels.mesh import Modes

BOX, NOISE, DAMPING = 1000.0, 800.0, 5.0
EDGES = fit_edges(0.2)
BINS = Bins(BOX, EDGES)
BETAS = np.linspace(0.8, 1.2, 9)

_AXIS = (2 * np.pi / BOX * np.arange(-32, 33)) ** 2
ALL_K = np.sqrt(_AXIS[:, None, None] + _AXIS[:, None] + _AXIS).ravel()
K, COUNTS = np.unique(ALL_K[(ALL_K > 0) & (ALL_K < 0.2)], return_counts=True)


@pytest.fixture(scope="module")
def template(spectrum):
    return DilatedWiggles(spectrum, 3.0)


def mean_power(template, beta, wiggles=1.0, tilt=0.0, edges=EDGES):
    """Average a damped spectrum over every mode of a 3D grid."""
    w = wiggles * template.wiggles(K, beta) * np.exp(-((K * DAMPING) ** 2) / 2)
    power = (2 * template.smooth(K) * (1 + tilt * K**2) + 300) * (1 + w)
    return (
        np.histogram(K, edges, weights=COUNTS * power)[0]
        / np.histogram(K, edges, weights=COUNTS)[0]
    )


def measurement(power, rng=None, bins=BINS):
    if rng:
        power = (power + NOISE) * rng.chisquare(bins.n_modes) / bins.n_modes - NOISE
    return PowerSpectrum(bins, power, np.full(len(bins), NOISE))


def exact_templates(template, beta0):
    shape = [*(mean_power(template, beta) for beta in BETAS), mean_power(template, 1, wiggles=0)]
    level = mean_power(template, beta0)
    return MockTemplates(BETAS, np.array([shape] * 2), beta0, np.array([level] * 2))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(0.88, 1.12), st.floats(-10, 30), st.sampled_from([0.005, 0.015]))
def test_damped_fit_recovers_beta_on_any_broad_band_and_bins(template, beta, tilt, width):
    edges = fit_edges(0.2, width=width)
    measured = measurement(
        mean_power(template, beta, tilt=tilt, edges=edges), bins=Bins(BOX, edges)
    )
    fit = fit_damped_wiggles(measured, template, damping=DAMPING, damping_sd=0)

    assert fit.best_beta == pytest.approx(beta, abs=3e-4)
    assert fit.chi2 < 0.01  # A model taken at each bin's centre would miss by far more.
    assert fit.verdict == "constrained"


def test_damped_errors_match_the_scatter_with_an_uncertain_damping(template, rng):
    power = mean_power(template, 1.04)
    fits = [fit_damped_wiggles(measurement(power, rng), template, damping=6.0) for _ in range(60)]
    pulls = np.array([(fit.beta - 1.04) / fit.sd for fit in fits])

    assert abs(pulls.mean()) < 3 / np.sqrt(60)
    assert abs(pulls.std(ddof=1) - 1) < 3 / np.sqrt(120)
    assert np.mean([fit.chi2 for fit in fits]) == pytest.approx(
        fits[0].degrees_of_freedom, rel=0.12
    )


def test_mock_fit_gives_the_fisher_error_and_the_wiggles_signal_to_noise(template):
    power = mean_power(template, 0.97)
    fit = fit_mock_templates(measurement(power), exact_templates(template, 0.97))
    variance = 2 * (power + NOISE) ** 2 / BINS.n_modes
    slope = (mean_power(template, 0.971) - mean_power(template, 0.969)) / 0.002
    wiggles = power - mean_power(template, 1, wiggles=0)

    assert fit.beta == pytest.approx(0.97, abs=1e-4)
    assert fit.sd == pytest.approx(np.sum(slope**2 / variance) ** -0.5, rel=0.01)
    assert fit.significance == pytest.approx(np.sum(wiggles**2 / variance) ** 0.5, rel=0.01)


def test_templates_from_n_plain_mocks_add_the_error_over_root_n(template, rng):
    power = mean_power(template, 1.0)
    level = np.array([measurement(power, rng).power for _ in range(200)])
    fit = fit_mock_templates(
        measurement(power), exact_templates(template, 1.0)._replace(level=level)
    )
    assert fit.beta_mc_error == pytest.approx(fit.sd / np.sqrt(200), rel=0.15)


@pytest.mark.parametrize(("beta", "wiggles", "why"), [(1, 0, "not detected"), (1.2, 1, "edges")])
def test_both_fits_say_unconstrained(template, rng, beta, wiggles, why):
    measured = measurement(mean_power(template, beta, wiggles), rng)
    for fit in (
        fit_damped_wiggles(measured, template, damping=DAMPING),
        fit_mock_templates(measured, exact_templates(template, 1.0)),
    ):
        assert fit.verdict == "unconstrained"
        assert why in fit.why_unconstrained


def test_pure_shot_noise_is_unconstrained(template, rng):
    for _ in range(5):
        fit = fit_damped_wiggles(measurement(np.zeros(len(BINS)), rng), template, damping=DAMPING)
        assert fit.verdict == "unconstrained"


def test_the_damping_is_the_variance_of_relative_displacements(spectrum):
    k, (mu, weights) = np.linspace(1e-4, 3, 6000), np.polynomial.legendre.leggauss(400)
    along = 2 * mu**2 * (1 - np.cos(np.outer(k * spectrum.bao_scale, mu))) @ weights / 2
    variance = np.trapezoid(spectrum(k) * along, k) / (2 * np.pi**2)

    assert expected_damping(spectrum) == pytest.approx(np.sqrt(variance), rel=0.005)
    assert expected_damping(spectrum, 1e4) == pytest.approx(expected_damping(spectrum), rel=1e-3)
    assert expected_damping(spectrum, 15) < expected_damping(spectrum, 15, 3000) < np.sqrt(variance)


def test_large_scale_bias(spectrum, rng):
    modes = Modes.sphere(BOX, 0.1)
    phases = np.exp(2j * np.pi * rng.random(len(modes)))

    def field(bias):
        power = bias**2 * spectrum(modes.k) + NOISE
        return Overdensity(modes, np.sqrt(power / modes.volume) * phases, NOISE)

    assert large_scale_bias(field(2.5), spectrum) == pytest.approx(2.5, rel=1e-5)
    with pytest.raises(InputError, match="no clustering"):
        large_scale_bias(field(0), spectrum)


def test_bad_input_is_refused(template):
    power, few = mean_power(template, 1), Bins(BOX, fit_edges(0.05))
    with pytest.raises(InputError, match="at least 8 bins"):
        fit_damped_wiggles(measurement(power[:6], bins=few), template, damping=5)
    with pytest.raises(InputError, match="positive in every bin"):
        fit_damped_wiggles(measurement(power * np.nan), template, damping=5)
    with pytest.raises(InputError, match="shapes"):
        fit_mock_templates(measurement(power[:6], bins=few), exact_templates(template, 1.0))
    with pytest.raises(InputError, match="No bin"):
        fit_edges(0.01)
