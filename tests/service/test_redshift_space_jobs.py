"""The standard analysis, comparisons and coverage with a line of sight."""

import csv
import io
from unittest.mock import Mock

import numpy as np
import pytest

from bao_kernels.cosmology import growth_factor, growth_rate
from bao_kernels.errors import InputError
from bao_kernels.measure import Overdensity, Recipe, RedshiftSpace, power_spectrum, reconstruct
from bao_service.api.draws import ChainSet
from bao_service.jobs import compare, coverage
from bao_service.jobs.coverage.ensemble import Ensemble
from bao_service.jobs.coverage.methods import analyse
from bao_service.jobs.coverage.parts import compare_spec
from bao_service.jobs.coverage.plots import draw_figures
from bao_service.jobs.coverage.result import coverage_result, mock_table
from bao_service.jobs.kinds import parse_job
from bao_service.jobs.lifecycle import run_job
from bao_service.jobs.power_tables import read_power
from bao_service.report import hooks
from bao_service.store.folder import JobFolder
from bao_service.store.publisher import read_posterior

COSMOLOGY = {"Omega_m": 0.3, "preset": "paper"}
MOCK = {
    "box": 400.0, "redshift": 1.0, "cutoff": 0.15, "bias": {"delta": 1.5}, "noise_power": 500.0,
    "wiggle_amplitude": 9.0, "line_of_sight": "x", "beta_parallel": 1.05, "beta_perp": 0.96,
}  # fmt: skip
REAL_MOCK = MOCK | dict.fromkeys(["line_of_sight", "beta_parallel", "beta_perp"])
ANALYSIS = {
    "mock": MOCK,
    "cosmology": COSMOLOGY,
    "model": {"cutoff": 0.15, "bias": "linear", "wiggle_amplitude": 9.0},
    "sampler": {"chains": 1, "warmup": 40, "max_draws": 20},
}
TRUTH = {
    "beta_parallel": 1.05,
    "beta_perp": 0.96,
    "alpha_iso": (1.05 * 0.96**2) ** (-1 / 3),
    "alpha_AP": 0.96 / 1.05,
}
DATA = {"catalog": "points.npy", "box": 200.0, "line_of_sight": "y"}


@pytest.fixture
def spec_of(tmp_path):
    return lambda kind, **tables: parse_job({"kind": kind, **tables}, lambda name: tmp_path / name)


@pytest.fixture
def run(spec_of, tmp_path, runtime):
    def run(kind, **tables):
        folder = JobFolder(tmp_path / "job")
        return folder, run_job(spec_of(kind, **tables), folder.path, runtime)

    return run


@pytest.fixture
def points(tmp_path, rng):
    np.save(tmp_path / "points.npy", positions := rng.uniform(0, 200, (2000, 3)))
    return positions


def test_the_power_table_ends_with_the_multipoles(run, points):
    folder, result = run("power_spectrum", data=DATA, power={"mesh": 16})
    table = np.genfromtxt(folder.path / "power.txt", names=True)
    expected = power_spectrum(Overdensity.from_catalogue(points, 200.0, 16), line_of_sight="y")
    assert table.dtype.names[4:] == ("power", "shot_noise", "power_2", "power_4")
    found = [table[name] for name in ("power", "power_2", "power_4")]
    np.testing.assert_allclose(found, expected.multipoles)
    assert "about y" in hooks.summary(result)[0]
    assert len(hooks.figures(folder)["power"].axes) == 3


def test_reconstruction_takes_f_from_the_cosmology(run, points):
    folder, result = run(
        "reconstruction", data=DATA | {"redshift": 0.5}, cosmology=COSMOLOGY,
        reconstruction={"bias": 2.0, "convention": "reciso", "save_lattice": True},
    )  # fmt: skip
    space = RedshiftSpace("y", growth_rate(0.3, 0.5), "reciso")
    expected = reconstruct(points, 200.0, 2.0, Recipe(), redshift_space=space)
    np.testing.assert_array_equal(np.load(folder.path / "positions.npy"), expected.positions)
    np.testing.assert_array_equal(np.load(folder.path / "lattice.npy"), expected.shifted_lattice())
    assert "power_4" in read_power(folder.path / "power_after.txt")
    assert "RecIso along y, with f = 0.749" in hooks.summary(result)[1]


def test_a_comparison_has_both_scales_from_all_three_methods(run):
    folder, result = run("compare", **ANALYSIS)
    chains = JobFolder(folder.path / "field_level")
    draws, methods = read_posterior(chains.zarr_path), result["methods"]
    ratios = result["error_ratios"]["post_reconstruction/field_level"]
    for name, truth in TRUTH.items():
        assert result["truth"][name] == pytest.approx(truth)
        for method in methods.values():
            found = method["parameters"][name]
            assert abs(found["mean"] - truth) < 4 * found["sd"] < 0.25
        after = methods["post_reconstruction"]["parameters"][name]["sd"]
        assert ratios[name]["ratio"] == pytest.approx(after / draws[name].std(ddof=1))
    assert methods["pre_reconstruction"]["correlations"]["beta_parallel/beta_perp"] < -0.2
    assert "f" not in result["parameters"]
    assert any(f"{ratios['alpha_AP']['ratio']:.2f} (" in line for line in compare.summary(result))

    table = np.genfromtxt(folder.path / "delta_chi2.txt", names=True)
    mean = np.average(table["beta_perp"], weights=np.exp(-table["post_reconstruction"] / 2))
    assert mean == pytest.approx(methods["post_reconstruction"]["parameters"]["beta_perp"]["mean"])
    assert [len(each.axes) for each in compare.figures(folder).values()][:3] == [6, 2, 4]
    assert ChainSet(chains).main_parameter() == "beta_parallel"


@pytest.mark.parametrize("catalog", [True, False])
def test_coverage_judges_f_only_where_it_is_measured(spec_of, spectrum, tmp_path, catalog):
    mock = MOCK | {"box": 250.0, "catalog": catalog}
    spec = spec_of("coverage", **ANALYSIS | {"mock": mock, "priors": {"rescale": False}})
    ensemble = Ensemble(spec, spectrum, 1, tmp_path)
    records = [analyse(ensemble, 0, Mock(saved=dict))]
    result = coverage_result(records)
    expected = TRUTH if catalog else TRUTH | {"f": growth_rate(0.3, 1.0)}

    rows = list(csv.DictReader(io.StringIO(mock_table(records).decode())))
    assert [row["parameter"] for row in rows] == [*expected] * (3 if catalog else 1)
    for row in rows:
        assert float(row["truth"]) == pytest.approx(expected[row["parameter"]])
    if catalog:
        before, after = (float(row["sd"]) for row in rows[3:8:4])
        ratio = result["error_ratios"]["pre_reconstruction/post_reconstruction"]["alpha_AP"]
        assert ratio["ratio"] == pytest.approx(before / after)
    else:
        assert len(draw_figures(records)["pulls"].axes) == 5
    headings = [line.split()[1:] for line in coverage.summary(result) if line[:10] == "parameter "]
    assert [name for names in headings for name in dict.fromkeys(names)] == [*expected]
    assert max(map(len, headings)) == 3


def test_coverage_judges_a_sampled_sigma8(spec_of, spectrum, tmp_path):
    tables = ANALYSIS | {"mock": MOCK | {"box": 150.0}, "priors": {"sigma8": True}}
    spec, grown = spec_of("coverage", **tables), spectrum.scaled(growth_factor(0.3, 1.0) ** 2)
    record = analyse(Ensemble(spec, grown, 1, tmp_path), 0, Mock(saved=dict))
    outcome = record["methods"]["field_level"]["outcomes"]["sigma8"]
    assert outcome["truth"] == pytest.approx(spectrum.sigma8)
    assert "sigma8" in spec.must_converge


def test_the_fits_of_a_coverage_job_leave_f_to_field_level(spec_of):
    tables = {"mock": MOCK | {"catalog": True}, "priors": {"f": 0.7, "beta": [0.9, 1.1]}}
    assert compare_spec(spec_of("coverage", **ANALYSIS | tables)).priors.beta == [0.9, 1.1]


def test_each_scale_is_drawn_from_the_range(spec_of, spectrum, tmp_path):
    mock = REAL_MOCK | {"box": 100.0, "line_of_sight": "z", "beta_range": [0.9, 1.1]}
    ensemble = Ensemble(spec_of("coverage", **ANALYSIS | {"mock": mock}), spectrum, 1, tmp_path)
    truths = [ensemble.draw(index).truth for index in range(2)]
    scales = {truth[name] for truth in truths for name in ("beta_parallel", "beta_perp")}
    assert len(scales) == 4 and min(scales) > 0.9 and max(scales) < 1.1


@pytest.mark.parametrize(
    ("kind", "tables", "message"),
    [
        ("power_spectrum", {"cross": DATA | {"line_of_sight": "z"}}, "must equal"),
        ("reconstruction", {"reconstruction": {"bias": 2.0}}, "give reconstruction.f"),
        (
            "reconstruction",
            {"reconstruction": {"bias": 2.0, "f": 0.7}, "cosmology": COSMOLOGY},
            "no effect",
        ),
        ("compare", {"fit": {"template": "mocks"}}, "needs real space"),
        ("compare", {"fit": {"damping_after": 4.0}}, "Σ∥, Σ⊥"),
        ("compare", {"priors": {"beta": [0.97, 1.2]}}, "0.96 is outside"),
        ("compare", {"mock": REAL_MOCK, "fit": {"damping_after": [6.0, 4.0]}}, "one Σ"),
        ("compare", {"mock": REAL_MOCK, "fit": {"hexadecapole": False}}, "no effect"),
        ("compare", {"mock": REAL_MOCK, "reconstruction": {"convention": "reciso"}}, "no effect"),
        ("coverage", {"mock": MOCK | {"beta_range": [0.9, 1.1]}}, "no effect"),
        ("coverage", {"priors": {"f": [0.0, 0.5]}}, "outside priors.f"),
        ("compare", {"mock": MOCK | {"f": 2.5}}, "outside priors.f"),
        ("compare", {"priors": {"sigma8": True}}, "discrete tracers"),
        ("compare", {"priors": {"f": 0.7}, "field_level": "none"}, "take reconstruction.f"),
        ("compare", {"priors": {"sigma8": True}, "field_level": "none"}, "without field level"),
        ("compare", {"mock": MOCK | {"sigma_eps_mu": 5.0}}, "noise is Poisson"),
        ("coverage", {"mock": MOCK | {"sigma_eps2": 5.0, "catalog": True}}, "noise is Poisson"),
        ("coverage", {"mock": MOCK | {"sigma_eps_mu": -50.0}}, "noise vanish"),
        ("coverage", {"model": ANALYSIS["model"] | {"bias_order": 3}}, "linear basis"),
        ("compare", {"priors": {"f": [1.0]}}, r"^priors.f = \[1.0\]: [^\n]* 2 items[^\n]*$"),
        ("compare", {"fit": {"damping_after": 40.0}}, "^fit.damping_after = 40.0: [^\n]* 30$"),
    ],
)
def test_bad_jobs_are_refused(run, tmp_path, kind, tables, message):
    usual = ANALYSIS if kind in ("compare", "coverage") else {"data": DATA}
    with pytest.raises(InputError, match=message):
        run(kind, **usual | tables)
    assert not (tmp_path / "job").exists()
