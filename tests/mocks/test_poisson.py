import numpy as np
import pytest

from bao_kernels.errors import InputError
from bao_kernels.mocks import empty_fraction, poisson_catalogue

BOX, SIZE = 100.0, 16


def counts_at_nodes(positions):
    counts = np.zeros((SIZE,) * 3)
    np.add.at(counts, tuple(np.rint(positions.T * SIZE / BOX).astype(int) % SIZE), 1)
    return counts


def test_counts_are_poisson_around_each_node_and_even_within_its_cell(rng):
    delta = rng.uniform(-0.9, 0.9, (SIZE,) * 3)
    delta -= delta.mean()
    positions = poisson_catalogue(delta, BOX, 0.2, rng)
    expected = 0.2 * (BOX / SIZE) ** 3 * (1 + delta)
    chi2 = np.mean((counts_at_nodes(positions) - expected) ** 2 / expected)
    assert chi2 == pytest.approx(1, abs=3 * np.sqrt(2 / SIZE**3))
    assert np.var(positions * SIZE / BOX % 1, axis=0) == pytest.approx([1 / 12] * 3, rel=0.01)
    assert positions.min() >= 0 and positions.max() < BOX


def test_negative_densities_stay_empty_and_the_mean_density_is_kept(rng):
    delta = 1.5 * rng.standard_normal((SIZE,) * 3)
    positions = poisson_catalogue(delta, BOX, 0.02, rng)
    assert not counts_at_nodes(positions)[delta < -1].any()
    assert len(positions) == pytest.approx(20_000, abs=3 * np.sqrt(20_000))
    assert empty_fraction(delta) == pytest.approx(0.2525, abs=0.02)  # The Gaussian tail.


def test_a_density_must_be_positive(rng):
    with pytest.raises(InputError, match="density"):
        poisson_catalogue(np.zeros((4, 4, 4)), BOX, 0.0, rng)
