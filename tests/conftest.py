import os
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from bao_kernels.cosmology import LinearSpectrum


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
