import pickle

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from bao_kernels.cosmology import DampedSine, DilatedWiggles, LinearSpectrum
from bao_kernels.errors import InputError

K = np.geomspace(1e-3, 1, 2000)
TEMPLATES = pytest.mark.parametrize("build", [DilatedWiggles, DampedSine.fit])


def bbks(k, gamma):
    """A broad band of another functional form than the split assumes."""
    q = k / gamma
    polynomial = 1 + 3.89 * q + (16.1 * q) ** 2 + (5.46 * q) ** 3 + (6.71 * q) ** 4
    return 4e6 * k * (np.log1p(2.34 * q) / (2.34 * q)) ** 2 / np.sqrt(polynomial)


def test_dilation_reproduces_the_table(spectrum):
    power = DilatedWiggles(spectrum).power(spectrum.k, 1.0)
    np.testing.assert_allclose(power, spectrum.power, rtol=1e-12)


@pytest.mark.parametrize(("gamma", "scale"), [(0.13, 115), (0.18, 100), (0.25, 85)])
@pytest.mark.parametrize("beta", [0.95, 1.05])
def test_broad_band_does_not_leak_into_beta(gamma, scale, beta):
    def truth(k, beta):
        x = beta * k
        envelope = 0.08 * np.exp(-((x / 0.18) ** 1.4)) * x**2 / (x**2 + 0.03**2)
        return bbks(k, gamma) * (1 + envelope * np.sin(x * scale))

    spectrum = LinearSpectrum(K, truth(K, 1.0))
    template, k = DilatedWiggles(spectrum), np.linspace(0.005, 0.15, 300)
    fit = minimize_scalar(
        lambda trial: np.sum((k * np.log(truth(k, beta) / template.power(k, trial))) ** 2),
        bounds=(0.85, 1.15),
    )
    assert fit.x == pytest.approx(beta, abs=1e-3)  # A tenth of the paper's error bar.
    assert spectrum.bao_scale == pytest.approx(scale, rel=0.005)


def test_wiggles_ignore_tilt_and_amplitude(spectrum):
    tilted = LinearSpectrum(spectrum.k, 7 * spectrum.power * spectrum.k**0.2)
    difference = DilatedWiggles(tilted).wiggles(K, 1.0) - DilatedWiggles(spectrum).wiggles(K, 1.0)
    assert np.abs(difference).max() < 1e-6


def test_wiggles_average_to_zero_and_vanish_outside(spectrum):
    template = DilatedWiggles(spectrum)
    k = np.linspace(0, 0.6, 2000)
    for centre in (0.1, 0.15, 0.2, 0.3):
        window = np.exp(-0.5 * ((k - centre) / 0.035) ** 2)
        assert abs(np.average(template.wiggles(k, 1.0), weights=window)) < 1e-3
    for beta in (0.5, 1.5):
        assert np.abs(template.wiggles([0, 1e-3, 2.5, 100], beta)).max() < 1e-12


@TEMPLATES
def test_larger_beta_means_a_larger_bao_scale(spectrum, build):
    template = build(spectrum)
    fiducial, dilated = (LinearSpectrum(K, template.power(K, beta)) for beta in (1.0, 1.1))
    assert dilated.bao_scale / fiducial.bao_scale == pytest.approx(1.1, rel=0.01)


@TEMPLATES
@pytest.mark.parametrize("beta", [0.5, 1.0, 1.5])
def test_slope_matches_finite_differences(spectrum, build, beta):
    template, step = build(spectrum, 3.0), 1e-6
    numerical = (template.wiggles(K, beta + step) - template.wiggles(K, beta - step)) / (2 * step)
    np.testing.assert_allclose(template.wiggles_slope(K, beta), numerical, atol=1e-7)


@TEMPLATES
def test_amplitude_raises_only_the_wiggles(spectrum, build):
    plain, raised = build(spectrum), pickle.loads(pickle.dumps(build(spectrum, 5.0)))
    np.testing.assert_allclose(raised.wiggles(K, 0.9), 5 * plain.wiggles(K, 0.9), atol=1e-14)
    np.testing.assert_allclose(raised.smooth(K), plain.smooth(K))
    with pytest.raises(InputError, match="power negative"):
        build(spectrum, 30.0)


def test_damped_sine_recovers_its_parameters():
    wiggles = 0.07 * np.sin(104 * K + 0.3) * np.exp(-K / 0.16)
    fit = DampedSine.fit(LinearSpectrum(K, bbks(K, 0.18) * (1 + wiggles)))
    assert fit.r_fid == pytest.approx(104, rel=0.005)
    assert fit.phase == pytest.approx(0.3, abs=0.1)
    assert (fit.A, fit.k_D) == pytest.approx((0.07, 0.16), rel=0.1)
