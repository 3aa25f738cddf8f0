import numpy as np
import pytest

from bao_kernels.errors import InputError
from bao_kernels.mesh import Deposit, Modes, Window, catalogue_modes, grid_modes
from bao_kernels.native.fft import plane_nodes
from bao_kernels.native.particles import ParticleGrid
from bao_kernels.native.workspace import Workspace

MODES = Modes(1.0, 60)
HAND_WEIGHTS = {  # Of the nodes 2 to 5, for a particle at 3.25.
    "ngp": [0, 1, 0, 0],
    "cic": [0, 3 / 4, 1 / 4, 0],
    "tsc": [1 / 32, 22 / 32, 9 / 32, 0],
    "pcs": [27 / 384, 235 / 384, 121 / 384, 1 / 384],
}


def direct_sum(positions, weights):
    return weights @ np.exp(-2j * np.pi * positions.T @ MODES.wavenumbers()) / positions.shape[1]


def assigned(name, positions, size=16):
    grid = ParticleGrid(size, Window.spline(name).coefficients, 0, True, Workspace("double"))
    grid.spread(np.ascontiguousarray(positions), np.empty((0, positions.shape[1])))
    slab = np.empty((size, 1, size * size))
    grid.drainer()(0, slab)
    natural = np.empty((size, size, size))
    natural[:, *plane_nodes(size)] = slab[:, 0]
    return natural


@pytest.mark.parametrize("name", HAND_WEIGHTS)
def test_splines_give_the_weights_worked_out_by_hand_and_wrap(name):
    line = np.zeros(16)
    line[2:6] = HAND_WEIGHTS[name]
    expected = np.einsum("i,j,k", line, np.roll(line, 12), np.roll(line, -3))
    position = np.array([[3.25 + 32], [15.25], [0.25 - 16]]) / 16
    np.testing.assert_allclose(assigned(name, position), expected, atol=1e-14)


@pytest.mark.parametrize("name", HAND_WEIGHTS)
def test_mass_is_kept_at_the_edges_of_the_box_and_for_wild_positions(name, rng):
    positions = rng.choice([0.0, 1.0, -1e-20, 0.5 / 16, 1e30, np.nan, np.inf], (3, 300))
    assert assigned(name, positions).sum() == pytest.approx(300)


@pytest.mark.parametrize("name", HAND_WEIGHTS)
def test_a_spline_transforms_to_a_power_of_sinc(name):
    window, frequency = Window.spline(name), np.linspace(0, 0.5, 9)
    np.testing.assert_allclose(window.transform(frequency), np.sinc(frequency) ** window.width)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-4, 1e-6, 1e-8, 1e-10])
def test_the_nufft_meets_its_tolerance(tolerance, rng):
    positions, weights = rng.random((3, 500)), rng.standard_normal((1, 500))
    deposit = Deposit.nufft(MODES, tolerance, Workspace("double"), weighted=1, unit=False)
    exact = direct_sum(positions, weights)
    error = np.linalg.norm(deposit(positions, weights)[0] - exact) / np.linalg.norm(exact)
    assert tolerance / 1000 < error < tolerance


def test_single_precision_refuses_a_tolerance_it_cannot_meet():
    with pytest.raises(InputError, match="double"):
        Deposit.nufft(MODES, 1e-8, Workspace("single"))


@pytest.mark.parametrize("name", ["ngp", "cic", "tsc", "pcs", "nufft"])
def test_pullback_of_every_window(name, rng, check_pullback):
    window = Window.kaiser_bessel(4, 0.3) if name == "nufft" else Window.spline(name)
    deposit = Deposit(MODES, 24, window, Workspace("double"), weighted=2, unit=name != "ngp")

    def stage(particles):
        modes, pullback = deposit(particles[:3], particles[3:])
        return modes, lambda cot: np.concatenate(pullback(cot))

    check_pullback(stage, rng.random((5, 200)), step=1e-7)


def test_threads_change_no_bit(rng):
    positions, weights = rng.random((3, 5000)), rng.random((2, 5000))
    results = []
    for threads in 1, 3:
        window = Window.kaiser_bessel(4, 0.3)
        deposit = Deposit(MODES, 24, window, Workspace("single", threads), weighted=2)
        modes, pullback = deposit(positions, weights)
        results.append((modes, *pullback(modes)))
    for one, three in zip(*results, strict=True):
        np.testing.assert_array_equal(one, three)


def test_a_catalogue_gives_its_direct_sum_and_is_left_alone(rng):
    positions, weights = rng.uniform(-50, 50, (400, 3)), 1e13 * rng.random(400)
    positions.flags.writeable = False
    exact = direct_sum(positions.T / 100, weights / weights.mean())
    np.testing.assert_allclose(
        catalogue_modes(positions, Modes(100.0, 60), weights), exact, atol=3e-7
    )


def test_a_stated_window_is_divided_out(rng):
    positions = rng.random((3, 400))
    delta = assigned("pcs", positions, 48) * 48**3 / 400 - 1
    np.testing.assert_allclose(
        grid_modes(delta, MODES, "pcs"), direct_sum(positions, np.ones(400)), atol=3e-4
    )
