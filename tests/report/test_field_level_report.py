import hashlib
import io
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import xarray
from getdist import loadMCSamples
from PIL import Image
from rich.console import Console

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.errors import InputError
from bao_kernels.forward import ForwardModel
from bao_kernels.mocks import MOCK_A, make_mock
from bao_service.executors.local import LocalExecutor
from bao_service.jobs.field_level import plots
from bao_service.jobs.job import Runtime
from bao_service.jobs.kinds import parse_job
from bao_service.jobs.lifecycle import run_job
from bao_service.report import chains
from bao_service.report.files import write_report
from bao_service.report.text import print_report
from bao_service.store.folder import JobFolder

BOX, CUTOFF = 200.0, 0.2
NAME = r"$\notLaTeX{$ [bold]"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, spectrum):
    root = tmp_path_factory.mktemp("report")
    mock = make_mock(
        ForwardModel(BOX, CUTOFF),
        DilatedWiggles(spectrum),
        beta=1.0,
        bias=MOCK_A.bias,
        noise_power=1000.0,
        seed=0,
    )
    np.save(root / "grid.npy", mock.grid)
    np.save(root / "truth.npy", mock.initial)
    settings = {
        "kind": "field_level",
        "name": NAME,
        "seed": 5,
        "data": {"grid": "grid.npy", "box": BOX, "redshift": 0.0, "shot_noise": 1000.0},
        "cosmology": {"Omega_m": 0.3, "preset": "paper"},
        "model": {"cutoff": CUTOFF},
        "priors": {"stabilise_noise": False},
        "sampler": {"warmup": 40, "max_draws": 20, "save_field_every": 1},
    }
    silent = SimpleNamespace(note=lambda _: None, progress=lambda _: None)
    spec = parse_job(settings, lambda name: root / name)
    run_job(spec, root / "job", Runtime(LocalExecutor(1), silent))
    return JobFolder(root / "job")


def test_every_output_is_written_with_its_provenance(folder):
    console = Console(file=io.StringIO())
    print_report(folder, console, folder.path.parent / "truth.npy")
    out, record = folder.path / "report", json.loads(folder.result_file.read_text())["provenance"]
    provenance = json.loads((out / "provenance.json").read_text())

    grid = (folder.path.parent / "grid.npy").read_bytes()
    assert provenance["inputs"]["data.grid"] == hashlib.sha256(grid).hexdigest()
    assert (provenance["seed"], provenance["spec"]) == (5, record["spec"])
    assert "r_s / r_fid" in provenance["conventions"]["beta"]
    for name in "traces", "autocorrelation", "corner", "slices", "residual_power", "correlation":
        with Image.open(out / f"{name}.png") as image:
            assert json.loads(image.info["Description"]) == provenance
        assert provenance["inputs"]["true_field"].encode() in (out / f"{name}.pdf").read_bytes()
        assert name in console.file.getvalue()
    samples = loadMCSamples(str(out / "getdist" / "chain"), no_cache=True)
    assert samples.mean("beta") == pytest.approx(folder.result()["parameters"]["beta"]["mean"])


def test_the_residual_is_what_the_forward_model_leaves(folder):
    tree = xarray.open_datatree(folder.zarr_path, engine="zarr")
    model, data = ForwardModel(BOX, CUTOFF), np.load(folder.path.parent / "grid.npy")
    modes, stored = model.modes, tree["fields/initial_field"].values[1, -1]
    terms = [tree[f"posterior/rescale_{order}"].values[1, -1] for order in range(4)]
    rescaling = np.exp(np.polynomial.legendre.legval(2 * modes.k / CUTOFF - 1, terms) / 2)
    operators = model.operators(modes.to_grid(rescaling * modes.from_grid(stored)))
    fitted = sum(tree[f"posterior/b_{name}"].values[1, -1] * o for name, o in operators.items())
    expected = np.bincount(model.modes.shell, np.abs(model.modes.from_grid(data - fitted)) ** 2)

    draw = plots._draws(folder)[1]
    np.testing.assert_allclose(draw.residual, expected, rtol=1e-3)
    shown = modes.to_grid(plots._as_stored(folder, modes, draw))
    np.testing.assert_allclose(shown, stored, atol=1e-5)


def test_an_unfinished_job_is_drawn_as_provisional_and_left_alone(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(chains, "_FEWEST_CORNER_DRAWS", 1000)
    copy = JobFolder(shutil.copytree(folder.path, tmp_path / "job"))
    shutil.rmtree(copy.path / "report", ignore_errors=True)
    copy.result_file.unlink()
    for checkpoint in copy.chains_path.glob("*/checkpoints/*"):
        checkpoint.unlink()  # As when the chains move on while the report is made.
    before = set(copy.path.rglob("*"))

    names = {path.stem for path in write_report(copy) if path.suffix == ".png"}
    assert names == {"traces", "autocorrelation", "slices"}
    assert not json.loads((copy.path / "report" / "provenance.json").read_text())["finished"]
    assert {path for path in copy.path.rglob("*") if "report" not in path.parts} == before

    shutil.rmtree(copy.zarr_path)  # As during warm-up.
    assert write_report(copy) == []


def test_a_true_field_that_is_too_coarse_is_refused(folder, tmp_path, rng):
    coarse = rng.standard_normal((8, 8, 8))
    np.save(tmp_path / "coarse.npy", coarse - coarse.mean())
    with pytest.raises(InputError, match="Nyquist"):
        write_report(folder, tmp_path / "coarse.npy")
