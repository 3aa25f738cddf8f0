import numpy as np
import pytest

from bao_kernels.errors import InputError
from bao_kernels.measure import (
    Overdensity,
    quadrupole,
    require_catalogue_line_of_sight,
    require_line_of_sight,
)
from bao_kernels.mesh import Modes


@pytest.mark.parametrize("axis", range(3))
def test_the_kaiser_quadrupole_is_measured_and_refused(rng, axis):
    modes, beta = Modes.sphere(1500, 0.2), 0.3
    mu2 = modes.wavenumbers()[axis] ** 2 / modes.squared_wavenumbers()
    field = Overdensity(modes, modes.white_noise(rng) * (1 + beta * mu2) / modes.k)
    ratios, error = quadrupole(field)
    expected = (4 * beta / 3 + 4 * beta**2 / 7) / (1 + 2 * beta / 3 + beta**2 / 5)
    assert ratios[axis] == pytest.approx(expected, abs=3 * error)
    with pytest.raises(InputError, match=f"about the {'xyz'[axis]} axis.*redshift space"):
        require_line_of_sight(field, None)
    require_line_of_sight(field, "xyz"[axis])
    for wrong in "xyz".replace("xyz"[axis], ""):
        with pytest.raises(InputError, match=f"about the {wrong} axis.*about {'xyz'[axis]},"):
            require_line_of_sight(field, wrong)


def test_isotropic_fields_pass_and_scatter_as_stated(rng):
    modes = Modes.sphere(400, 0.15)
    fields = [Overdensity(modes, modes.white_noise(rng) / modes.k) for _ in range(300)]
    for field in fields:
        require_line_of_sight(field, None)
        require_line_of_sight(field, "y")
    scores = [ratios[0] / error for ratios, error in map(quadrupole, fields)]
    assert np.std(scores) == pytest.approx(1, abs=0.13)


@pytest.mark.parametrize(("name", "box"), [("open", 1000.0), ("blind", 1500.0)])
def test_simulated_tracers_are_refused_only_with_their_velocities(test_data, name, box):
    positions = np.load(test_data / "pm_boxes" / f"{name}_positions.npy")
    require_catalogue_line_of_sight(positions, box, None)
    positions[:, 2] += np.load(test_data / "pm_boxes" / f"{name}_dz.npy")
    with pytest.raises(InputError, match="z axis"):
        require_catalogue_line_of_sight(positions, box, None)
    require_catalogue_line_of_sight(positions, box, "z")
    with pytest.raises(InputError, match=r"x axis.*about z"):
        require_catalogue_line_of_sight(positions, box, "x")
