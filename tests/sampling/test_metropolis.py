import numpy as np
import pytest
from scipy import stats

from bao_kernels.sampling.metropolis import MetropolisChain, Schedule


def chain_for(target, peaks, index=0, schedule=None):
    peaks = np.array(peaks, dtype=float)
    covariances = np.tile(np.eye(peaks.shape[1]), (len(peaks), 1, 1))
    schedule = schedule or Schedule(20, 2, 100)
    return MetropolisChain(
        target, lambda x: dict(enumerate(x)), peaks, covariances, schedule, seed=3, index=index
    )


def run(chain, draws):
    steps = [chain.step() for _ in range(chain.warmup + draws)][chain.warmup :]
    values = np.array([list(step.parameters.values()) for step in steps])
    return values, np.mean([step.stats["acceptance_rate"] for step in steps])


def test_pilot_rounds_learn_a_narrow_correlated_gaussian():
    covariance = np.array([[1.0, 0.0099], [0.0099, 1e-4]])
    precision = np.linalg.inv(covariance)
    draws, acceptance = run(chain_for(lambda x: -x @ precision @ x / 2, [[0, 0]]), 3000)
    np.testing.assert_allclose(np.cov(draws.T), covariance, rtol=0.1)
    assert 0.15 < acceptance < 0.35


@pytest.mark.parametrize("outside", [-np.inf, np.nan])
def test_a_bounded_target_is_sampled_up_to_its_edge(outside):
    draws, _ = run(chain_for(lambda x: -x[0] if x[0] >= 0 else outside, [[0]]), 3000)
    assert stats.kstest(draws[::3, 0], "expon").pvalue > 0.001


def test_jumps_give_separate_peaks_their_weights():
    def target(x):
        return np.logaddexp(np.log(3) - (x @ x) / 2, -((x - 200) @ (x - 200)) / 2)

    chain = chain_for(target, [[0, 0], [200, 200]], schedule=Schedule(20, 0, 100))
    assert np.mean(run(chain, 3000)[0][:, 0] > 100) == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("interrupted_at", [1, 7, 10, 24, 30])
def test_a_restored_chain_repeats_an_uninterrupted_one(interrupted_at):
    whole, first, second, other = (
        chain_for(lambda x: -x @ x, [[0, 0]], index, Schedule(5, 2, 10)) for index in (0, 0, 0, 1)
    )
    expected = [whole.step() for _ in range(40)]
    draws = [first.step() for _ in range(interrupted_at)]
    second.restore(first.checkpoint())
    assert draws + [second.step() for _ in range(40 - interrupted_at)] == expected
    assert other.step() != expected[0]
