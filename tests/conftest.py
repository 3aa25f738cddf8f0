import os
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from bao_kernels.cosmology import LinearSpectrum

# Every run tries the same examples, however slow the machine.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
# Even then Hypothesis mixes in the literals of imported modules, which follow the order of tests.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture
def rng():
    return np.random.default_rng(2024)


@pytest.fixture(scope="session")
def test_data():
    """The folder of simulation outputs that are not distributed with the project."""
    folder = os.environ.get("BAOFIELD_TEST_DATA")
    if not folder:
        pytest.skip("BAOFIELD_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def spectrum():
    """The fiducial linear spectrum at z = 0."""
    with (files("bao_service") / "data" / "fiducial_z0.txt").open() as table:
        return LinearSpectrum(*np.loadtxt(table, unpack=True))


@pytest.fixture
def check_pullback(rng):
    """Return the dot-product test: a stage's pullback against its central difference.

    A stage maps an array to (array, pullback). Complex arrays count as pairs of real numbers.
    """

    def like(array):
        noise = rng.standard_normal(array.shape)
        return noise + 1j * rng.standard_normal(array.shape) if np.iscomplexobj(array) else noise

    def check(stage, point, step=1e-5, tolerance=1e-6):
        tangent = like(point) * np.abs(point).mean()
        above, below = (np.array(stage(point + sign * step * tangent)[0]) for sign in (1, -1))
        pushed = (above - below) / (2 * step)
        cot = like(pushed) / np.abs(pushed).mean(axis=-1, keepdims=True)
        pulled = stage(point)[1](cot)
        mismatch = np.vdot(pushed, cot).real - np.vdot(tangent, pulled).real
        assert abs(mismatch) < tolerance * np.linalg.norm(pushed * cot)

    return check
