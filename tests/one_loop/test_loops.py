import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import roots_legendre

from bao_kernels import grpt_power, one_loop_terms
from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.cosmology.parameters import Parameters
from bao_kernels.errors import InputError
from bao_kernels.one_loop import eft

K = np.array([0.02, 0.07, 0.15, 0.27, 0.4])
MINERVA = Parameters(0.695, 0.11544, 0.0222191, 0.9632, 2.2006e-9)


@pytest.fixture
def minerva(test_data):
    return np.loadtxt(test_data / "expected" / "minerva_linear.txt", unpack=True)


def gauss(edges, order):
    x, w = roots_legendre(order)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (x + 1)).ravel(), (half * w).ravel()


def by_quadrature(spectrum, k):
    """The defining integrals, over the half p ≥ q and doubled."""
    q, dq = gauss(np.union1d(np.geomspace(1e-5, 300, 150), [k / 2, k]), 8)
    low, high = np.maximum(q, abs(k - q)), k + q
    t, dt = gauss(np.linspace(0, 1, 5), 12)
    p, q = low[:, None] + (high - low)[:, None] * t, q[:, None]
    measure = (dq * (high - low))[:, None] * dt * q * p / (2 * np.pi**2 * k)
    c = (k**2 - q**2 - p**2) / (2 * q * p)
    f2, s = 5 / 7 + c / 2 * (q / p + p / q) + 2 / 7 * c**2, c**2 - 1
    both = measure * spectrum(q) * spectrum(p)

    r = q[:, 0] / k
    log = np.log((1 + r) / abs(1 - r))
    b13 = (
        12 / r**2 - 158 + 100 * r**2 - 42 * r**4 + 3 * (r**2 - 1) ** 3 * (7 * r**2 + 2) * log / r**3
    )
    b21 = -6 / r**2 + 22 + 22 * r**2 - 6 * r**4 + 3 * (r**2 - 1) ** 4 * log / r**3
    b13 = np.select([r < 0.02, r > 20], [-168 + 928 * r**2 / 5, -488 / 5 + 96 / (5 * r**2)], b13)
    b21 = np.select([r < 0.02, r > 20], [256 * r**2 / 5, 256 / 5 - 768 / (35 * r**2)], b21)
    line = k**2 * spectrum(k) / np.pi**2 * dq * spectrum(q[:, 0])
    b1g21 = line @ b21 / 48
    return {
        "P1loop": 2 * np.sum(f2**2 * both) + line @ b13 / 1008,
        "b1b2": 2 * np.sum(f2 * both),
        "b1g2": 4 * np.sum(f2 * s * both) - 6 / 7 * b1g21,
        "b2b2": -np.sum(measure * (spectrum(q) - spectrum(p)) ** 2) / 4,
        "b2g2": 2 * np.sum(s * both),
        "g2g2": 2 * np.sum(s**2 * both),
        "b1g21": b1g21,
    }


@pytest.mark.parametrize("k", K)
def test_terms_match_their_defining_integrals(spectrum, k):
    terms, expected = one_loop_terms(spectrum.k, spectrum.power, k), by_quadrature(spectrum, k)
    assert list(terms) == list(expected)
    for name, value in expected.items():
        assert terms[name] == pytest.approx(value, abs=5e-4 * spectrum(k)), name


def test_terms_match_the_reference_table(minerva, test_data):
    k, linear, *expected = np.loadtxt(test_data / "expected" / "minerva_terms.txt", unpack=True)
    terms = list(one_loop_terms(*minerva, k).values())
    assert np.max(np.abs(np.subtract(terms, expected[:7])) / linear) < 5e-4


def test_grpt_matches_the_reference_table(minerva, test_data):
    table = np.loadtxt(test_data / "expected" / "minerva_grpt.txt", unpack=True)
    np.testing.assert_allclose(grpt_power(*minerva, table[0]), table[5], rtol=1e-3)


def test_grpt_differs_from_one_loop_only_at_two_loops(spectrum):
    def excess(amplitude):
        power = amplitude * spectrum.power
        loop = one_loop_terms(spectrum.k, power, K[2:])["P1loop"]
        return grpt_power(spectrum.k, power, K[2:]) - amplitude * spectrum(K[2:]) - loop

    np.testing.assert_allclose(excess(0.004) / excess(0.002), 8, rtol=0.15)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0.6, 1.6), st.floats(0.1, 2))
def test_terms_scale_with_the_unit_of_length_and_the_amplitude(spectrum, unit, amplitude):
    k, power = spectrum.k, amplitude * spectrum.power
    terms = one_loop_terms(k, spectrum.power, K)
    for name, scaled in one_loop_terms(k / unit, unit**3 * power, K / unit).items():
        error = (scaled / (unit**3 * amplitude**2) - terms[name]) / spectrum(K)
        assert np.abs(error).max() < 1e-4, name
    scaled = grpt_power(k / unit, unit**3 * power, K / unit)
    np.testing.assert_allclose(scaled / unit**3, grpt_power(k, power, K), rtol=3e-4)


def test_outputs_have_the_shape_of_k(spectrum):
    k = K[:4].reshape(2, 2)
    assert one_loop_terms(spectrum.k, spectrum.power, k)["b1b2"].shape == (2, 2)
    assert grpt_power(spectrum.k, spectrum.power, k)[1, 0] == pytest.approx(
        grpt_power(spectrum.k, spectrum.power, K[2]), rel=1e-6
    )


@pytest.mark.parametrize("k", [[], [0.0, 0.1], [np.nan], [50.0]])
def test_wavenumbers_out_of_range_are_refused(spectrum, k):
    with pytest.raises(InputError, match="all from"):
        one_loop_terms(spectrum.k, spectrum.power, k)


def test_a_table_that_ends_too_early_is_refused(spectrum):
    short = spectrum.k < 0.15
    with pytest.raises(InputError, match="covers at least"):
        grpt_power(spectrum.k[short], spectrum.power[short], K)


def test_damping_scale_of_minerva(minerva):
    smooth = eft.smooth_spectrum(LinearSpectrum(*minerva), MINERVA, 0.25)
    assert eft.damping_scale_squared(smooth, eft.Damping()) == pytest.approx(17.96, abs=0.01)


def test_eft_does_not_count_the_one_loop_damping_twice(spectrum):
    weak, k = spectrum.scaled(0.02), np.linspace(0.05, 0.25, 40)
    smooth = eft.smooth_spectrum(weak, MINERVA, 0.25)
    damping = k**2 * eft.damping_scale_squared(smooth, eft.Damping()) * (weak(k) - smooth(k))
    one_loop = weak(k) + one_loop_terms(weak.k, weak.power, k)["P1loop"]
    excess = eft.eft_terms(weak, MINERVA, k, eft.Damping())["matter"] - one_loop
    assert np.abs(excess).max() < 0.05 * np.abs(damping).max()


def test_eft_can_leave_the_bias_loops_undamped(spectrum):
    plain = one_loop_terms(spectrum.k, spectrum.power, K)["b1g21"]
    undamped = eft.eft_terms(spectrum, MINERVA, K, eft.Damping(bias_loops=False))["b1g21"]
    np.testing.assert_allclose(undamped, plain)
    damped = eft.eft_terms(spectrum, MINERVA, K, eft.Damping())["b1g21"]
    assert not np.allclose(damped, plain, rtol=1e-3)


def test_terms_match_fast_pt(spectrum):
    fastpt = pytest.importorskip("fastpt")
    k = np.geomspace(1e-5, 1e3, 1024)
    plan = fastpt.FASTPT(k, n_pad=512)
    loop, _, d1d2, d2d2, d1s2, d2s2, s2s2, sig4, sig3 = plan.one_loop_dd_bias_b3nl(
        spectrum(k), C_window=0.75
    )
    inside = (k > 0.005) & (k <= 0.4)
    t = one_loop_terms(spectrum.k, spectrum.power, k[inside])
    pairs = [
        (t["P1loop"], loop),
        (t["b1b2"], d1d2),
        (t["b1g2"] + 6 / 7 * t["b1g21"], 2 * d1s2 - 4 / 3 * d1d2),
        (t["b2b2"], (d2d2 - 2 * sig4) / 4),
        (t["b2g2"], d2s2 - 2 / 3 * d2d2),
        (t["g2g2"], s2s2 - 4 / 3 * d2s2 + 4 / 9 * d2d2),
        (t["b1g21"], 21 / 2 * sig3),
    ]
    for ours, theirs in pairs:
        assert np.max(np.abs(ours - theirs[inside]) / spectrum(k[inside])) < 5e-4
