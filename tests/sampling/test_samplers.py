import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bao_kernels.sampling.adaptation import Moments, StepSize
from bao_kernels.sampling.bounds import SoftBounds
from bao_kernels.sampling.hmc import State, hmc_step
from bao_kernels.sampling.slice import slice_step


def quartic(x):
    return State(x, -np.sum(x**4), -4 * x**3)


@pytest.mark.parametrize("persistence", [0.0, 0.8])
def test_hmc_is_exact_even_with_a_step_that_is_often_rejected(persistence, rng):
    state, draws, accepted = quartic(np.zeros(3)), [], []
    for _ in range(6000):
        state, transition = hmc_step(
            rng, state, quartic, step_size=1.6, n_steps=1, persistence=persistence
        )
        draws.append(state.position[0])
        accepted.append(transition.acceptance)
    assert 0.3 < np.mean(accepted) < 0.9
    assert stats.kstest(draws[::10], stats.gennorm(4).cdf).pvalue > 0.003


def test_the_energy_error_is_of_fourth_order():
    def error(steps):
        start, rng = quartic(np.linspace(-1, 1, 50)), np.random.default_rng(0)
        return hmc_step(rng, start, quartic, step_size=1 / steps, n_steps=steps)[1].energy_error

    assert error(16) / error(32) == pytest.approx(16, rel=0.1)


def test_a_lost_trajectory_is_rejected_and_flagged(rng):
    start = quartic(np.ones(3))
    end, transition = hmc_step(rng, start, quartic, step_size=50.0, n_steps=10)
    assert end.position is start.position
    assert transition.diverging
    assert transition.acceptance == 0


@pytest.mark.parametrize("width", [0.1, 10.0])
def test_slices_sample_a_truncated_normal(width, rng):
    def target(x):
        return -(x**2) / 2

    draws = [0.0]
    for _ in range(3000):
        draws.append(slice_step(rng, draws[-1], target(draws[-1]), target, width, (-0.5, 2.0)))
    assert stats.kstest(draws[::3], stats.truncnorm(-0.5, 2.0).cdf).pvalue > 0.003


@settings(derandomize=True)
@given(st.floats(-4, 4), st.sampled_from([-np.inf, -1.0]), st.sampled_from([0.5, np.inf]))
def test_soft_bounds_invert_and_know_their_slope(free, lower, upper):
    bounds, step = SoftBounds(np.array(lower), np.array(upper), np.array(0.5)), 1e-5
    value, log_slope, log_slope_cot = bounds.constrain(np.array(free))
    above, below = bounds.constrain(free + step), bounds.constrain(free - step)
    assert lower < value < upper
    assert bounds.release(value) == pytest.approx(free, abs=1e-8)
    assert (above[0] - below[0]) / (2 * step) == pytest.approx(np.exp(log_slope), rel=1e-5)
    assert (above[1] - below[1]) / (2 * step) == pytest.approx(log_slope_cot, abs=1e-6)


@pytest.mark.parametrize("start", [0.3, 3.0])
def test_the_step_size_finds_the_wanted_error(start, rng):
    step = StepSize(start)
    for _ in range(200):
        step = step.adapted(rng.choice([-1, 1]) * step.value**4, wanted=1.0, memory=20)
    assert step.value == pytest.approx(1.0, rel=0.01)


def test_running_moments(rng):
    draws, moments = 1e3 + rng.standard_normal((30, 5)), Moments.empty()
    for draw in draws:
        moments = moments.including(draw)
    np.testing.assert_allclose(moments.mean, draws.mean(axis=0))
    np.testing.assert_allclose(moments.variance, draws.var(axis=0, ddof=1))
