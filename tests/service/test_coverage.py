"""Coverage jobs, on boxes so small that a mock takes a fraction of a second."""

import csv
import io
import shutil
from pathlib import Path
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest
from typer.testing import CliRunner

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.errors import InputError, NoiseCollapseError
from bao_kernels.inference import FieldLevelChain
from bao_kernels.sampling.calibration import outcome_of_curve
from bao_service.cli import app
from bao_service.executors.local import LocalExecutor
from bao_service.jobs.coverage import figures, summary, worker
from bao_service.jobs.coverage.ensemble import Ensemble
from bao_service.jobs.coverage.methods import analyse
from bao_service.jobs.coverage.records import MockFolder
from bao_service.jobs.coverage.result import coverage_result, mock_table
from bao_service.jobs.job import Runtime
from bao_service.jobs.kinds import parse_job
from bao_service.jobs.lifecycle import prepare_job, run_job
from bao_service.store.fence import Fence
from bao_service.store.folder import JobFolder
from bao_service.store.formats import encode_json, read_arrays

SHARED = {
    "kind": "coverage",
    "cosmology": {"Omega_m": 0.3, "preset": "paper"},
    "model": {"cutoff": 0.15, "bias": "linear", "wiggle_amplitude": 6.0},
}
MOCK = {"box": 250.0, "redshift": 1.0, "cutoff": 0.2, "bias": {"delta": 1.5}, "noise_power": 1000.0}
CATALOGUES = SHARED | {
    "mocks": 3,
    "mock": MOCK | {"catalog": True, "beta_range": [0.95, 1.05], "wiggle_amplitude": 6.0},
    "sampler": {"warmup": 40, "max_draws": 10},
}
CALIBRATION = SHARED | {
    "mock": {"box": 250.0, "from_priors": True},
    "priors": {
        "noise_power": [2000.0, 3000.0],
        "coefficients": {"delta": [1.5, 0.1], "laplacian_delta": [0.0, 1.0]},
    },
    "sampler": {"warmup": 40, "chains": 2, "target_ess": 15},
}


def spec_of(base, **changes):
    tables = {k: base.get(k, {}) | x for k, x in changes.items() if isinstance(x, dict)}
    return parse_job(base | changes | tables, Path)


def no_checkpoints():
    return Mock(saved=dict)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A job that two workers have shared."""
    folder, executor = JobFolder(tmp_path_factory.mktemp("coverage") / "job"), LocalExecutor()
    executor.cores = 2
    run_job(spec_of(CATALOGUES), folder.path, Runtime(executor, Mock()))
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return JobFolder(Path(shutil.copytree(finished.path, tmp_path / "copy")))


def ensemble_of(folder, scratch, **changes):
    prepared = read_arrays(folder.prepared_file)
    spectrum = LinearSpectrum(prepared["k"], prepared["power"])
    return Ensemble(spec_of(CATALOGUES, **changes), spectrum, 1, scratch)


def test_the_result_sums_up_the_table_and_keeps_unconverged_mocks(finished):
    result = finished.result()
    rows = list(csv.DictReader((finished.path / "mocks.csv").read_text().splitlines()))
    assert len({row["truth"] for row in rows}) == 3
    assert all(0.95 < float(row["truth"]) < 1.05 for row in rows)
    assert list(result["methods"]) == ["pre_reconstruction", "post_reconstruction", "field_level"]
    for name, method in result["methods"].items():
        offsets = [float(r["mean"]) - float(r["truth"]) for r in rows if r["method"] == name]
        assert method["parameters"]["beta"]["mocks"] == 3
        assert method["parameters"]["beta"]["bias"] == pytest.approx(np.mean(offsets))
    assert result["methods"]["field_level"]["unconverged"] == [0, 1, 2]
    assert result["cost"]["gradients"] == sum(float(row["gradients"] or 0) for row in rows) > 0
    assert result["catalog"]["tracers"] == pytest.approx(250**3 / 1000, rel=0.02)
    assert result["verdict"] == "inconclusive"


def test_a_mock_gives_what_a_users_own_jobs_would(finished, tmp_path, runtime):
    ensemble = ensemble_of(finished, tmp_path)
    mock = ensemble.draw(1)
    np.save(tmp_path / "tracers.npy", mock.data)
    data = {"catalog": str(tmp_path / "tracers.npy"), "box": 250.0, "redshift": 1.0}
    own = SHARED | {"kind": "compare", "seed": mock.job.seed, "data": data}
    result = run_job(
        spec_of(own, sampler=CATALOGUES["sampler"] | {"chains": 1}), tmp_path / "own", runtime
    )
    for name, method in MockFolder(finished).records()[1]["methods"].items():
        found, expected = method["outcomes"]["beta"], result["methods"][name]
        assert (found["mean"], found["sd"]) == pytest.approx((expected["beta"], expected["sd"]))


def test_resumed_and_extended_equals_uninterrupted(finished, copy, runtime, tmp_path):
    mocks = MockFolder(copy)
    mocks.record_file(0).write_text("{")
    kept = mocks.record_file(1).stat().st_mtime_ns
    assert run_job(spec_of(CATALOGUES, mocks=4), copy.path, runtime)["mocks"] == 4

    assert mocks.records()[:3] == MockFolder(finished).records()
    assert mocks.record_file(1).stat().st_mtime_ns == kept
    alone = analyse(ensemble_of(finished, tmp_path, mocks=50), 3, no_checkpoints())
    assert encode_json(alone) == encode_json(mocks.records()[3])
    with pytest.raises(InputError, match=r"sampler\.max_draws = 10"):
        run_job(spec_of(CATALOGUES, mocks=4, sampler={"max_draws": 20}), copy.path, runtime)


def test_report_before_the_end(copy, monkeypatch):
    monkeypatch.setattr("bao_service.report.files._render", lambda *_: b"")  # It takes seconds.
    copy.result_file.unlink()
    MockFolder(copy).record_file(2).unlink()
    output = CliRunner().invoke(app, ["report", str(copy.path)]).output
    assert "Mocks analysed: 2." in output
    assert "provisional" in output
    assert "ranks, pulls, coverage, estimates" in output
    shutil.rmtree(MockFolder(copy).path)
    assert figures(copy) == {}


def test_calibration_converges_every_tested_parameter_and_resumes_mid_chain(
    spectrum, tmp_path, monkeypatch
):
    ensemble = Ensemble(spec_of(CALIBRATION), spectrum, 1, tmp_path)
    whole = analyse(ensemble, 0, no_checkpoints())
    method = whole["methods"]["field_level"]
    assert list(method["outcomes"]) == ["beta", "noise_power", "b_delta"]
    assert min(method["parameters"][name]["ess"] for name in method["outcomes"]) >= 15

    def keeper():
        return worker.Checkpoints(MockFolder(JobFolder(tmp_path)), 0, 0, Fence(tmp_path))

    def counted_step(chain):
        steps.append(chain.iteration)
        if len(steps) == 2 * 45 + 1:
            raise KeyboardInterrupt
        return step(chain)

    step, steps = FieldLevelChain.step, []
    monkeypatch.setattr(FieldLevelChain, "step", counted_step)
    monkeypatch.setattr(worker, "Throttle", lambda *_, **__: MagicMock(due=len(steps) == 0))
    with pytest.raises(KeyboardInterrupt):
        analyse(ensemble, 0, keeper())
    assert encode_json(analyse(ensemble, 0, keeper())) == encode_json(whole)
    assert steps[2 * 45 + 1] == 45


def test_a_failed_mock_is_counted_and_shown(finished, tmp_path, monkeypatch):
    monkeypatch.setattr(FieldLevelChain, "step", Mock(side_effect=NoiseCollapseError("It fell.")))
    failed = analyse(ensemble_of(finished, tmp_path), 3, no_checkpoints())
    records = [*MockFolder(finished).records(), failed]
    result = coverage_result(records)
    assert result["methods"]["field_level"]["failed"] == [3]
    assert [m["parameters"]["beta"]["mocks"] for m in result["methods"].values()] == [4, 4, 3]
    assert "Mock 3: It fell." in result["warnings"][-1]
    *_, row = csv.DictReader(io.StringIO(mock_table(records).decode()))
    assert (row["verdict"], row["reason"]) == ("failed", "It fell.")
    assert ["failed", "0", "0", "1"] in [
        line.split() for line in summary(coverage_result([failed]))
    ]


@pytest.mark.parametrize(
    ("claimed", "failures", "verdict"),
    [(1.0, 0, "calibrated"), (0.6, 0, "miscalibrated"), (1.0, 10, "inconclusive")],
)
def test_verdicts(rng, claimed, failures, verdict):
    grid = np.linspace(-10, 10, 501)

    def record(index):
        density = np.exp(-(((grid - rng.standard_normal()) / claimed) ** 2) / 2)
        outcomes = {"beta": outcome_of_curve(0.0, grid, density)._asdict()}
        method = {"verdict": "unconstrained", "outcomes": outcomes}
        if index < failures:
            method = {"verdict": "failed", "reason": "", "outcomes": {}}
        return {"index": index, "catalog": None, "methods": {"field_level": method}}

    assert coverage_result([record(index) for index in range(100)])["verdict"] == verdict


@pytest.mark.parametrize(
    ("base", "changes", "message"),
    [
        (CATALOGUES, {"mock": {"cutoff": 0.1}}, "mocks end at 0.1"),
        (CATALOGUES, {"mock": {"beta_range": [0.7, 1.0]}}, "outside priors.beta"),
        (CATALOGUES, {"mock": {"beta": 1.0}}, "no effect beside 'beta_range'"),
        (CATALOGUES, {"mock": {"wiggle_amplitude": 2.0}}, "must equal"),
        (CATALOGUES, {"fit": {"template": "mocks"}}, "'damped' only"),
        (CATALOGUES, {"methods": ["pre_reconstruction"]}, "'sampler' has no effect"),
        (CALIBRATION, {"methods": ["pre_reconstruction"]}, "need mock.catalog"),
        (CALIBRATION, {"mock": {"noise_power": 1.0}}, "no effect with from_priors"),
        (CALIBRATION, {"priors": {"noise_power": None}}, "too wide"),
        (CALIBRATION, {"priors": {"coefficients": {"delta": [1.0, 0.1]}}}, "needs laplacian_delta"),
        (CALIBRATION, {"sampler": {"converge": ["b_delt"]}}, "did you mean 'b_delta'"),
        (CATALOGUES, {"sampler": {"converge": ["wiggle_strength"]}}, "needs priors.free_wiggles"),
    ],
)
def test_bad_jobs_are_refused_before_any_work(base, changes, message, tmp_path, runtime):
    with pytest.raises(InputError, match=message):
        prepare_job(spec_of(base, **changes), tmp_path / "job", runtime)
    assert not (tmp_path / "job").exists()
