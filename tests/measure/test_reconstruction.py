import h5py
import numpy as np
import pytest

from bao_kernels.errors import InputError
from bao_kernels.measure import (
    Overdensity,
    Recipe,
    cross_correlation,
    power_spectrum,
    reconstruct,
    reconstruction,
)

BOX = 100.0


def lattice(size):
    return np.indices((size,) * 3).reshape(3, -1).T * BOX / size


def periodic(offsets):
    return (offsets + BOX / 2) % BOX - BOX / 2


def test_shifts_of_nbody_galaxies_match_the_mesh_free_ones(beyond2pt, test_data):
    table = np.loadtxt(test_data / "expected" / "beyond2pt_shifts.txt")
    np.testing.assert_allclose(table[:, :3], beyond2pt[: len(table)], atol=1e-6)
    shifts = reconstruct(beyond2pt, 1100.0, 3.0, Recipe(mesh=128)).shifts[: len(table)]
    assert np.linalg.norm(shifts - table[:, 6:]) < 0.003 * np.linalg.norm(table[:, 6:])


def test_halos_correlate_better_with_their_initial_field(test_data):
    with h5py.File(test_data / "catalogs" / "mpgadget_L500_halos.hdf5") as file:
        halos = 500 * file["Subsample"]["Position"]
    linear = np.load(test_data / "catalogs" / "mpgadget_L500_linear_z0.npy") - 1
    truth = Overdensity.from_grid(linear, 500.0, k_max=0.25)
    result = reconstruct(halos, 500.0, 4.0, Recipe(20.0, 64))
    before, after = (cross_correlation(f, truth)[1] for f in (result.before(), result.after()))
    expected = np.loadtxt(test_data / "expected" / "mpgadget_cross_correlation.txt")[: len(after)]
    np.testing.assert_allclose(before, expected[:, 6], atol=1e-4)
    # The reference leaves its two CIC windows in, which is a slightly wider smoothing.
    np.testing.assert_allclose(after, expected[:, 7], atol=0.01)
    assert np.all(after > before)


def test_shifts_match_a_direct_sum(base, rng):
    weights, recipe = rng.random(len(base)), Recipe(15.0, 32)
    n = np.indices((13,) * 3).reshape(3, -1) - 6
    k = 2 * np.pi / BOX * n[:, n.any(axis=0)]
    waves, k2 = np.exp(1j * base @ k), np.sum(k**2, axis=0)
    delta = np.average(waves.conj(), 0, weights)
    exact = (waves @ (1j * k / k2 * np.exp(-k2 * 15**2 / 2) * delta / 2).T).real
    result = reconstruct(base, BOX, 2.0, recipe, weights)
    assert np.linalg.norm(result.shifts - exact) < 1e-3 * np.linalg.norm(exact)
    np.testing.assert_allclose(periodic(base - result.positions), result.shifts, atol=1e-9)
    on_lattice = periodic(lattice(32) - result.shifted_lattice())
    assert result.rms_shift == pytest.approx(on_lattice.std(), rel=1e-3)


def test_a_plane_wave_is_undone():
    points, k = lattice(32), 2 * np.pi / BOX
    weights = 1 + 0.1 * np.cos(k * points[:, 2])
    shifts = reconstruct(points, BOX, 1.0, Recipe(1e-3, 32), weights).shifts
    expected = np.outer(-0.1 / k * np.sin(k * points[:, 2]), [0, 0, 1])
    np.testing.assert_allclose(shifts, expected, atol=1e-3)


@pytest.mark.parametrize("origin", [0, -BOX / 2])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_point_that_leaves_the_box_returns_on_the_far_side(origin, dtype):
    points = np.vstack([lattice(32), [[5, 50, 50]] * 100, [[0.01, 50, 50]]]) + origin
    given = points.astype(dtype)
    result = reconstruct(given, BOX, 2.0, Recipe(mesh=32), origin=origin)
    np.testing.assert_allclose(result.positions[-1] - origin, [99.967, 50, 50], atol=2e-3)
    assert np.abs(periodic(result.positions - points)).max() < 0.2  # So the order is kept.
    for moved in (result.positions, result.shifted_lattice()):
        assert origin <= moved.min() and moved.max() < origin + BOX
    np.testing.assert_allclose(
        periodic(result.shifted_lattice() - result.shift(given[:-101])), 0, atol=1e-4
    )
    np.testing.assert_array_equal(given, points.astype(dtype))


def test_edges_threads_and_pieces_change_no_shift(base, monkeypatch):
    base[0] = 0
    expected = reconstruct(base, BOX, 2.0).shifts
    base[0] = BOX
    monkeypatch.setattr(reconstruction, "_PIECE", 700)
    np.testing.assert_array_equal(reconstruct(base, BOX, 2.0, threads=3).shifts, expected)


def test_only_the_tracers_bring_shot_noise(base):
    spectrum = power_spectrum(reconstruct(base, BOX, 2.0, Recipe(mesh=32)).after())
    np.testing.assert_allclose(spectrum.shot_noise, BOX**3 / len(base))
    assert np.average(spectrum.total, weights=spectrum.n_modes) == pytest.approx(500, rel=0.04)


def test_the_papers_recipe_follows_its_eight_steps(rng):
    size, cutoff, bias = 32, 0.1, 0.05  # A low bias moves points across cells.
    points = rng.uniform(0, BOX, (3000, 3))

    def ngp(x):
        counts = np.zeros((size,) * 3)
        np.add.at(counts, tuple(np.rint(x.T * size / BOX).astype(int) % size), size**3 / len(x))
        return counts

    result = reconstruct(points, BOX, bias, Recipe.paper(cutoff, size))
    k = np.array(np.meshgrid(*[2 * np.pi * np.fft.fftfreq(size, BOX / size)] * 3, indexing="ij"))
    k2 = np.maximum(np.sum(k**2, axis=0), 1e-30)
    smoothed = np.exp(-k2 / cutoff**2 / 2) * np.fft.fftn(ngp(points))
    psi = np.fft.ifftn(1j * k / k2 * smoothed / bias, axes=(1, 2, 3)).real.reshape(3, -1).T
    shifted = result.shifted_lattice()
    assert psi.std() > BOX / size / 2
    np.testing.assert_allclose(periodic(lattice(size) - shifted), psi, atol=2e-3 * psi.std())
    after = result.after(cutoff)
    expected = after.modes.from_grid(ngp(result.positions) - ngp(shifted.astype(float)))
    np.testing.assert_allclose(after.packed, expected, atol=1e-4)


def test_bad_settings_are_refused(base):
    with pytest.raises(InputError, match="bias"):
        reconstruct(base, BOX, 0.0)
    with pytest.raises(InputError, match="smoothing"):
        Recipe(smoothing=-1)
    with pytest.raises(InputError, match="span"):
        reconstruct(base * 1000, BOX, 2.0)
    with pytest.raises(InputError, match="row 0"):
        reconstruct(base, BOX, 2.0).shift(np.full((1, 3), np.nan))
