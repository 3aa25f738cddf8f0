import numpy as np
import pytest
import xarray

from bao_kernels.cosmology import growth_factor
from bao_kernels.errors import InputError, NoiseCollapseError
from bao_kernels.inference import detection, stabilise
from bao_kernels.mesh import Modes
from bao_service.jobs import field_level
from bao_service.jobs import spectrum as spectrum_module
from bao_service.jobs.convergence import StoppingRule
from bao_service.jobs.field_level.chains import chain_maker, forward_model, posterior_of
from bao_service.jobs.field_level.result import field_level_result
from bao_service.jobs.kinds import parse_job
from bao_service.jobs.lifecycle import run_job
from bao_service.jobs.sampling import Samples
from bao_service.readers import read_catalogue
from bao_service.specs.cosmology import Cosmology
from bao_service.store import cache
from bao_service.store.folder import JobFolder
from bao_service.store.formats import encode_record, read_record

BOX = 150.0


@pytest.fixture
def make_spec(tmp_path, rng):
    """Return a maker of small jobs, whose tables can be added to."""
    np.save(tmp_path / "points.npy", rng.uniform(0, BOX, (2000, 3)))
    np.save(tmp_path / "counts.npy", rng.poisson(2.0, (12, 12, 12)))
    noise = rng.standard_normal((12, 12, 12))
    np.save(tmp_path / "delta.npy", noise - noise.mean())
    # There are about 460 modes. On distinct sites, tracers exclude each other as halos do.
    sites = BOX / 9 * np.transpose(np.unravel_index(rng.permutation(9**3)[:300], (9, 9, 9)))
    np.save(tmp_path / "rare.npy", sites + 1)
    np.save(tmp_path / "pairs.npy", np.repeat(rng.uniform(0, BOX, (150, 3)), 2, axis=0))

    def make(**tables):
        settings = {
            "data": {"box": BOX, "redshift": 1.0},
            "cosmology": {"Omega_m": 0.3, "preset": "paper"},
            "model": {"cutoff": 0.2},
        }
        for name, table in tables.items():
            settings[name] = settings.get(name, {}) | table
        return parse_job({"kind": "field_level", **settings}, lambda name: tmp_path / name)

    return make


def test_an_extended_job_stores_what_the_library_draws(make_spec, runtime, tmp_path):
    sampler = {"warmup": 40, "save_field_every": 1}
    for max_draws in 4, 12:
        spec = make_spec(data={"catalog": "points.npy"}, sampler=sampler | {"max_draws": max_draws})
        result = run_job(spec, tmp_path / "job", runtime)
    tree = xarray.open_datatree(tmp_path / "job" / "chains.zarr", engine="zarr")

    prepared = field_level.prepare(spec, runtime)
    chain = chain_maker(spec, prepared, forward_model(spec, threads=1))(1).chain
    betas = [chain.step().parameters["beta"] for _ in range(chain.warmup + 12)]
    np.testing.assert_array_equal(tree["posterior/beta"][1], betas[chain.warmup :])
    fields = tree["fields/initial_field"].values
    np.testing.assert_array_equal(fields[1, -1], chain.field())
    np.testing.assert_allclose(tree["initial_field/mean"], fields.mean((0, 1)), atol=1e-5)
    np.testing.assert_allclose(
        tree["initial_field/variance"], fields.var((0, 1), ddof=1), rtol=1e-4
    )
    assert result["verdict"] == "unconstrained"  # The points are uniform.
    assert result["cost"]["gradients"] == tree["sample_stats/gradients"].sum()
    assert result["cost"]["warmup_gradients"] == tree["warmup_sample_stats/gradients"].sum()


@pytest.mark.parametrize(
    ("data", "shot_noise"),
    [
        ({"catalog": "points.npy"}, BOX**3 / 2000),
        ({"grid": "counts.npy", "quantity": "counts"}, BOX**3 / (2 * 12**3)),
        ({"grid": "delta.npy", "shot_noise": 700.0}, 700.0),
        ({"grid": "delta.npy"}, 0),
    ],
)
def test_the_shot_noise_is_passed_on_whenever_it_is_known(make_spec, runtime, data, shot_noise):
    prepared = field_level.prepare(make_spec(data=data), runtime)
    # The mean of the counts scatters by 1.7%.
    assert prepared.get("shot_noise", 0) == pytest.approx(shot_noise, rel=0.06)


@pytest.mark.parametrize(("data", "rescaled"), [("delta.npy", False), ("counts.npy", True)])
def test_a_job_of_store_format_1_keeps_its_prior_on_the_spectrum(
    make_spec, runtime, tmp_path, data, rescaled
):
    def run(name, max_draws, **priors):
        source = {"grid": data, "quantity": data.removesuffix(".npy")}
        sampler = {"warmup": 40, "max_draws": max_draws, "chains": 1, "save_field_every": 1}
        priors["noise_power"] = [100.0, 1e4]
        spec = make_spec(data=source, model={"bias": "linear"}, sampler=sampler, priors=priors)
        return run_job(spec, tmp_path / name, runtime)["parameters"]

    run("old", 4, rescale=rescaled)
    file = JobFolder(tmp_path / "old").identity_file
    identity = read_record(file) | {"format": 1}
    identity["spec"]["priors"]["rescale"] = None
    file.write_bytes(encode_record(identity))

    resumed = run("old", 12)
    assert ("rescale_0" in resumed) == rescaled
    assert resumed == run("new", 12, rescale=rescaled)
    old, new = (xarray.open_datatree(tmp_path / name / "chains.zarr") for name in ("old", "new"))
    same = old["fields/initial_field"][0, -1] == new["fields/initial_field"][0, -1]
    assert same.all() != rescaled  # Format 1 keeps the rescaling in its fields.


@pytest.mark.parametrize(
    ("tables", "held"),
    [
        ({}, True),
        ({"data": {"catalog": "points.npy"}}, False),
        ({"data": {"catalog": "rare.npy", "line_of_sight": "z"}}, False),
        ({"data": {"catalog": "pairs.npy"}}, False),
        ({"model": {"bias": "eulerian"}}, False),
        ({"priors": {"hold_rare_bias": False}}, False),
        ({"priors": {"stabilise_noise": False}}, False),
        ({"priors": {"coefficients": {"delta": [2.0, 0.5]}}}, False),
    ],
)
def test_the_bias_is_held_only_for_rare_tracers_by_default(make_spec, runtime, tables, held):
    spec = make_spec(**{"data": {"catalog": "rare.npy"}} | tables)
    posterior = posterior_of(spec, field_level.prepare(spec, runtime), forward_model(spec, 1))
    assert (posterior.priors.held_bias is not None) == held


@pytest.mark.parametrize(
    ("tables", "free"),
    [
        ({}, True),
        ({"data": {"catalog": "rare.npy", "line_of_sight": "z"}}, True),
        ({"data": {"catalog": "pairs.npy"}}, True),
        ({"priors": {"free_wiggles": False}}, False),
        ({"data": {"catalog": "points.npy"}}, False),
        ({"data": {"catalog": "points.npy"}, "priors": {"free_wiggles": True}}, True),
    ],
)
def test_the_wiggles_are_free_only_for_rare_tracers_by_default(make_spec, runtime, tables, free):
    spec = make_spec(**{"data": {"catalog": "rare.npy"}} | tables)
    posterior = posterior_of(spec, field_level.prepare(spec, runtime), forward_model(spec, 1))
    assert posterior.priors.free_wiggles == free


def test_a_job_of_store_format_2_keeps_its_model_of_rare_tracers(make_spec, runtime, tmp_path):
    earlier = {"hold_rare_bias": False, "free_wiggles": False}

    def run(name, max_draws, **priors):
        sampler = {"warmup": 40, "max_draws": max_draws, "chains": 1}
        spec = make_spec(data={"catalog": "rare.npy"}, sampler=sampler, priors=priors)
        return run_job(spec, tmp_path / name, runtime)

    run("old", 4, **earlier)
    folder = JobFolder(tmp_path / "old")
    identity = read_record(folder.identity_file) | {"format": 2}
    for key in earlier:
        del identity["spec"]["priors"][key]
    folder.identity_file.write_bytes(encode_record(identity))
    folder.prepared_file.unlink()

    with pytest.raises(InputError, match="free_wiggles = false, not true"):
        run("old", 12, free_wiggles=True)
    extended = run("old", 12)
    assert extended["parameters"] == run("new", 12, **earlier)["parameters"]
    assert any("can be worse" in warning for warning in extended["warnings"])
    default = run("default", 4)
    assert default["parameters"]["b_delta"]["mean"] == pytest.approx(default["held_bias"], abs=1e-3)
    assert default["parameters"]["wiggle_strength"]["sd"] > 0
    assert any(warning.endswith("with reconstruction.") for warning in default["warnings"])
    assert any("bias was not fitted" in warning for warning in default["warnings"])


def test_equal_tracers_are_stabilised_unless_told_otherwise(make_spec, runtime, tmp_path):
    def prepare(catalog="points.npy", weights=None, **priors):
        spec = make_spec(data={"catalog": catalog, "weights": weights}, priors=priors)
        prepared = field_level.prepare(spec, runtime)
        return prepared, posterior_of(spec, prepared, forward_model(spec, threads=1))

    (plain, _), (default, posterior) = prepare(stabilise_noise=False), prepare()
    assert plain["noise_floor"] == plain["shot_noise"]
    expected = stabilise(posterior.modes, plain["data_modes"], float(plain["shot_noise"]))
    np.testing.assert_allclose(posterior.data, expected.data, rtol=1e-6)
    assert np.exp(posterior.bounds[posterior.noise, 0]) == pytest.approx(expected.noise_floor)
    assert default["stabilising_exponent"] == expected.exponent < 0.5

    points = np.load(tmp_path / "points.npy")
    np.savez(
        tmp_path / "weighted.npz", **dict(zip("xyz", points.T, strict=True)), w=1 + points[::-1, 0]
    )
    assert "stabilising_exponent" not in prepare("weighted.npz", "w")[0]
    with pytest.raises(InputError, match="equal tracers"):
        prepare("weighted.npz", "w", stabilise_noise=True)


def test_spectrum_and_initial_field_grow_to_the_redshift_of_the_data(
    make_spec, runtime, spectrum, tmp_path, rng
):
    modes = Modes.sphere(BOX, 0.2)
    linear = modes.white_noise(rng) * np.sqrt(spectrum(modes.k) / modes.volume)
    np.save(tmp_path / "linear.npy", 1 + np.roll(modes.to_grid(linear, 12), 3, (0, 1, 2)))
    spec = make_spec(
        data={"grid": "delta.npy"},
        initial_field={"grid": "linear.npy", "redshift": 0, "origin": -BOX / 4},
    )
    prepared, growth = field_level.prepare(spec, runtime), growth_factor(0.3, 1.0)

    assert prepared["sigma8"] == pytest.approx(growth * spectrum.sigma8)
    np.testing.assert_allclose(prepared["initial_modes"], growth * linear, 1e-5)
    assert any(f"sigma8 = {spectrum.sigma8:.3f} at z = 0" in note for note in runtime.observer)


def test_a_cutoff_above_nyquist_is_refused_before_the_folder_exists(make_spec, runtime, tmp_path):
    spec = make_spec(data={"grid": "delta.npy"}, model={"cutoff": 0.3})
    with pytest.raises(InputError, match="Nyquist"):
        run_job(spec, tmp_path / "job", runtime)
    assert not (tmp_path / "job").exists()


def test_camb_runs_once_for_each_cosmology(monkeypatch, tmp_path, runtime, spectrum):
    calls = []

    def camb_spectrum(omega_m, omega_b, h, n_s, sigma8):
        calls.append(sigma8)
        return spectrum.scaled(sigma8**2)

    monkeypatch.setattr(spectrum_module, "camb_spectrum", camb_spectrum)
    monkeypatch.setattr(cache, "user_cache_path", lambda _: tmp_path)
    for sigma8 in 0.8, 0.9, 0.8:
        cosmology = Cosmology(Omega_m=0.3, Omega_b=0.05, h=0.7, n_s=0.96, sigma8=sigma8)
        result = spectrum_module.fiducial_spectrum(cosmology, 0.0, runtime.observer)
        np.testing.assert_array_equal(result.power, sigma8**2 * spectrum.power)
    assert calls == [0.8, 0.9]


@pytest.mark.parametrize(
    ("significance", "centre", "draws", "verdict"),
    [
        (5.0, 1.0, 200, "converged"),
        (5.0, 1.0, 20, "unconverged"),
        (5.0, 1.0, 4, "unconverged"),
        (5.0, 1.19, 200, "unconstrained"),
        (0.5, 1.0, 200, "unconstrained"),
        (np.nan, 1.0, 200, "unconstrained"),
    ],
)
def test_verdicts(make_spec, monkeypatch, rng, significance, centre, draws, verdict):
    monkeypatch.setattr(detection, "wiggle_significance", lambda _: significance)
    scatter = rng.standard_normal((2, draws))
    trace = {
        "parameters/beta": centre + 0.003 * scatter,
        "parameters/split": scatter + np.array([[0], [5]]),
        **{f"stats/{name}": 0 * scatter for name in ("diverging", "acceptance_rate", "gradients")},
    }
    spec, prepared = make_spec(data={"grid": "delta.npy"}), {"sigma8": 0.8, "bao_scale": 100.0}
    result = field_level_result(spec, prepared, Samples(trace, 0), StoppingRule(("beta",), 100))

    assert result["verdict"] == verdict
    assert ("±" in result["reason"]) == (verdict == "converged")
    assert result["warnings"] == ["These other parameters have not converged: split."]


def test_gridded_halos_without_a_shot_noise_stop_the_job(test_data, tmp_path, runtime):
    halos = read_catalogue(test_data / "catalogs" / "mpgadget_L500_halos.hdf5", 500.0, scale=500.0)
    counts, _ = np.histogramdd(halos.positions, bins=48, range=[(0, 500)] * 3)
    np.save(tmp_path / "delta.npy", counts / counts.mean() - 1)
    settings = {
        "kind": "field_level",
        "data": {"grid": "delta.npy", "quantity": "delta", "box": 500.0, "redshift": 0.6},
        "cosmology": {"Omega_m": 0.3, "preset": "paper"},
        "model": {"cutoff": 0.15},
        "sampler": {"chains": 1, "max_draws": 10},
    }
    with pytest.raises(NoiseCollapseError, match=r"\[data\] shot_noise"):
        run_job(parse_job(settings, lambda name: tmp_path / name), tmp_path / "job", runtime)
    assert not (tmp_path / "job" / "result.json").exists()


def test_a_redshift_space_mock_is_inferred_and_reported(runtime, tmp_path):
    wiggles, place = {"wiggle_amplitude": 8.0}, {"box": 300.0, "line_of_sight": "x"}
    truth = {"beta_parallel": 1.05, "beta_perp": 0.95, "bias": {"delta": 1.5}, "noise_power": 900.0}
    mock = {"kind": "mock", "mock": {"cutoff": 0.15, "redshift": 1.0} | place | truth | wiggles}
    drawn = run_job(parse_job(mock, None), tmp_path / "mock", runtime)["mock"]
    settings = {
        "kind": "field_level",
        "data": {"grid": "grid.npy", "quantity": "delta", "redshift": 1.0} | place,
        "cosmology": {"Omega_m": 0.3, "preset": "paper"},
        "model": {"cutoff": 0.15} | wiggles,
        "priors": {"sigma8": True},
        "sampler": {"chains": 1, "max_draws": 40},
        "initial_field": {
            "grid": "initial.npy",
            "redshift": 1.0,
            "beta": [1.05, 0.95],
            "fixed": True,
        },
    }
    spec = parse_job(settings, lambda name: tmp_path / "mock" / name)
    result = run_job(spec, tmp_path / "job", runtime)

    assert drawn["f"] == pytest.approx(0.869, abs=0.002)  # Omega_m(z)^0.55 is 0.869.
    assert result["growth_measured"]
    for name, value in (drawn | {"sigma8": 0.85}).items():
        if found := result["parameters"].get(name):
            assert abs(found["mean"] - value) < 3.5 * found["sd"], name
    assert {"beta_parallel", "alpha_AP", "f", "sigma8"} <= result["parameters"].keys()
    assert "residual_power" in field_level.figures(JobFolder(tmp_path / "job"))


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"priors": {"f": 0.7}}, "line_of_sight"),
        ({"data": {"line_of_sight": "z"}, "priors": {"f": [1.0, 0.5]}}, "ascending"),
        ({"data": {"line_of_sight": "z"}, "model": {"bias": "eulerian"}}, "lagrangian"),
        ({"priors": {"sigma8": True, "rescale": True}}, "absorb"),
        ({"data": {"shot_noise": 700.0}, "priors": {"sigma8": True}}, "discrete tracers"),
    ],
)
def test_settings_that_cannot_work_are_refused(make_spec, runtime, tables, cause):
    data = {"grid": "delta.npy"} | tables.get("data", {})
    with pytest.raises(InputError, match=cause):
        field_level.prepare(make_spec(**tables | {"data": data}), runtime)


def test_third_order_bias_brings_3lpt_and_a_finer_lattice_unless_told_otherwise(make_spec):
    def orders(**model):
        spec = make_spec(data={"grid": "delta.npy"}, model=model)
        return spec.model.lpt_order, spec.model.oversampling

    assert orders() == (2, 1.5)
    assert orders(bias_order=3) == orders(lpt_order=3) == (3, 1.75)
    assert orders(bias_order=3, lpt_order=2, oversampling=2.0) == (2, 2.0)


def test_third_order_is_estimated_to_cost_more_for_each_particle(make_spec, runtime):
    second, third = (
        make_spec(data={"grid": "delta.npy"}, model={"bias_order": order}) for order in (2, 3)
    )
    prepared = field_level.prepare(second, runtime)
    seconds = [field_level.estimate(s, prepared, runtime.executor).seconds for s in (second, third)]
    assert seconds[1] > 1.5 * seconds[0]


def test_redshift_space_results_say_what_not_to_trust(make_spec, rng):
    spec = make_spec(data={"grid": "delta.npy", "line_of_sight": "z"}, priors={"f": [0.5, 1.0]})
    centres = {"beta_parallel": 1.0, "beta_perp": 1.195, "f": 0.7}
    trace = {f"parameters/{name}": rng.normal(x, 1e-3, (2, 50)) for name, x in centres.items()}
    stats = {"wiggle_information": 100.0, "wiggle_score": 0.0, "diverging": 0.0}
    stats |= {"acceptance_rate": 0.8, "gradients": 10.0}
    trace |= {f"stats/{name}": np.full((2, 50), value) for name, value in stats.items()}

    def result(**facts):
        prepared = {"sigma8": 0.5, "bao_scale": 100.0, **facts}
        return field_level_result(spec, prepared, Samples(trace, 10), StoppingRule(spec.scales, 10))

    assert result()["reason"].startswith("β⊥ reaches the edges")
    assert result(counted=False)["growth_measured"]
    assert not result(counted=True)["growth_measured"]
    assert any("stabilised" in text for text in result(stabilising_exponent=0.7)["warnings"])
