import numpy as np
import pytest
import xarray

from bao_kernels.errors import InputError
from bao_kernels.mocks.templates import TemplateMocks
from bao_service.jobs import compare
from bao_service.jobs.compare import templates
from bao_service.jobs.compare.result import error_ratio
from bao_service.jobs.kinds import parse_job
from bao_service.jobs.lifecycle import run_job
from bao_service.store.folder import JobFolder

MOCK = {"preset": "A", "box": 300.0, "cutoff": 0.18, "beta": 1.05, "wiggle_amplitude": 8.0}
DATA = {"catalog": "points.npy", "box": 300.0, "redshift": 0.0}


@pytest.fixture
def make_spec(tmp_path, monkeypatch):
    monkeypatch.setattr(templates, "user_cache_path", lambda _: tmp_path / "cache")

    def make(**changes):
        settings = {
            "kind": "compare",
            "field_level": "none",
            "mock": MOCK,
            "cosmology": {"Omega_m": 0.3, "preset": "paper"},
            "model": {"cutoff": 0.18, "wiggle_amplitude": 8.0},
        }
        return parse_job(settings | changes, lambda name: tmp_path / name)

    return make


def test_the_papers_set_up_gives_a_table_that_follows_the_chains(make_spec, runtime, tmp_path):
    folder = JobFolder(tmp_path / "job")
    spec = make_spec(field_level="grid", sampler={"chains": 1, "warmup": 40, "max_draws": 20})
    result = run_job(spec, folder.path, runtime)
    methods, inner = result["methods"], JobFolder(folder.path / "field_level")
    beta = xarray.open_datatree(inner.zarr_path, engine="zarr")["posterior/beta"].values

    assert inner.identity()["spec"]["data"]["grid"].endswith("mock/grid.npy")
    assert methods["field_level"]["sd"] == pytest.approx(beta.std(ddof=1))
    assert 0.05 < methods["field_level"]["sd_mc_error"] / beta.std() < 0.6
    for method in methods.values():
        assert abs(method["beta"] - 1.05) < 4 * method["sd"] < 0.15
    ratio = result["error_ratios"]["post_reconstruction/field_level"]["ratio"]
    assert ratio == pytest.approx(methods["post_reconstruction"]["sd"] / beta.std(ddof=1))
    assert any(f"σ(field level) = {ratio:.2f} (" in line for line in compare.summary(result))
    assert folder.status()["progress"]["tasks"][0]["name"] == "chain 0"
    assert set(compare.figures(folder)) == {"wiggles", "delta_chi2", "posteriors", "correlation"}


def test_a_mocks_catalogue_gives_the_same_fits_as_data(make_spec, runtime, tmp_path):
    first = run_job(make_spec(), tmp_path / "first", runtime)
    spec = make_spec(mock=None, data=DATA | {"catalog": "first/mock/catalog.npy"})
    second = run_job(spec, tmp_path / "second", runtime)
    assert first["methods"] == second["methods"]

    curves = np.loadtxt(tmp_path / "second" / "delta_chi2.txt")
    mean = np.average(curves[:, 0], weights=np.exp(-curves[:, 2] / 2))
    assert mean == pytest.approx(second["methods"]["post_reconstruction"]["beta"], abs=1e-6)
    (tmp_path / "second" / "fits.npz").write_bytes(b"damaged")
    assert run_job(spec, tmp_path / "second", runtime)["methods"] == second["methods"]


def test_templates_serve_other_seeds_but_no_other_mock(make_spec, runtime, tmp_path, monkeypatch):
    calls, pair = [], TemplateMocks._pair
    monkeypatch.setattr(TemplateMocks, "_pair", lambda *given: calls.append(1) or pair(*given))
    paper = {
        "fit": {"template": "mocks", "pairs": 2, "shape_pairs": 2},
        "reconstruction": {"preset": "paper"},
        "priors": {"beta": [0.93, 1.17]},
    }
    jobs = [{}, {"seed": 1}, {"mock": MOCK | {"noise_power": 2000.0}}]
    for number, (changes, computed) in enumerate(zip(jobs, (4, 4, 8), strict=True)):
        result = run_job(make_spec(**paper, **changes), tmp_path / str(number), runtime)
        fit = result["methods"]["post_reconstruction"]
        assert len(calls) == computed
        assert abs(fit["beta"] - 1.05) < 4 * fit["sd"] < 0.15
        assert fit["beta_mc_error"] > 0


def test_no_error_is_quoted_without_a_signal(make_spec, runtime, tmp_path, rng):
    np.save(tmp_path / "points.npy", rng.uniform(0, 300, (20_000, 3)))
    spec = make_spec(mock=None, data=DATA, model={"cutoff": 0.18}, reconstruction={"bias": 2.0})
    result = run_job(spec, tmp_path / "job", runtime)

    assert result["verdict"] == "unconstrained"
    assert list(result["error_ratios"].values()) == [None]
    assert sum("unconstrained" in line for line in compare.summary(result)) == 2
    legend = compare.figures(JobFolder(tmp_path / "job"))["posteriors"].axes[0].get_legend()
    assert not any("±" in text.get_text() for text in legend.texts)


def test_monte_carlo_errors_of_a_ratio_add_in_quadrature():
    first = {"verdict": "constrained", "sd": 2.0, "sd_mc_error": 0.06}
    second = {"verdict": "converged", "sd": 1.0, "sd_mc_error": 0.04}
    assert error_ratio(first, second) == pytest.approx({"ratio": 2.0, "mc_error": 0.1})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": DATA}, "either"),
        ({"mock": None, "data": DATA, "field_level": "grid"}, "needs \\[mock\\]"),
        ({"mock": None, "data": DATA, "fit": {"template": "mocks"}}, "needs \\[mock\\]"),
        ({"mock": None, "data": DATA}, "cannot read"),
        ({"fit": {"pairs": 3}}, "needs template"),
        ({"sampler": {"chains": 3}}, "no effect"),
        ({"model": {"cutoff": 0.18}}, "wiggle_amplitude must equal"),
        ({"mock": MOCK | {"cutoff": 0.1}}, "the mock ends at"),
        ({"priors": {"beta": [0.9, 1.0]}}, "outside priors.beta"),
        ({"fit": {"k_min": 0.16}}, "at least 8 bins"),
        ({"reconstruction": {"mesh": 16}}, "Nyquist"),
        ({"field_level": "catalog", "sampler": {"warmup": 1}}, "warmup"),
    ],
)
def test_refusals_come_before_the_folder_exists(make_spec, runtime, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        run_job(make_spec(**changes), tmp_path / "job", runtime)
    assert not (tmp_path / "job").exists()
