import h5py
import numpy as np
import pytest


@pytest.fixture
def base(rng):
    """Uniform points in a box of 100 Mpc/h."""
    return rng.uniform(0, 100, (2000, 3))


@pytest.fixture(scope="session")
def beyond2pt(test_data):
    """Galaxies in a box of 1100 Mpc/h."""
    with h5py.File(test_data / "catalogs" / "beyond2pt_L1100.h5") as file:
        return np.column_stack([file["galaxies"][axis] for axis in "xyz"])
