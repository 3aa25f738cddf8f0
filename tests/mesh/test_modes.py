import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bao_kernels.errors import InputError
from bao_kernels.mesh import Modes


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 120), st.integers(-1, 5))
def test_each_pair_of_modes_is_kept_once_and_parseval_holds(limit, margin):
    modes = Modes(100.0, limit)
    cube = np.indices((23,) * 3).reshape(3, -1) - 11
    inside = {tuple(n) for n in cube.T if 0 < n @ n <= limit}
    kept = modes.wavenumbers().T
    assert 2 * len(modes) == len(inside) == 2 * modes.shell_counts.sum()
    assert {tuple(n) for n in (*kept, *-kept)} == inside
    np.testing.assert_allclose(modes.k, np.linalg.norm(kept, axis=1) * 2 * np.pi / 100)

    packed = modes.white_noise(np.random.default_rng(limit))
    grid = modes.to_grid(packed, modes.grid_size + margin)
    assert np.mean(grid**2) == pytest.approx(2 * np.sum(np.abs(packed) ** 2))
    np.testing.assert_allclose(modes.from_grid(grid), packed, atol=1e-12)


def test_the_sign_of_the_exponent_is_positive():
    modes, x = Modes(1.0, 1), np.arange(8) / 8
    wave = np.broadcast_to(np.sin(2 * np.pi * x)[:, None, None], (8, 8, 8))
    assert modes.from_grid(wave)[modes.wavenumbers()[0] == 1] == pytest.approx(-0.5j)


@pytest.mark.parametrize("box", [100.0, 420.0, 1100.0])
def test_modes_on_the_sphere_are_outside(box):
    assert Modes.sphere(box, 5 * 2 * np.pi / box).limit == 24


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        (np.zeros((8, 8, 8)), "Nyquist"),
        (np.zeros((16, 16, 8)), "shape"),
        (np.full((16, 16, 16), np.nan), "NaN"),
    ],
)
def test_unusable_grids_are_refused(grid, cause):
    with pytest.raises(InputError, match=cause):
        Modes(1.0, 16).from_grid(grid)
