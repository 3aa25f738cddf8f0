"""Bins, covariances and metrics, against sums over modes and simulated draws."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bao_kernels.one_loop import covariance, metrics
from bao_kernels.one_loop.bins import Shells


@pytest.mark.parametrize("box", [100.0, 420.0, 1100.0])
def test_mode_counts_do_not_depend_on_rounding(box):
    edges = 2 * np.pi / box * np.arange(1, 6)
    assert Shells(edges[:-1], edges[1:], box).modes.tolist() == [26, 66, 158, 234]
    edges -= np.pi / box
    assert Shells(edges[:-1], edges[1:], box).modes.tolist() == [18, 62, 98, 210]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(600, 1000), st.floats(0.011, 0.04))
def test_bin_averages_match_a_sum_over_modes(box, width):
    def wiggly(k):
        return 1 + 0.1 * np.sin(105 * k)

    edges = np.arange(0, 0.13, width)
    n = np.arange(-21, 22) ** 2
    k = 2 * np.pi / box * np.sqrt(n[:, None, None] + n[:, None] + n).ravel()
    k = k[k > 0]
    expected = np.histogram(k, edges, weights=wiggly(k))[0] / np.histogram(k, edges)[0]
    nodes, weights = Shells(edges[:-1], edges[1:], box).quadrature()
    np.testing.assert_allclose(np.sum(weights * wiggly(nodes), axis=1), expected, atol=1e-5)


def test_gaussian_covariance_matches_simulated_modes(rng):
    pairs, bias, noise = 15, 2.0, 1.5
    matter, scatter = rng.standard_normal((2, 100_000, 2 * pairs))  # Real and imaginary parts.
    galaxies = bias * matter + np.sqrt(noise) * scatter
    spectra = np.stack([(galaxies**2).mean(1), (galaxies * matter).mean(1)], axis=-1)[:, None]
    expected = covariance.gaussian_covariance(
        *np.array([[2 * pairs], [bias**2 + noise], [bias], [1]])
    )
    np.testing.assert_allclose(covariance.sample_covariance(spectra), expected, rtol=0.02)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans())
def test_floored_blocks_are_positive_definite_and_never_below_gaussian(seed, keep_correlation):
    rng = np.random.default_rng(seed)
    measured = covariance.sample_covariance(rng.normal(size=(3, 20, 2)))
    gaussian = covariance.sample_covariance(rng.normal(size=(9, 20, 2)))
    blocks = covariance.floored(measured, gaussian, keep_correlation)
    assert np.linalg.eigvalsh(blocks).min() > 0
    larger = np.maximum(measured, gaussian)
    np.testing.assert_allclose(np.diagonal(blocks, 0, 1, 2), np.diagonal(larger, 0, 1, 2))


def test_diagonal_blocks_pair_the_same_bin_of_each_spectrum():
    blocks = covariance.diagonal_blocks(np.arange(36).reshape(6, 6), 2)
    assert blocks[1].tolist() == [[7, 10], [25, 28]]


def test_effective_volume_is_a_quarter_when_noise_equals_power():
    assert covariance.effective_volume(8, np.array([0.0, 0.2]), np.array([3.0, 1.0]), 2) == 2


def test_metrics_of_a_known_gaussian(rng):
    truth, sd = np.array([2.0, 5.0]), np.array([[0.1], [0.5]])
    draws = truth[:, None] + sd * rng.normal([[3], [4]], size=(2, 200_000))
    result = metrics.performance(draws, truth, chi2=10_233.0, dof=10_000)
    assert result.figure_of_bias == pytest.approx(5, rel=0.01)
    assert result.figure_of_merit == pytest.approx(200, rel=0.01)
    assert result[1:3] == pytest.approx((1.52, 2.49), abs=0.005)
    assert result.goodness_of_fit_95 == pytest.approx(1.645 * np.sqrt(2e-4), rel=0.01)
    assert result.criterion == pytest.approx(5 / 1.515 + 1, rel=0.01)


def test_breakdown_scale_is_the_first_to_exceed_the_threshold():
    assert metrics.breakdown_scale([0.1, 0.2, 0.3], [1, 2, 1], 1.5) == 0.2
    assert metrics.breakdown_scale([0.1, 0.2, 0.3], [1, 2, 1], 2.5) is None
