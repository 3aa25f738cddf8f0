"""Run the manual's examples, with short chains at a low cutoff.

The chains of the tutorial and of the client's page run. Other jobs with chains are taken as far as
reading and checking their inputs.
"""

import ast
import json
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest.mock import Mock

import h5py
import numpy as np
import pytest
from bao_client import Client

from bao_service.executors.local import LocalExecutor
from bao_service.jobs.job import Runtime
from bao_service.jobs.kinds import load_job, parse_job
from bao_service.jobs.lifecycle import prepare_job, run_job
from bao_service.jobs.one_loop_fit.spectra import read_spectra
from bao_service.jobs.spectrum import PAPER_TABLE
from tests.api.conftest import start_service  # noqa: F401
from tests.docs.pages import EXAMPLES, PAGES, ROOT, blocks, command_lines

TUTORIAL, CLIENT, CLUSTERS = (ROOT / "docs" / f"{n}.md" for n in ("tutorial", "client", "clusters"))
OTHER_PAGES = [page for page in PAGES if page != TUTORIAL]
SHORT = {"chains": 1, "warmup": 40, "max_draws": 10}
# A block without `kind` is part of a job of the kind that its page is about.
FRAGMENT_OF = {
    "one-loop.md": (ROOT / "examples" / "one_loop_fit.toml", {"matter": "response"}),
    "inputs.md": (ROOT / "examples" / "catalogue.toml", {}),
}


def shortened(settings):
    """Return a field-level job that ends within seconds."""
    model = settings["model"] | {"cutoff": 30 / settings["data"]["box"]}
    return settings | {"model": model, "sampler": SHORT}


def save_toml(settings, path):
    def spelt(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {spelt(item)}" for key, item in value.items()) + "}"
        return json.dumps(value)

    Path(path).write_text("".join(f"{key} = {spelt(value)}\n" for key, value in settings.items()))


def settings_of(block):
    settings = tomllib.loads(block.code)
    if "kind" in settings:
        return settings
    example, model = FRAGMENT_OF[block.page.name]
    whole = tomllib.loads(example.read_text(encoding="utf-8"))
    return whole | {"model": whole["model"] | model} | settings


def execute(block, names):
    exec(compile("\n" * block.line + block.code, block.page, "exec"), names)


def run(spec, out):
    runtime = Runtime(LocalExecutor(threads=1), Mock())
    if spec.kind == "one_loop_fit":  # Preparing it would tabulate CAMB.
        assert read_spectra(spec)["k"][-1] == pytest.approx(spec.model.scan[-1], abs=0.005)
    elif hasattr(spec, "sampler"):
        assert prepare_job(spec, out, runtime).memory_bytes > 0
    else:
        assert run_job(spec, out, runtime)["kind"] == spec.kind


def follow_the_tutorial():
    for block in blocks(pages=[TUTORIAL]):
        if block.language == "toml":
            settings = settings_of(block)
            name = block.code.split()[1]  # From the comment on its first line.
            save_toml(shortened(settings) if "sampler" in settings else settings, name)
        elif block.language == "python":
            execute(block, {})
        for arguments in command_lines(block.code):
            subprocess.run([Path(sys.executable).with_name("baofield"), *arguments], check=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The tutorial's folder, with the files that other pages suppose the reader to have."""
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("BAOFIELD_THREADS", "1")
        follow_the_tutorial()
    positions = 2 * np.load(folder / "mock" / "catalog.npy")
    np.save(folder / "galaxies.npy", positions)
    with h5py.File(folder / "halos.hdf5", "w") as file:
        file["Group/GroupPos"] = 1000 * np.concatenate([positions, 1000 - positions])
        file["Group/GroupMass"] = np.random.default_rng(0).lognormal(size=2 * len(positions))
    np.savetxt(folder / "matterpower.dat", np.loadtxt(PAPER_TABLE))
    shutil.copytree(folder / "mock", folder / "runs" / "mock")
    np.save(folder / "large.npy", 1.5 * positions)
    large = {"data": {"catalog": "large.npy", "box": 1500.0}, "power": {"mesh": 160}}
    run(parse_job({"kind": "power_spectrum", **large}, folder.joinpath), folder / "large")
    shutil.copy(folder / "large" / "power.txt", folder)
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name in "galaxies.npy", "power.txt":
        shutil.copy(folder / name, folder / "examples")
    runpy.run_path(str(ROOT / "examples" / "make_demo.py"))["main"](folder / "demo")
    shutil.copy(folder / "demo" / "mock.npy", folder / "examples")
    return folder


@pytest.fixture
def given(folder, spectrum, monkeypatch):
    """The variables that examples take from the text around them."""
    monkeypatch.chdir(folder)
    return {
        "positions": np.load("galaxies.npy"),
        "spectrum": spectrum,
        "k_table": spectrum.k,
        "p_table": spectrum.power,
        "k": np.array([0.05, 0.1, 0.2]),
    }


def test_the_tutorial_ends_in_figures(folder):
    for name in "beta.png", "runs/box/report/traces.png", "runs/box/report/correlation.png":
        assert (folder / name).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("block", blocks("toml", OTHER_PAGES), ids=str)
def test_job_files_in_pages(block, folder, tmp_path):
    run(parse_job(settings_of(block), folder.joinpath), tmp_path)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example_job_files(example, folder, tmp_path):
    run(load_job(folder / "examples" / example.name), tmp_path)


@pytest.mark.parametrize(
    "block", [b for b in blocks("python", OTHER_PAGES) if b.page not in (CLIENT, CLUSTERS)], ids=str
)
def test_python_blocks(block, given):
    execute(block, given)


def test_the_clients_page(given, start_service, monkeypatch):  # noqa: F811
    service = start_service("--cores", "1")
    monkeypatch.setenv("BAOFIELD_URL", service.url)
    monkeypatch.setenv("BAOFIELD_TOKEN", service.token)
    submit = Client.submit

    def submit_shortened(client, job, **options):
        return submit(client, shortened(job) if isinstance(job, dict) else job, **options)

    monkeypatch.setattr(Client, "submit", submit_shortened)
    Path("client").mkdir()  # The page fetches to runs/box, which the tutorial has filled.
    shutil.copy("job.toml", "client")
    shutil.copytree("mock", "client/mock")
    monkeypatch.chdir("client")
    for block in blocks("python", [CLIENT]):
        execute(block, given)
    assert given["tree"]["posterior/beta"].shape == (SHORT["chains"], SHORT["max_draws"])
    assert given["job"].status().state == "finished"


def test_scripts_for_slurm_are_python():
    (script,) = blocks("python", [CLUSTERS])  # It needs a real queue to run.
    assert ast.parse(script.code).body
