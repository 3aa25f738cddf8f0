import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.errors import InputError
from bao_kernels.forward import ForwardModel
from bao_kernels.inference import (
    FieldLevelChain,
    FieldLevelPosterior,
    Priors,
    stabilise,
    stabilise_rare,
)
from bao_kernels.inference.rare import for_held_bias
from bao_kernels.measure import Overdensity, large_scale_bias
from bao_kernels.mesh import Modes, catalogue_modes

MODES, CELLS = Modes.sphere(1000.0, 0.15), 96


def lognormal_counts(modes, spectrum, bias, per_mode, rng):
    """Return the packed overdensity of Poisson points, and their shot noise."""
    linear = np.sqrt(spectrum(modes.k) / modes.volume) * modes.white_noise(rng)
    rate = np.exp(bias * modes.to_grid(linear, CELLS))
    counts = rng.poisson(rate * per_mode * 2 * len(modes) / rate.sum())
    return modes.from_grid(counts / counts.mean() - 1), modes.volume / counts.sum()


@settings(max_examples=5)
@given(st.floats(0.2, 1.0))
def test_the_noise_of_unclustered_tracers_stays_white(spectrum, per_mode):
    rng = np.random.default_rng(0)
    points = rng.uniform(0, MODES.box, (round(per_mode * 2 * len(MODES)), 3))
    tracers = MODES, catalogue_modes(points, MODES), MODES.volume / len(points)

    def tilt(data):
        power = np.abs(data) ** 2
        return power[MODES.k > 0.12].mean() / power[MODES.k < 0.08].mean()

    assert tilt(stabilise(*tracers).data) > 1.08  # The transform alone tilts it.
    assert tilt(for_held_bias(*tracers, spectrum).data) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("bias", [3.0, 5.0])
def test_the_held_bias_is_that_of_the_untransformed_tracers(spectrum, rng, bias):
    spectrum = spectrum.scaled(0.2)
    data, shot_noise = lognormal_counts(MODES, spectrum, bias, 0.8, rng)
    expected = large_scale_bias(Overdensity(MODES, data, shot_noise), spectrum)
    held = for_held_bias(MODES, data, shot_noise, spectrum).held_bias
    assert held == pytest.approx(expected, rel=0.1)


def test_the_floor_of_weakly_clustered_tracers_is_their_shot_noise(spectrum, rng):
    spectrum = spectrum.scaled(0.2)
    data, shot_noise = lognormal_counts(MODES, spectrum, 1.0, 0.8, rng)
    floor = for_held_bias(MODES, data, shot_noise, spectrum).noise_floor
    assert 0.97 < floor / shot_noise < 1.15  # The transform adds a little noise of its own.


def test_the_bias_of_strongly_clustered_poisson_points_is_not_held(spectrum, rng):
    spectrum = spectrum.scaled(0.2)
    tracers = MODES, *lognormal_counts(MODES, spectrum, 5.0, 0.5, rng)
    data, floor, _, bias = stabilise_rare(*tracers, spectrum)
    assert bias is None
    assert floor == stabilise(*tracers).noise_floor
    np.testing.assert_array_equal(data, stabilise(*tracers).data)


@pytest.mark.parametrize("marginalise_bias", [True, False])
def test_a_chain_moves_while_the_bias_is_held(spectrum, rng, marginalise_bias):
    model, spectrum = ForwardModel(250.0, 0.15), spectrum.scaled(0.2)
    data, shot_noise = lognormal_counts(model.modes, spectrum, 5.0, 0.8, rng)
    data, floor, _, bias = for_held_bias(model.modes, data, shot_noise, spectrum)
    priors = Priors(shot_noise=floor, held_bias=bias)
    posterior = FieldLevelPosterior(model, data, DilatedWiggles(spectrum), priors, marginalise_bias)
    chain = FieldLevelChain(posterior, seed=0, warmup=40)
    draws = [chain.step().parameters for _ in range(60)][40:]
    held = [[draw[f"b_{name}"] for name in model.operator_names] for draw in draws]
    np.testing.assert_allclose(held, [[bias, 0, 0, 0]] * 20, atol=1e-3)
    assert np.std([draw["beta"] for draw in draws]) > 0.03


@pytest.mark.parametrize("settings", [{"held_bias": 0.0}, {"coefficients": {"delta": (1.0, 1.0)}}])
def test_a_bias_that_cannot_be_held_is_refused(settings):
    with pytest.raises(InputError, match="held_bias"):
        Priors(**{"held_bias": 2.0} | settings)
