import importlib
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray

from bao_kernels.sampling.diagnostics import summarise
from bao_service.executors.local import LocalExecutor
from bao_service.jobs.job import Runtime
from bao_service.jobs.kinds import KINDS
from bao_service.jobs.lifecycle import run_job
from bao_service.store.chain import ChainFolder
from bao_service.store.folder import JobFolder

HERE = Path(__file__).parent


class Notes(list):
    """An observer that keeps what it is told."""

    note = list.append

    def progress(self, progress):
        self.latest = progress


class Toy:
    """Runs toy jobs in one folder, and checks them against a plain loop without any store."""

    def __init__(self, module, directory):
        self.module, self.notes = module, Notes()
        self.folder = JobFolder(directory / "job")
        self.centre = directory / "centre.txt"
        self.centre.write_text("1.0")
        self.gate, self.processes = directory / "gate", []

    def spec(self, **settings):
        return self.module.ToySpec(**{"centre": self.centre, **settings})

    def run(self, cores=2, **settings):
        executor = LocalExecutor()
        executor.cores = cores
        return run_job(self.spec(**settings), self.folder.path, Runtime(executor, self.notes))

    def start(self, *options, environment=(), **settings):
        """Start `baofield run`, with draws slow enough to interrupt."""
        job = self.centre.with_name(f"job-{len(self.processes)}.toml")
        lines = [f"{key} = {value}" for key, value in settings.items()]
        job.write_text("\n".join(['kind = "toy"', 'centre = "centre.txt"', *lines]))
        pace = {"TOY_DELAY_0": "0.005", "TOY_DELAY_1": "0.005", "TOY_GATE": str(self.gate)}
        process = psutil.Popen(
            [sys.executable, self.module.__file__, "run", job, "--out", self.folder.path, *options],
            env=os.environ | pace | dict(environment),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # A test run in the background passes on an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.processes.append(process)
        return process

    def hold(self, rounds):
        """Let a started job decide on only so many rounds, so that it cannot outrun the test."""
        self.gate.write_text(str(rounds))

    def release(self):
        self.gate.unlink()

    def advance(self, rounds, chains=2):
        """Hold the job at a later round, and wait for a new checkpoint of every chain."""
        before = {chain: chain.committed() for chain in map(self.chain, range(chains))}
        self.hold(rounds)
        self.wait_until(lambda: all(chain.committed() > was for chain, was in before.items()))

    def chain(self, index):
        return ChainFolder(self.folder, index)

    @staticmethod
    def wait_until(condition):
        deadline = time.monotonic() + 120
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return value

    def wait_for_exit(self, processes):
        def has_exited(process):
            with suppress(psutil.NoSuchProcess):
                return process.status() == psutil.STATUS_ZOMBIE
            return True

        self.wait_until(lambda: all(map(has_exited, processes)))

    def tree(self):
        return xarray.open_datatree(self.folder.zarr_path, engine="zarr").load()

    def expected(self, **settings):
        """Return β with its warm-up, and the fields after it, up to the deciding round."""
        spec, warmup = self.spec(**settings), self.module.WARMUP
        chains = [self.module.ToyChain(spec, index, 1.0) for index in range(spec.chains)]
        betas, fields = [], []
        for draws in range(1 - warmup, spec.max_draws + 1):
            betas.append([chain.step().parameters["beta"] for chain in chains])
            fields.append([chain.field for chain in chains])
            if draws > 0 and draws % spec.round_draws == 0:
                summary = summarise(np.transpose(betas[warmup:]))
                if (
                    min(summary.ess, draws * spec.chains) >= spec.target_ess
                    and summary.r_hat < 1.05
                ):
                    break
        return np.transpose(betas), np.swapaxes(fields[warmup:], 0, 1)

    def assert_as_uninterrupted(self, **settings):
        (betas, fields), tree = self.expected(**settings), self.tree()
        stored = np.hstack([tree["warmup_posterior/beta"], tree["posterior/beta"]])
        np.testing.assert_array_equal(stored, betas)
        np.testing.assert_allclose(tree["initial_field/mean"], fields.mean((0, 1)), atol=1e-6)
        np.testing.assert_allclose(
            tree["initial_field/variance"], fields.var((0, 1), ddof=1), rtol=1e-6
        )
        if every := settings.get("snapshot_every"):
            kept = np.arange(fields.shape[1])[every - 1 :: every]
            np.testing.assert_array_equal(tree["fields"].draw, kept)
            np.testing.assert_array_equal(tree["fields/field"], fields[:, kept].astype("f4"))
        assert self.folder.result()["parameters"]["beta"]["mean"] == pytest.approx(
            float(tree["posterior/beta"].mean()), rel=1e-12
        )


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    monkeypatch.setenv("PYTHONPATH", str(HERE))
    module = importlib.import_module("toy_job")
    monkeypatch.setitem(KINDS, "toy", module.KIND)
    toy = Toy(module, tmp_path)
    yield toy
    for process in toy.processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.communicate()


@pytest.fixture
def runtime():
    return Runtime(LocalExecutor(), Notes())
