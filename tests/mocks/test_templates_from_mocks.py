import numpy as np

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.forward import ForwardModel
from bao_kernels.measure import Bins, Recipe, StandardAnalysis
from bao_kernels.mocks.templates import TemplateMocks, nested_catalogues


def test_nested_catalogues_are_poisson_and_share_their_tracers(rng):
    first = rng.standard_normal((12, 12, 12))
    fields = [first, first + 0.05 * rng.standard_normal(first.shape), -first]
    catalogues = list(nested_catalogues(fields, 12.0, 40.0, rng))

    for field, positions in zip(fields, catalogues, strict=True):
        counts = np.histogramdd((positions + 0.5) % 12, 12, [(0, 12)] * 3)[0]
        expected = 40 * np.maximum(1 + field, 0) / np.maximum(1 + field, 0).mean()
        assert not counts[expected == 0].any()
        pulls = (counts - expected)[expected > 5] / np.sqrt(expected[expected > 5])
        assert abs(pulls.mean()) < 0.1
        assert abs(pulls.std() - 1) < 0.07
    near, base = ({tuple(row) for row in catalogue} for catalogue in catalogues[:2])
    assert len(near & base) > 0.97 * len(base)


def test_two_pairs_give_the_linear_spectrum_of_a_nearly_linear_mock(spectrum):
    box, edges = 250.0, np.linspace(0.02, 0.14, 5)
    template = DilatedWiggles(spectrum.scaled(0.04), 6.0)
    model, betas = ForwardModel(box, 0.15, "linear"), np.array([0.9, 1.1])
    analysis = StandardAnalysis(box, 2.0, Recipe(mesh=24), edges)
    mocks = TemplateMocks(model, template, analysis, betas, 0.9, {"delta": 2.0}, 100.0)
    before, after = mocks.templates(2, 2)

    # Spreading tracers over cells multiplies each mode by the cell's window.
    modes = model.modes
    window = np.prod(np.sinc(modes.wavenumbers() / modes.grid_size), axis=0) ** 2
    counts = Bins(box, edges).n_modes / 2
    linear = [*(template.power(modes.k, beta) for beta in betas), template.smooth(modes.k)]
    expected = np.array([np.histogram(modes.k, edges, weights=4 * window * p)[0] for p in linear])
    expected /= counts
    np.testing.assert_allclose(before.level.mean(axis=0), expected[0], rtol=0.12)
    for stage in before, after:
        shape = stage.shape.mean(axis=0)
        np.testing.assert_allclose(shape / shape[-1], expected / expected[-1], atol=0.04)
    assert np.abs(expected / expected[-1] - 1).max() > 0.15
