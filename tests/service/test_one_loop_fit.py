import numpy as np
import pytest
import xarray

from bao_kernels import grpt_power
from bao_kernels.errors import InputError
from bao_kernels.native.compile import cache_folder
from bao_kernels.one_loop.bias import BiasModel
from bao_kernels.one_loop.bins import Shells
from bao_kernels.one_loop.eft import Damping
from bao_kernels.one_loop.synthetic import synthetic_spectra
from bao_kernels.one_loop.theory import Theory
from bao_service.jobs import one_loop_fit
from bao_service.jobs.kinds import parse_job
from bao_service.jobs.lifecycle import run_job
from bao_service.jobs.one_loop_fit.model import FINE_REGION, interpolation_error, posterior_of
from bao_service.jobs.one_loop_fit.spectra import read_spectra
from bao_service.store.folder import JobFolder

BOX, NOISE = 1000.0, 2500.0
EDGES = 2 * np.pi / BOX * np.arange(1, 42, 2)
SHELLS = Shells(EDGES[:-1], EDGES[1:], BOX)
K = SHELLS.mean_k
COSMOLOGY = {"Omega_m": 0.3, "Omega_b": 0.045, "h": 0.7, "n_s": 0.96, "As_1e9": 2.1}
THEORY = Theory(0.5, 0.045 * 0.49, 0.96, Damping())
TRUTH = {
    "h": 0.7,
    "omega_c": 0.255 * 0.49,
    "As_1e9": 2.1,
    "b1_sigma8": 1.3,
    "b2_sigma8_2": -0.1,
    "gamma21_sigma8_3": -0.05,
    "N0": 0.1,
    "cs2": 0.1,
}


@pytest.fixture(scope="module")
def boxes():
    bias = BiasModel("gg+gm", counterterm=True, shot_noise=NOISE)
    return synthetic_spectra(THEORY, bias, TRUTH, SHELLS, 50, np.random.default_rng(0))


@pytest.fixture
def job(tmp_path, tmp_path_factory, monkeypatch, boxes):
    """Return a maker of specs, given sections to update. A tuple of columns becomes a file."""
    kernels = cache_folder().parent  # Stays, so that workers need not compile.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "one_loop_cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(kernels))

    def saved(value, name):
        if isinstance(value, dict):
            return {key: saved(item, f"{name}.{key}") for key, item in value.items()}
        if isinstance(value, tuple):
            np.savetxt(tmp_path / name, np.column_stack(value))
            return name
        return value

    def make(**sections):
        gg = {"file": (K, *boxes[..., 0]), "realisations": True, "number_density": 1 / NOISE}
        settings = {
            "data": {"box": BOX, "redshift": 0.5, "gg": gg},
            "cosmology": COSMOLOGY,
            "model": {"k_max": 0.25, "matter": "eft"},
        }
        settings |= {name: settings.get(name, {}) | keys for name, keys in sections.items()}
        settings = {"kind": "one_loop_fit", **saved(settings, "job")}
        return parse_job(settings, lambda name: tmp_path / name)

    return make


def table(*columns):
    return {"file": columns, "number_density": 1 / NOISE}


def test_a_joint_scan_recovers_its_truth_and_resumes(job, boxes, tmp_path, runtime):
    spec = job(
        data={"gm": {"file": (K, *boxes[..., 1]), "realisations": True}},
        errors={"effective_volume": 6.0},
        model={"k_max": [0.25, 0.2], "check_draws": 2},
        sampler={"chains": 2, "target_ess": 60, "steps_per_draw": 20},
    )
    folder = JobFolder(tmp_path / "fit")
    result = run_job(spec, folder.path, runtime)
    assert result["verdict"] == "converged"
    for name, value in TRUTH.items():
        assert (
            abs(result["parameters"][name]["mean"] - value) < 2 * result["parameters"][name]["sd"]
        )
    assert result["interpolation_chi2"] < 0.1
    assert result["metrics"]["dof"] == 50 * 2 * 19 - len(TRUTH)
    assert result["metrics"]["goodness_of_fit"] < result["metrics"]["goodness_of_fit_95"]
    assert [row["k_max"] for row in result["scan"]] == [0.2, 0.25]
    assert result["scan"][0]["figure_of_merit"] < result["scan"][1]["figure_of_merit"]
    (inner,) = one_loop_fit.sub_jobs(folder)
    assert max(inner.result()["data"]["k"]) < 0.2

    h = xarray.open_datatree(folder.zarr_path, engine="zarr")["posterior/h"]
    assert float(h.mean()) == pytest.approx(result["parameters"]["h"]["mean"])
    assert run_job(spec, folder.path, runtime)["scan"] == result["scan"]
    assert "Breakdown scale: not reached." in one_loop_fit.summary(result)
    assert {"corner", "fit", "scan"} <= one_loop_fit.figures(folder).keys()


def test_the_direct_path_samples_matter_alone(job, tmp_path, runtime):
    power = synthetic_spectra(
        THEORY, BiasModel("mm", counterterm=True), TRUTH, SHELLS, 1, np.random.default_rng(1)
    )
    spec = job(
        data={"gg": None, "mm": {"file": (K, power[0])}},
        model={"interpolate": False},
        sampler={
            "chains": 2,
            "max_draws": 4,
            "steps_per_draw": 1,
            "pilot_rounds": 0,
            "pilot_draws": 10,
        },
    )
    result = run_job(spec, tmp_path / "fit", runtime)
    assert result["verdict"] == "unconverged"
    assert list(result["best_fit"]) == ["h", "omega_c", "As_1e9", "cs2"]
    assert result["parameters"]["h"]["mean"] == pytest.approx(0.7, abs=0.1)


def test_a_poor_fit_gets_a_table_that_holds_its_chi2(job, runtime, rng):
    edges = 2 * np.pi / BOX * np.arange(1, 50)
    k = Shells(edges[:-1], edges[1:], BOX).mean_k
    linear = Theory(0.0, 0.045 * 0.49, 0.96).linear(THEORY.cosmology(0.7, 0.255 * 0.49, 2.1))
    # As in simulations at z = 0, the power is a tenth above gRPT's by k = 0.3.
    power = grpt_power(linear.k, linear.power, k) * (1 + 0.1 * (k / 0.3) ** 4)
    spec = job(
        data={"redshift": 0.0, "gg": None, "mm": {"file": (k, power)}},
        errors={"effective_volume": 6.0},
        model={"k_max": 0.3, "matter": "grpt"},
    )
    prepared = one_loop_fit.prepare(spec, runtime)
    draws = rng.multivariate_normal(prepared["best_fit"], prepared["peak_covariances"][0], 3)
    assert interpolation_error(spec, prepared, draws) < 0.1

    coarse = {name: array for name, array in prepared.items() if name != FINE_REGION}
    assert interpolation_error(spec, coarse, draws) > 0.1
    nested, alone = (posterior_of(spec, arrays, interpolate=True) for arrays in (prepared, coarse))
    for far in prepared["best_fit"] * (1 + 0.25 * np.eye(3)):
        assert nested.log_density(far) == alone.log_density(far) > -np.inf


def test_every_form_of_errors_gives_the_covariance_of_one_box(job, boxes):
    gg = boxes[..., 0]
    mean, variance = gg.mean(axis=0), gg.var(axis=0, ddof=1)
    gaussian = 2 * (mean + NOISE) ** 2 / SHELLS.modes
    matrix = np.diag(variance / 50) + 1e-3 * (1 - np.eye(len(K)))
    forms = [
        {},
        {"gg": table(np.tile(K, 50), gg.ravel())},
        {"gg": table(K, mean, np.sqrt(variance / 50)), "boxes": 50},
        {"gg": table(K, mean, np.sqrt(variance)), "boxes": 50, "errors_of": "box"},
        {"gg": table(K, mean), "covariance": tuple(matrix), "boxes": 50},
        {"gg": table(K, mean + NOISE, np.sqrt(variance)) | {"shot_noise_removed": False}},
    ]
    for data in forms:
        spectra = read_spectra(job(data=data))
        np.testing.assert_allclose(spectra["power"][:, 0], mean[:19])
        np.testing.assert_allclose(
            spectra["covariance"].ravel(), np.maximum(variance, gaussian)[:19]
        )

    signal = np.interp(0.1, K, mean)
    rescaled = read_spectra(job(errors={"effective_volume": 6.0}))["covariance"]
    np.testing.assert_allclose(rescaled / spectra["covariance"], (1 + NOISE / signal) ** -2 / 6)


def test_bins_are_found_from_centres_or_from_settings(job):
    power, middles = np.full(len(K), 1e4), (EDGES[1:] + EDGES[:-1]) / 2
    expected = read_spectra(job(data={"gg": table(K, power)}))["nodes"]
    np.testing.assert_allclose(expected, SHELLS.quadrature().k[:19])
    uneven = middles + 0.003 * (-1) ** np.arange(len(K))
    for data in (
        {"gg": table(middles, power)},
        {"gg": table(uneven, power), "first_edge": EDGES[0], "bin_width": EDGES[1] - EDGES[0]},
    ):
        np.testing.assert_allclose(read_spectra(job(data=data))["nodes"][:19], expected)
    with pytest.raises(InputError, match="Set first_edge and bin_width"):
        read_spectra(job(data={"gg": table(uneven, power)}))


def test_the_output_of_a_power_spectrum_job_is_accepted(job, tmp_path, runtime, rng):
    np.save(tmp_path / "points.npy", rng.uniform(0, 300, (3000, 3)))
    settings = {
        "kind": "power_spectrum",
        "data": {"catalog": "points.npy", "box": 300.0, "redshift": 0.5},
        "power": {"mesh": 32},
    }
    run_job(parse_job(settings, lambda name: tmp_path / name), tmp_path / "power", runtime)
    data = {"box": 300.0, "gg": {"file": "power/power.txt"}}
    spectra = read_spectra(job(data=data))
    _, _, k, modes, power, _ = np.loadtxt(tmp_path / "power" / "power.txt")[: len(spectra["k"])].T
    np.testing.assert_allclose(np.sum(spectra["nodes"] * spectra["node_weights"], axis=1), k)
    np.testing.assert_allclose(spectra["covariance"].ravel(), 2 * (power + 9000) ** 2 / modes)
    with pytest.raises(InputError, match="Check the box"):
        read_spectra(job(data=data | {"box": 600.0}))


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"model": {"k_max": 0.4}}, "ends at k = 0.25"),
        ({"model": {"k_max": [0.05, 0.2]}}, "3 data points up to k_max = 0.05, for 7 parameters"),
        ({"model": {"k_max": 0.8}}, "model.k_max.0 = 0.8"),
        ({"model": {"matter": "response"}}, "need each other"),
        ({"priors": {"N2": [0.0, 1.0]}}, "priors.N2 has no effect"),
        ({"priors": {"h": [0.8, 0.9]}}, "outside priors.h"),
        ({"priors": {"h": [0.4, 0.9]}}, "Omega_m > 1"),
        ({"data": {"boxes": 50}}, "holds 50 realisations"),
        ({"data": {"gg": {"file": (K, 1 / K)}}}, "number_density is required"),
        ({"data": {"gm": {"file": (1.1 * K, 1 / K)}}}, "same bins"),
        ({"data": {"gg": table(100 * K, 1 / K)}}, "Is k in h/Mpc|no bin between"),
    ],
)
def test_faulty_jobs_are_refused_before_any_work(job, tmp_path, runtime, sections, message):
    with pytest.raises(InputError, match=message):
        run_job(job(**sections), tmp_path / "fit", runtime)
    assert not (tmp_path / "fit").exists()
