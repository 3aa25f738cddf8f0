import numpy as np
import pytest


@pytest.fixture
def draw_linear(spectrum, rng):
    return lambda modes: modes.white_noise(rng) * np.sqrt(spectrum(modes.k) / modes.volume)
