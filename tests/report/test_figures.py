import numpy as np
import pytest
from getdist import loadMCSamples

from bao_kernels.mesh import Modes
from bao_service.report import chains, fields

MODES = Modes.sphere(300.0, 0.25)


def lines(figure):
    return {line.get_label(): line.get_ydata() for panel in figure.axes for line in panel.lines}


def test_a_slice_is_the_plane_z_0_with_x_across(rng):
    packed = MODES.white_noise(rng)
    figure = fields.slices(MODES, packed, {"twice": 2 * packed})
    data, twice = (panel.images[0].get_array() for panel in figure.axes[:2])

    np.testing.assert_allclose(data.T, MODES.to_grid(packed, 256)[:, :, 0], atol=1e-9)
    np.testing.assert_allclose(twice, 2 * data, atol=1e-9)


def test_the_correlation_is_that_of_a_known_mixture(rng):
    a, b = MODES.white_noise(rng), MODES.white_noise(rng)
    drawn = lines(fields.correlations(MODES, {"same": (a, 3 * a), "mixed": (a, 3 * a + 4 * b)}))

    np.testing.assert_allclose(drawn["same"], 1)
    np.testing.assert_allclose(drawn["mixed"][-4:], 0.6, atol=0.08)


def test_getdist_reads_back_every_draw_exactly(rng, tmp_path):
    draws = {name: rng.standard_normal((3, 50)) for name in ("beta", "b_new")}
    for name, content in chains.getdist_files(draws, "a header").items():
        (tmp_path / name).write_bytes(content)
    samples = loadMCSamples(str(tmp_path / "chain"), no_cache=True)

    for name, values in draws.items():
        np.testing.assert_array_equal(samples[name], values.ravel())
    assert len(samples.getSeparateChains()) == 3
    assert samples.getParamNames().parWithName("beta").label == r"\beta"


@pytest.mark.parametrize("length", [1, 2, 9])
def test_short_and_stuck_chains_can_be_drawn(rng, length):
    draws = {"beta": rng.standard_normal((2, length)), "stuck": np.ones((2, length))}
    np.testing.assert_array_equal(
        chains.traces(draws).axes[0].lines[1].get_ydata(), draws["beta"][1]
    )
    assert chains.autocorrelations(draws).axes[1].texts[0].get_text() == "too short for τ"
