"""The statistics of coverage, on Gaussian posteriors whose answers are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bao_kernels.sampling.calibration import calibration, outcome_of_curve, outcome_of_draws

GRID = np.linspace(-12, 12, 1201)


def curves(rng, count, claimed=1.0, bias=0.0):
    """Estimates scatter by 1 around a truth of 0, and claim another error."""
    centres = bias + rng.standard_normal(count)
    return [
        outcome_of_curve(0.0, GRID, np.exp(-(((GRID - c) / claimed) ** 2) / 2)) for c in centres
    ]


def test_a_gaussian_curve_has_its_moments_rank_and_intervals():
    outcome = outcome_of_curve(1.5, GRID, 7 * stats.norm.pdf(GRID, 0.5, 2))
    expected = 1.5, 0.5, 2, stats.norm.cdf(0.5), -1.5, 2.5, 0.5 - 3.92, 0.5 + 3.92
    np.testing.assert_allclose(outcome, expected, atol=1e-3)


@pytest.mark.parametrize(("claimed", "bias"), [(1, 0), (0.5, 0), (2, 0), (1, 0.5)])
def test_statistics_of_right_and_wrong_errors(rng, claimed, bias):
    count = 2000
    found, margin = calibration(curves(rng, count, claimed, bias)), 4 / count**0.5
    assert found["bias"] == pytest.approx(bias, abs=margin)
    assert found["bias_error"] == pytest.approx(count**-0.5, rel=margin)
    assert found["scatter"] == pytest.approx(1, abs=margin)
    assert found["mean_error"] == pytest.approx(claimed, rel=1e-3)
    assert found["pull_mean"] * claimed == pytest.approx(bias, abs=margin)
    assert found["pull_sd"] * claimed == pytest.approx(1, abs=margin)
    right = (claimed, bias) == (1, 0)
    for level, sigmas in ("68", 1), ("95", 1.96):
        share = np.diff(stats.norm.cdf([-sigmas * claimed, sigmas * claimed], bias))[0]
        for coverage in found["coverage"][level], found["error_bar_coverage"][level]:
            assert coverage["share"] == pytest.approx(share, abs=margin / 2)
            assert (coverage["p_value"] > 0.003) == right
    assert (found["ranks"]["p_value"] > 0.003) == right
    assert (found["pull_mean_p_value"] > 0.003) == (bias == 0)


def test_p_values_and_errors_are_the_textbook_ones(rng):
    found = calibration(outcomes := curves(rng, 100, claimed=0.8))
    pulls = [outcome.mean / 0.8 for outcome in outcomes]
    assert found["pull_mean_p_value"] == pytest.approx(stats.ttest_1samp(pulls, 0).pvalue)
    counts, coverage = found["ranks"]["histogram"], found["coverage"]["95"]
    assert (len(counts), sum(counts)) == (10, 100)
    assert found["ranks"]["p_value"] == pytest.approx(stats.chisquare(counts).pvalue)
    assert coverage["error"] == pytest.approx(stats.binom.std(100, 0.95) / 100)
    tail = stats.binomtest(round(100 * coverage["share"]), 100, 0.95, "less").pvalue
    assert coverage["p_value"] == pytest.approx(2 * tail)


def test_few_draws_still_give_uniform_ranks_and_full_intervals(rng):
    samples = rng.standard_normal((3000, 41))
    outcomes = [outcome_of_draws(truth, np.array(draws), 8, rng) for truth, *draws in samples]
    assert stats.kstest([outcome.rank for outcome in outcomes], "uniform").pvalue > 0.003
    assert min(each["p_value"] for each in calibration(outcomes)["coverage"].values()) > 0.003


def test_correlated_draws_pass_only_if_thinned(rng):
    def p_value(ess):
        chains = np.repeat(rng.standard_normal((1000, 6)), 20, axis=1)
        outcomes = [outcome_of_draws(rng.standard_normal(), chain, ess, rng) for chain in chains]
        return calibration(outcomes)["ranks"]["p_value"]

    assert p_value(ess=6) > 0.003 > p_value(ess=120)


def test_a_stuck_chain_counts_against_coverage(rng):
    found = calibration([outcome_of_draws(1.0, np.zeros(30), 0, rng), *curves(rng, 1, claimed=5)])
    assert found["coverage"]["95"]["share"] == found["error_bar_coverage"]["95"]["share"] == 0.5
    assert not np.isfinite(found["pull_mean"])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.floats(-10, 10), min_size=4, max_size=60), st.floats(-20, 20), st.floats(0, 500))
def test_intervals_nest_and_ranks_rise_with_the_truth(draws, truth, ess):
    lower, higher = (
        outcome_of_draws(x, np.array(draws), ess, np.random.default_rng(0))
        for x in (truth, truth + 1)
    )
    assert 0 <= lower.rank <= higher.rank <= 1
    assert lower.low_95 <= lower.low_68 <= lower.high_68 <= lower.high_95


@pytest.mark.parametrize(("sd", "passes"), [(0.75, False), (1.0, True), (1.1, True), (1.3, False)])
def test_the_spread_of_the_pulls_is_tested(sd, passes):
    grid = np.linspace(-12, 12, 601)
    offsets = sd * stats.norm.ppf((np.arange(100) + 0.5) / 100)
    outcomes = [outcome_of_curve(0.0, grid, stats.norm.pdf(grid, offset)) for offset in offsets]
    assert (calibration(outcomes)["pull_sd_p_value"] > 0.003) == passes
