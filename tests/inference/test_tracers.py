import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import skew

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.errors import InputError
from bao_kernels.forward import ForwardModel
from bao_kernels.inference import FieldLevelChain, FieldLevelPosterior, Priors, stabilise
from bao_kernels.mesh import Modes, catalogue_modes
from bao_kernels.mocks import make_mock, poisson_catalogue

MODES, CELLS = Modes.sphere(800.0, 0.15), 64


def counted(rng, tracers, rate=1.0):
    """Return the packed overdensity of Poisson counts, and their shot noise."""
    counts = rng.poisson(rate * tracers / CELLS**3, (CELLS,) * 3)
    return MODES.from_grid(counts / counts.mean() - 1), MODES.volume / counts.sum()


def test_the_noise_stops_following_the_density(rng):
    rate = 1 + 0.6 * np.sin(2 * np.pi * np.arange(CELLS) / CELLS)[:, None, None]
    (first, shot_noise), (second, _) = (counted(rng, 100_000, rate) for _ in range(2))

    def contrast(one, other):
        variance = MODES.to_grid(one - other, CELLS).var(axis=(1, 2))
        return np.log(variance[12:21].mean() / variance[44:53].mean())

    plain = contrast(first, second)
    assert plain == pytest.approx(np.log(1.58 / 0.42), abs=0.1)
    stabilised = (stabilise(MODES, each, shot_noise).data for each in (first, second))
    assert abs(contrast(*stabilised)) < plain / 4


def test_the_noise_loses_most_of_its_skewness(rng):
    data, shot_noise = counted(rng, 20_000)
    after = stabilise(MODES, data, shot_noise).data
    assert abs(skew(MODES.to_grid(after), None)) < skew(MODES.to_grid(data), None) / 4


@settings(max_examples=12)
@given(st.floats(2.5, 6.5))
def test_the_floor_is_near_the_low_k_noise_of_unclustered_tracers(log_tracers):
    result = stabilise(MODES, *counted(np.random.default_rng(0), 10**log_tracers))
    power = np.abs(result.data) ** 2 * MODES.volume
    assert 0.6 * power[MODES.k < 0.08].mean() < result.noise_floor < 1.05 * power.mean()


def test_data_with_little_noise_are_hardly_changed(rng):
    data, shot_noise = counted(rng, 30_000)
    result = stabilise(MODES, data, 1e-4 * shot_noise)
    assert np.linalg.norm(result.data - data) < 1e-4 * np.linalg.norm(data)
    assert result.noise_floor == pytest.approx(1e-4 * shot_noise, rel=1e-3)


def test_the_field_of_sparse_tracers_has_the_true_amplitude(spectrum, rng):
    box, template = 400.0, DilatedWiggles(spectrum.scaled(0.6))
    mock = make_mock(
        ForwardModel(box, 0.3), template, beta=1.0, bias={"delta": 2.0}, noise_power=0.0, seed=0
    )
    positions, model = poisson_catalogue(mock.noiseless, box, 5e-5, rng), ForwardModel(box, 0.15)
    modes = model.modes
    data, floor, _ = stabilise(modes, catalogue_modes(positions, modes), box**3 / len(positions))
    posterior = FieldLevelPosterior(model, data, template, Priors(shot_noise=floor))
    chain = FieldLevelChain(posterior, seed=0, warmup=40)
    for _ in range(45):
        chain.step()
    truth = modes.to_grid(modes.from_grid(mock.initial))
    assert chain.field().std() == pytest.approx(truth.std(), rel=0.05)  # The rescaled one is 0.7.


def test_an_impossible_shot_noise_is_refused_by_its_own_value(rng):
    with pytest.raises(InputError, match=r"1e\+06.*shot_noise"):
        stabilise(MODES, counted(rng, 30_000)[0], 1e6)
