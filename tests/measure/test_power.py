import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bao_kernels.errors import InputError
from bao_kernels.measure import Bins, Overdensity, cross_correlation, power_spectrum
from bao_kernels.mesh import Modes, catalogue_modes, data

BOX = 100.0
KF = 2 * np.pi / BOX


def total(points, mesh=32, weights=None, **options):
    return power_spectrum(Overdensity.from_catalogue(points, BOX, mesh, weights, **options)).total


def direct_sum(points, modes, weights=None):
    return np.average(np.exp(-1j * modes.fundamental * points @ modes.wavenumbers()), 0, weights)


def even_aliases(modes, size, exponent):
    """For each mode, sum |sinc(alias) / sinc(mode)|^exponent over what interlacing leaves."""
    f, m = modes.wavenumbers()[..., None] / size, np.arange(-200, 201)
    terms = np.abs(np.sinc(f + m) / np.sinc(f)) ** exponent
    return (terms.sum(-1).prod(0) + (terms * (-1.0) ** m).sum(-1).prod(0)) / 2 - 1


def all_wavenumbers(size):
    n = np.fft.fftfreq(size, 1 / size)
    return np.sqrt(n[:, None, None] ** 2 + n[:, None] ** 2 + n**2)


def test_nbody_galaxies_match_the_mesh_free_spectrum_up_to_nyquist(beyond2pt, test_data):
    spectrum = power_spectrum(Overdensity.from_catalogue(beyond2pt, 1100.0, 128))
    expected = np.loadtxt(test_data / "expected" / "beyond2pt_power.txt")[:63].T
    np.testing.assert_allclose([spectrum.k_lo, spectrum.k_hi, spectrum.k_mean], expected[:3], 1e-9)
    np.testing.assert_array_equal(spectrum.n_modes, expected[3])
    np.testing.assert_allclose(spectrum.total, expected[4], rtol=1e-4)
    np.testing.assert_allclose(spectrum.shot_noise, 1100**3 / len(beyond2pt), rtol=1e-12)


@pytest.mark.parametrize(("window", "order"), [("ngp", 1), ("cic", 2), ("tsc", 3), ("pcs", 4)])
def test_interlaced_modes_differ_from_a_direct_sum_by_their_even_aliases(base, window, order):
    field = Overdensity.from_catalogue(base, BOX, 32, window=window, k_max=6 * KF)
    error = np.linalg.norm(field.packed - direct_sum(base, field.modes))
    expected = np.sqrt(even_aliases(field.modes, 32, 2 * order).sum() / len(base))
    assert error == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_weights_of_any_magnitude(base, rng, unit):
    weights = rng.lognormal(size=len(base))
    field = Overdensity.from_catalogue(base, BOX, 32, unit * weights, k_max=4 * KF)
    np.testing.assert_allclose(field.packed, direct_sum(base, field.modes, weights), atol=1e-5)
    assert field.shot_noise == pytest.approx(BOX**3 * np.sum(weights**2) / weights.sum() ** 2)


def test_pieces_and_threads_change_nothing(base, rng, monkeypatch):
    weights = rng.random(len(base))
    one, three = (Overdensity.from_catalogue(base, BOX, 16, weights, threads=n) for n in (1, 3))
    np.testing.assert_array_equal(one.packed, three.packed)
    monkeypatch.setattr(data, "piece_length", lambda size: 700)
    pieced = Overdensity.from_catalogue(base, BOX, 16, weights)
    np.testing.assert_allclose(pieced.packed, one.packed, atol=1e-6)


def test_the_likelihoods_modes_match_a_direct_sum(base):
    modes = Modes.sphere(BOX, 0.3)
    np.testing.assert_allclose(catalogue_modes(base, modes), direct_sum(base, modes), atol=1e-7)


@pytest.mark.parametrize("window", ["ngp", "cic", "tsc", "pcs"])
@pytest.mark.parametrize("deconvolve", [True, False])
def test_aliased_shot_noise_is_removed_without_interlacing(rng, window, deconvolve):
    points = rng.uniform(0, BOX, (20_000, 3))
    options = {"window": window, "interlace": False, "deconvolve": deconvolve}
    spectrum = power_spectrum(Overdensity.from_catalogue(points, BOX, 64, **options))
    deviations = spectrum.power / spectrum.shot_noise * np.sqrt(spectrum.n_modes / 2)
    assert np.sqrt(np.mean(deviations**2)) < 1.5  # V/N itself would give 4 or more.


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.tuples(*[st.floats(-BOX / 2, BOX)] * 3).filter(lambda x: np.ptp(x) <= BOX))
def test_one_point_has_the_volume_as_its_power(point):
    field = Overdensity.from_catalogue(np.array([point]), BOX, 16)
    error = np.abs(field.packed - direct_sum(np.array([point]), field.modes))
    assert np.all(error < even_aliases(field.modes, 16, 4) + 1e-5)  # All aliases in phase.
    np.testing.assert_allclose(total(np.array([point]))[:4], BOX**3, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("window", ["ngp", "cic", "pcs"])
def test_a_point_on_the_far_face_is_on_the_near_one(base, dtype, window):
    spectra = []
    for corner in (0, BOX, np.float32(-1e-6) % np.float32(BOX)):
        base[0] = corner
        spectra.append(total(base.astype(dtype), window=window))
    np.testing.assert_array_equal(spectra[1:], [spectra[0]] * 2)


def test_plain_ngp_is_the_histogram_of_all_points(base):
    base[0] = BOX
    counts = np.zeros((32,) * 3)
    np.add.at(counts, tuple(np.rint(base.T * 32 / BOX).astype(int) % 32), 1)
    options = {"window": "ngp", "interlace": False, "deconvolve": False}
    field = Overdensity.from_catalogue(base, BOX, 32, **options)
    expected = field.modes.from_grid(counts * 32**3 / len(base))
    np.testing.assert_allclose(field.packed, expected, atol=1e-7)


def test_a_centred_box_keeps_its_auto_and_cross_spectra(base, rng):
    grid = rng.standard_normal((16,) * 3)
    plain, centred = (
        cross_correlation(
            Overdensity.from_catalogue(base + origin, BOX, 32),
            Overdensity.from_grid(grid, BOX, origin=origin),
        )[1]
        for origin in (0, -BOX / 2)
    )
    np.testing.assert_allclose(centred, plain, atol=1e-5)
    np.testing.assert_allclose(total(base - BOX / 2), total(base), rtol=1e-5)


@pytest.mark.parametrize("layout", [">f4", ">f8", "i4", "strided", "fortran"])
def test_arrays_of_any_layout_are_read_and_left_alone(base, layout):
    whole = np.floor(base)
    special = {"strided": np.repeat(whole, 2, axis=1)[:, ::2], "fortran": np.asfortranarray(whole)}
    points = special[layout] if layout in special else whole.astype(layout)
    np.testing.assert_allclose(total(points), total(whole), rtol=1e-6)
    np.testing.assert_array_equal(points, whole)


def test_an_odd_mesh_is_rounded_up(base):
    np.testing.assert_array_equal(total(base, 33), total(base, 34))
    np.testing.assert_allclose(total(base, 33)[:5], total(base, 32)[:5], rtol=1e-3)


@pytest.mark.parametrize("size", [4, 5, 16, 17])
def test_grids_match_a_full_complex_transform(rng, size):
    a, b = rng.standard_normal((2, size, size, size))
    spectrum = power_spectrum(Overdensity.from_grid(a, BOX), Overdensity.from_grid(b, BOX))
    products = BOX**3 * (np.fft.fftn(a) * np.fft.fftn(b).conj()).real / size**6
    shells = [np.rint(all_wavenumbers(size)) == i for i in range(1, (size + 1) // 2)]
    np.testing.assert_array_equal(spectrum.n_modes, [shell.sum() for shell in shells])
    np.testing.assert_allclose(spectrum.power, [products[shell].mean() for shell in shells])
    assert not spectrum.shot_noise.any()


def test_parseval_holds_on_an_odd_grid(rng):
    modes = Modes.sphere(BOX, 2.5 * KF)
    field = modes.to_grid(modes.white_noise(rng), 5)
    spectrum = power_spectrum(Overdensity.from_grid(field, BOX))
    assert spectrum.power @ spectrum.n_modes / BOX**3 == pytest.approx(field.var())


def test_a_grids_window_is_deconvolved(base):
    options = {"window": "tsc", "interlace": False}
    painted = Overdensity.from_catalogue(base, BOX, 32, deconvolve=False, **options)
    grid = painted.modes.to_grid(painted.packed, 32)
    ours = power_spectrum(Overdensity.from_grid(grid, BOX, window="tsc", shot_noise=500))
    expected = power_spectrum(Overdensity.from_catalogue(base, BOX, 32, **options))
    np.testing.assert_allclose(ours.total, expected.total, rtol=1e-5)
    np.testing.assert_allclose(ours.shot_noise, expected.shot_noise)


def test_default_shells_have_the_known_counts():
    assert Bins(BOX, np.arange(0.5, 5) * KF).n_modes.tolist() == [18, 62, 98, 210]


@pytest.mark.parametrize("box", [100, 420, 1100])
@pytest.mark.parametrize("per_fundamental", [1, 10])
def test_modes_on_edges_fall_alike_in_every_box(box, per_fundamental):
    steps = np.arange(12 * per_fundamental + 1)
    bins = Bins(box, steps * (2 * np.pi / box / per_fundamental))
    squares = np.rint(all_wavenumbers(32) ** 2).astype(int).ravel()[1:] * per_fundamental**2
    counts = np.histogram(squares + 0.5, steps**2)[0]
    np.testing.assert_array_equal(bins.n_modes, counts[counts > 0])
    assert np.all((bins.k_lo <= bins.k_mean * (1 + 1e-12)) & (bins.k_mean < bins.k_hi))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: total(x * 1000), "span"),
        (lambda x: total(x / 100), "span"),
        (lambda x: total(np.where(x == x[7, 1], np.nan, x)), "1 tracers .* row 7"),
        (lambda x: total(np.where(x == x[7, 1], np.inf, x)), "1 tracers .* row 7"),
        (lambda x: total(x[:0]), r"\(0, 3\)"),
        (lambda x: total(x, weights=np.resize([1, -1], len(x))), "positive sum"),
        (lambda x: total(x, weights=np.ones(3)), "as many weights"),
        (lambda x: total(x, k_max=1.01), "Nyquist.*33³"),
        (lambda x: total(x, window="sph"), "Unknown window"),
        (lambda x: Overdensity.from_catalogue(x, (100, 100, 200), 32), "only cubes"),
        (lambda x: Overdensity.from_grid(np.ones((8, 8, 16)), BOX), r"\(n, n, n\)"),
        (lambda x: power_spectrum(Overdensity.from_catalogue(x, BOX, 16), edges=[0, 1]), "Nyquist"),
        (lambda x: Bins(BOX, [0, 0.01]), "No mode"),
        (lambda x: Bins(BOX, [0.2, 0.1]), "rising"),
    ],
)
def test_bad_input_is_refused(base, change, message):
    with pytest.raises(InputError, match=message):
        change(base)
