"""3LPT and the cubic operators, against their definitions written out with NumPy."""

import numpy as np
import pytest

from bao_kernels import ForwardModel
from bao_kernels.forward.lpt import LPT
from bao_kernels.mesh import Modes, grid_modes
from bao_kernels.native.fft import plane_nodes
from bao_kernels.native.workspace import Workspace

SIZE = 20
MODES = Modes(1.0, 5)  # Even products of four such fields have no aliases on the grid.
N = np.array(np.meshgrid(*[np.fft.fftfreq(SIZE, 1 / SIZE)] * 3, indexing="ij"))
IDENTITY = np.eye(3)[..., None, None, None]


def filtered(factors, field):
    axes = -3, -2, -1
    return np.fft.ifftn(factors * np.fft.fftn(field, axes=axes), axes=axes).real


def tides(field):
    squares = np.maximum((N**2).sum(axis=0), 1)
    return filtered(N[:, None] * N / squares - IDENTITY / 3, field - field.mean())


def contract(*tensors):
    path = "ij...,ji...->..." if len(tensors) == 2 else "ij...,jk...,ki...->..."
    return np.einsum(path, *tensors)


def eulerian_cubes(delta):
    k = tides(delta)
    k2 = contract(k, k)
    td = 8 / 21 * contract(k, tides(delta**2 - 1.5 * k2))
    return {"delta3": delta**3, "delta_k2": delta * k2, "k3": contract(k, k, k), "td": td}


def on_grid(rows):
    grid = np.empty((len(rows), SIZE, SIZE, SIZE))
    grid[:, :, *plane_nodes(SIZE)] = rows.reshape(len(rows), SIZE, -1)
    return grid


def displacement(delta, order, modes=MODES, growth_rate=0.0):
    particles, _ = LPT(modes, SIZE, order, Workspace("double"))(delta, growth_rate)
    return on_grid(particles.positions) - np.indices((SIZE,) * 3) / SIZE


def displacements_by_order(delta):
    return np.diff([displacement(delta, order) for order in (1, 2, 3)], axis=0, prepend=0)


def residuals(delta, highest):
    """Return the rms of what is left of Poisson's equation, and of the velocity's curl."""
    orders = np.arange(1, highest + 1)
    m = filtered(2j * np.pi * N[:, None], displacements_by_order(delta)[:highest, None])
    jacobian, velocity, force = (
        np.moveaxis(np.tensordot(weights, m, 1), (0, 1), (-2, -1))
        for weights in (orders**0, orders, orders**2 + orders / 2)
    )
    jacobian += np.eye(3)
    poisson = np.linalg.trace(np.linalg.solve(jacobian, force))
    poisson += 1.5 * (1 / np.linalg.det(jacobian) - 1)
    product = velocity @ jacobian.mT
    return np.array([np.sqrt(np.mean(poisson**2)), np.std(product - product.mT)])


@pytest.mark.parametrize("order", [2, 3])
def test_the_equations_of_motion_hold_to_the_order_of_lpt(order, rng):
    delta = 1e-3 * MODES.white_noise(rng)
    falls = residuals(delta, order) / residuals(delta / 2, order)
    np.testing.assert_allclose(falls, 2 ** (order + 1), rtol=0.02)


@pytest.mark.parametrize("axis", range(3))
def test_velocities_stretch_order_n_by_one_plus_n_f(axis, rng):
    delta = 0.05 * MODES.white_noise(rng)
    terms = displacements_by_order(delta)
    terms[:, axis] *= 1 + 0.7 * np.arange(1, 4)[:, None, None, None]
    for order in 1, 2, 3:
        moved = displacement(delta, order, Modes(1.0, MODES.limit, axis), 0.7)
        np.testing.assert_allclose(moved, terms[:order].sum(axis=0), atol=1e-14)


def test_lagrangian_weights_obey_the_identities_with_the_tidal_field(rng):
    packed = 0.1 * MODES.white_noise(rng)
    particles, _ = LPT(MODES, SIZE, 3, Workspace("double"), weight_order=3)(packed)
    delta = MODES.to_grid(packed, SIZE)
    k2, (cube, delta_k2, k3, td) = contract(*[tides(delta)] * 2), eulerian_cubes(delta).values()
    expected = [
        delta**2,
        k2 + delta**2 / 3,
        -cube,
        -delta_k2 - cube / 3,
        -(k3 + delta_k2 + cube / 9),
        3 / 8 * td + delta * (delta**2 - 1.5 * k2) / 21,
    ]
    np.testing.assert_allclose(on_grid(particles.weights), expected, atol=1e-12)


def test_eulerian_operators_follow_their_definitions(rng):
    model = ForwardModel(1.0, 2 * np.pi * 2.3, "eulerian", precision="double", bias_order=3)
    fields = model.operators(MODES.to_grid(0.1 * MODES.white_noise(rng), SIZE))
    for name, expected in eulerian_cubes(fields["delta"]).items():
        np.testing.assert_allclose(*map(MODES.from_grid, (fields[name], expected)), atol=1e-12)


@pytest.mark.parametrize("line_of_sight", [None, "y"])
def test_lagrangian_operators_are_direct_sums_over_the_particles(line_of_sight, rng):
    model = ForwardModel(
        1.0, 2 * np.pi * 2.3, oversampling=4, bias_order=3, line_of_sight=line_of_sight
    )
    delta, f = 0.1 * MODES.white_noise(rng), 0.7 if line_of_sight else None
    lpt = LPT(model.modes, model.lattice, 3, Workspace("double"), weight_order=3)
    (positions, weights), _ = lpt(delta, f or 0.0)
    waves = np.exp(-2j * np.pi * positions.T @ MODES.wavenumbers()) / positions.shape[1]
    expected = (weights - weights.mean(axis=1, keepdims=True))[-6:] @ waves
    errors = np.linalg.norm(np.array(model(delta, f)[0][2:8]) - expected, axis=1)
    assert np.all(errors < 1e-3 * np.linalg.norm(expected, axis=1))


def test_3lpt_is_nearer_than_2lpt_to_an_n_body_simulation(test_data):
    linear, matter = (
        np.load(test_data / "catalogs" / f"mpgadget_L500_{name}.npy") - 1
        for name in ("linear_z0", "matter_cic")
    )
    left = []
    for order in 2, 3:
        model = ForwardModel(500.0, 0.3, lpt_order=order, oversampling=1.75)
        kept = model.modes.k < 0.2
        predicted = model(0.734 * model.modes.from_grid(linear))[0][0]
        left.append(np.linalg.norm((predicted - grid_modes(matter, model.modes, "cic"))[kept]))
    assert left[1] < left[0]
