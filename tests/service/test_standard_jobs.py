"""Mock, power-spectrum and reconstruction jobs, from settings to files."""

import itertools
import json

import numpy as np
import pytest

from bao_kernels.errors import InputError
from bao_kernels.measure import Overdensity, Recipe, cross_correlation, reconstruct
from bao_kernels.mocks import MOCK_B
from bao_service.jobs.kinds import parse_job
from bao_service.jobs.lifecycle import run_job
from bao_service.jobs.power_tables import read_power
from bao_service.report import hooks
from bao_service.store.folder import JobFolder

BOX = 400.0


@pytest.fixture
def run(tmp_path, runtime):
    """Run a job in a new folder, draw its figures, and return the folder."""
    numbers = itertools.count()

    def run(kind, **settings):
        folder = JobFolder(tmp_path / f"job-{next(numbers)}")
        spec = parse_job({"kind": kind, **settings}, lambda name: tmp_path / name)
        assert hooks.summary(run_job(spec, folder.path, runtime))
        assert hooks.figures(folder)
        return folder.path

    return run


@pytest.fixture
def mock(run):
    return run("mock", seed=3, mock={"preset": "A", "box": BOX, "cutoff": 0.2, "catalog": True})


@pytest.fixture
def catalogue(tmp_path, rng):
    np.save(tmp_path / "points.npy", rng.uniform(0, BOX, (2000, 3)))
    return {"catalog": "points.npy", "box": BOX}


def test_a_mock_has_the_noise_the_spectrum_and_the_density_asked_for(mock, run, spectrum):
    np.save(mock / "noise.npy", np.load(mock / "grid.npy") - np.load(mock / "noiseless.npy"))

    def mean_ratio(name, expected):
        data = {"grid": str(mock / name), "box": BOX}
        table = read_power(run("power_spectrum", data=data, power={"k_max": 0.2}) / "power.txt")
        return np.average(table["power"] / expected(table["k_mean"]), weights=table["n_modes"])

    assert mean_ratio("noise.npy", lambda k: 553.83) == pytest.approx(1, abs=0.05)
    assert mean_ratio("initial.npy", spectrum) == pytest.approx(1, abs=0.05)
    assert len(np.load(mock / "catalog.npy")) == pytest.approx(BOX**3 / 553.83, rel=0.01)


def test_presets_give_way_to_given_keys_and_a_seed_fixes_the_files(run):
    settings = {"preset": "B", "box": 200.0, "beta": 1.05, "catalog": True}
    first, again, other = (run("mock", seed=seed, mock=settings) for seed in (1, 1, 2))
    truth = json.loads((first / "result.json").read_text())["mock"]
    assert {key: truth[key] for key in MOCK_B._fields} == MOCK_B._replace(beta=1.05)._asdict()
    for name in ("grid.npy", "catalog.npy"):
        content = (first / name).read_bytes()
        assert (again / name).read_bytes() == content != (other / name).read_bytes()


def test_reconstructing_a_mock_brings_it_nearer_its_initial_field(mock, run):
    data = {"catalog": str(mock / "catalog.npy"), "box": BOX}
    out = run("reconstruction", data=data, reconstruction={"bias": 1.21, "save_lattice": True})
    before, moved, lattice = (
        Overdensity.from_catalogue(np.load(path), BOX, 54)
        for path in (mock / "catalog.npy", out / "positions.npy", out / "lattice.npy")
    )
    after = Overdensity(moved.modes, moved.packed - lattice.packed)
    initial = Overdensity.from_grid(np.load(mock / "initial.npy"), BOX)
    r_before, r_after = (
        cross_correlation(field, initial, edges=[0.15, 0.2])[1][0] for field in (before, after)
    )
    assert r_after > r_before + 0.1
    plain = run("power_spectrum", data=data, power={"mesh": 54})
    np.testing.assert_array_equal(*map(np.loadtxt, (out / "power_before.txt", plain / "power.txt")))
    assert np.loadtxt(out / "power_after.txt").shape == (26, 6)


def test_the_papers_preset_in_a_centred_box(run, catalogue, tmp_path):
    points = np.load(tmp_path / "points.npy") - BOX / 2
    np.save(tmp_path / "points.npy", points)
    settings = {"bias": 2.0, "preset": "paper", "k_max": 0.2}
    out = run("reconstruction", data=catalogue, reconstruction=settings)
    expected = reconstruct(points, BOX, 2.0, Recipe(5.0, 40, "ngp", False), origin=-BOX / 2)
    np.testing.assert_array_equal(np.load(out / "positions.npy"), expected.positions)
    assert 0.18 < read_power(out / "power_after.txt")["k_hi"][-1] <= 0.2


def test_the_table_has_its_columns_its_origin_and_no_empty_bin(run, catalogue, runtime):
    path = run("power_spectrum", data=catalogue, power={"mesh": 33}) / "power.txt"
    table = np.genfromtxt(path, names=True)
    assert table.dtype.names == ("k_lo", "k_hi", "k_mean", "n_modes", "power", "shot_noise")
    assert table["n_modes"][:4].tolist() == [18, 62, 98, 210]
    np.testing.assert_allclose(table["shot_noise"], BOX**3 / 2000)
    assert all(word in path.read_text() for word in ("baofield 0", '"seed": 0', "sha256"))
    assert "The mesh is 34³, rounded up, and not 33³." in runtime.observer

    fine = {"mesh": 16, "k_min": 0.0, "dk": 0.001, "k_max": 0.03}
    table = read_power(run("power_spectrum", data=catalogue, power=fine) / "power.txt")
    assert table["n_modes"].tolist() == [6, 12, 8]
    assert "27 bins hold no mode, and are left out." in runtime.observer


def test_a_centred_catalogue_needs_the_origin_of_the_grid_it_is_crossed_with(mock, run):
    np.save(mock / "centred.npy", np.load(mock / "catalog.npy") - BOX / 2)
    grid = {"grid": str(mock / "initial.npy"), "box": BOX}

    def cross(name, **origin):
        data, power = {"catalog": str(mock / name), "box": BOX}, {"mesh": 32, "edges": [0.0, 0.1]}
        return read_power(
            run("power_spectrum", data=data, cross=grid | origin, power=power) / "power.txt"
        )

    with pytest.raises(InputError, match="origin: -200"):
        cross("centred.npy")
    plain = cross("catalog.npy")
    assert plain["power"] > 5000 and plain["shot_noise"] == 0
    np.testing.assert_allclose(cross("centred.npy", origin=-200.0)["power"], plain["power"], 1e-5)


def test_redshift_space_is_not_reconstructed(run, test_data, tmp_path):
    positions = np.load(test_data / "pm_boxes" / "open_positions.npy")
    positions[:, 2] += np.load(test_data / "pm_boxes" / "open_dz.npy")
    np.save(tmp_path / "moved.npy", positions)
    data = {"catalog": "moved.npy", "box": 1000.0}
    with pytest.raises(InputError, match="quadrupole about the z axis"):
        run("reconstruction", data=data, reconstruction={"bias": 2.5})


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("mock", {"mock": {"cutoff": 0.1}}, "bias, noise_power"),
        ("mock", {"mock": {"preset": "A", "box": 200.0, "basis": "eulerian"}}, "no operator"),
        ("mock", {"mock": {"preset": "A", "noise_power": 0.0, "catalog": True}}, "must not be 0"),
        ("mock", {"mock": {"preset": "A", "box": 20_000.0, "cutoff": 1.0}}, "memory"),
        ("power_spectrum", {"power": {"mesh": 32, "k_max": 0.3}}, "Nyquist"),
        ("power_spectrum", {"power": {"mesh": 32, "edges": [0.1, 0.3]}}, "Nyquist"),
        ("power_spectrum", {"power": {"edges": [0.1, 0.2], "dk": 0.1}}, "no effect"),
        ("power_spectrum", {"power": {"mesh": 32, "dk": 1.0}}, "No bin"),
        ("power_spectrum", {"cross": {"catalog": "points.npy", "box": 100.0}}, "must equal"),
        (
            "power_spectrum",
            {"cross": {"catalog": "points.npy", "box": BOX, "scale": 1000.0}},
            r"In \[cross\]",
        ),
        ("reconstruction", {"reconstruction": {"bias": 2.0, "preset": "paper"}}, "k_max"),
        ("reconstruction", {"reconstruction": {"bias": 2.0, "k_max": 1.0}}, "Nyquist"),
        (
            "reconstruction",
            {"data": {"grid": "points.npy", "box": BOX}, "reconstruction": {"bias": 2.0}},
            "data.catalog",
        ),
    ],
)
def test_bad_jobs_are_refused_before_anything_is_written(
    run, catalogue, tmp_path, kind, settings, message
):
    with pytest.raises(InputError, match=message):
        run(kind, **({} if kind == "mock" else {"data": catalogue}) | settings)
    assert not list(tmp_path.glob("job-*"))
