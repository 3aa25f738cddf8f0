from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.signal import lfilter

from bao_kernels.sampling.diagnostics import autocorrelation, paper_tau, summarise

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def ar1(rng, rho, chains, length):
    """Stationary with unit variance, and τ = (1 + rho) / (1 - rho)."""
    noise = rng.standard_normal((chains, length + 200)) * np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], noise)[:, 200:]


def test_autocorrelation_matches_a_direct_sum(rng):
    draws = 3 + ar1(rng, 0.5, 2, 31)
    d = draws - draws.mean()
    direct = [np.sum(d[:, lag:] * d[:, : 31 - lag]) / np.sum(d**2) for lag in range(31)]
    np.testing.assert_allclose(autocorrelation(draws), direct, atol=1e-12)


@pytest.mark.parametrize("chains", [1, 4])
def test_long_ar1_chain(rng, chains):
    draws = 2 + 3 * ar1(rng, 0.9, chains, 100_000 // chains)
    summary = summarise(draws)
    tau, window = paper_tau(draws)
    assert summary.status == "ok"
    assert summary.tau == tau == pytest.approx(19, rel=0.15)
    assert 5 * tau <= window < 5 * tau + 2
    assert summary.ess == pytest.approx(100_000 / 19, rel=0.15)
    assert summary.r_hat < 1.01
    assert (summary.mean, summary.sd) == pytest.approx((2, 3), abs=0.15)
    assert astuple(summary)[2:7] == pytest.approx([-3.88, -0.98, 2, 4.98, 7.88], abs=0.25)


def test_short_chain_is_flagged(rng):
    assert {summarise(ar1(rng, 0.9, 1, 100)).status for _ in range(20)} == {"too short"}


def test_antithetic_chain_has_a_positive_tau(rng):
    assert 0 < paper_tau(ar1(rng, -0.7, 1, 5000))[0] < 1


def test_stuck_chain_is_flagged_even_beside_a_moving_one(rng):
    for draws in (np.ones(1000), [np.full(1000, 0.1), rng.standard_normal(1000)]):
        summary = summarise(draws)
        assert (summary.status, summary.ess, summary.tau) == ("stuck", None, None)
    assert paper_tau(np.ones(1000)) == (None, None)


def test_r_hat_sees_disagreement_in_mean_width_and_time(rng):
    noise = rng.standard_normal((2, 1000))
    assert summarise(noise + np.array([[0], [5]])).r_hat > 1.5
    assert summarise(noise * [[1], [5]]).r_hat > 1.1
    assert summarise(noise[0] + np.linspace(0, 3, 1000)).r_hat > 1.1


@settings(deadline=None, derandomize=True, max_examples=150, database=None)
@given(
    arrays(
        float,
        st.tuples(st.integers(1, 3), st.integers(0, 30)),
        elements=st.floats(-1e100, 1e100) | st.sampled_from([0.0, 1.0, np.nan, np.inf]),
    )
    | arrays(float, st.tuples(st.integers(1, 3), st.integers(8, 30)), elements=st.integers(0, 1))
)
def test_any_draws_give_numbers_or_none(draws):
    assert all(value is None or np.isfinite(value) for value in astuple(summarise(draws))[:-1])
    assert np.all(np.abs(autocorrelation(draws)) <= 1 + 1e-12)


@settings(deadline=None, derandomize=True, max_examples=20, database=None)
@given(st.integers(0, 1000), st.integers(-60, 60))
def test_diagnostics_do_not_depend_on_units(seed, exponent):
    draws = ar1(np.random.default_rng(seed), 0.5, 2, 200)
    plain, scaled = summarise(draws), summarise(draws * 2.0**exponent)
    assert astuple(scaled)[7:] == pytest.approx(astuple(plain)[7:])
