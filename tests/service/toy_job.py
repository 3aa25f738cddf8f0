"""A kind of job whose chains cost nothing. As a script, it is the command line with that kind."""

import hashlib
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from bao_kernels.errors import NoiseCollapseError
from bao_kernels.sampling.chain import Draw
from bao_service.jobs import sampling
from bao_service.jobs.convergence import StoppingRule, summarise_all
from bao_service.jobs.estimates import Estimate
from bao_service.jobs.field_level.plan import pool_moments
from bao_service.jobs.kinds import KINDS, Kind
from bao_service.jobs.pool import Layout
from bao_service.jobs.rounds import Rounds
from bao_service.jobs.sampling import SamplingPlan, sample
from bao_service.jobs.worker import StoredChain
from bao_service.specs.base import EXTENDABLE, InputFile, JobSpec
from bao_service.store.formats import read_arrays

WARMUP = 7


class ToySpec(JobSpec):
    kind: Literal["toy"] = "toy"
    centre: InputFile
    chains: int = 2
    round_draws: int = 10
    correlation: float = 0.5
    target_ess: float = Field(60, json_schema_extra=EXTENDABLE)
    max_draws: int = Field(500, json_schema_extra=EXTENDABLE)
    snapshot_every: int | None = None
    collapse_at: int | None = None
    crash_at: int | None = None
    disk_bytes: int = 0
    memory_bytes: int = 0


KIND = Kind(ToySpec, "toy_job")


class ToyChain:
    """An autoregressive 2³ field, whose first cell is the parameter."""

    warmup = WARMUP

    def __init__(self, spec, index, centre):
        self.spec, self.index, self.centre, self.iteration = spec, index, centre, 0
        self.field, self.sums = np.zeros((2, 2, 2)), np.zeros((2, 2, 2, 2))

    def step(self):
        # The environment sets the pace, so it can differ between runs of one job.
        time.sleep(float(os.environ.get(f"TOY_DELAY_{self.index}", 0)))
        self.iteration += 1
        if self.iteration == int(os.environ.get("TOY_ENDLESS_AT", 0)):
            self.field += np.nan  # As a real chain does, leave the state half done.
            _compute_for_ever()
        if self.index == 0 and self.iteration == self.spec.collapse_at:
            raise NoiseCollapseError("The noise collapsed.")
        if self.iteration == self.spec.crash_at:
            raise RuntimeError("a bug")
        rng = np.random.default_rng([self.spec.seed, self.index, self.iteration])
        self.field = self.spec.correlation * self.field + rng.standard_normal(self.field.shape)
        if self.iteration > WARMUP:
            self.sums += [self.field, self.field**2]
        beta = self.centre + self.field[0, 0, 0]
        return Draw({"beta": beta}, {"acceptance_rate": rng.random(), "diverging": beta > 3})

    def checkpoint(self):
        return {"iteration": np.array(self.iteration), "field": self.field, "sums": self.sums}

    def restore(self, checkpoint):
        self.iteration = int(checkpoint["iteration"])
        self.field, self.sums = checkpoint["field"], checkpoint["sums"]

    def averages(self):
        count = self.iteration - WARMUP
        mean, square = self.sums / count
        variance = (square - mean**2) * count / (count - 1)
        return {"count": np.array(count), "mean": mean, "variance": variance}


def _compute_for_ever():
    Path(os.environ["TOY_ENDLESS_FILE"]).touch()
    while "TOY_IN_ONE_CALL" not in os.environ:
        pass
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # Like a kernel, it releases the GIL.


def chain_source(folder, threads):
    spec = ToySpec.model_validate(folder.identity()["spec"])

    def make(index):
        chain = ToyChain(spec, index, read_arrays(folder.prepared_file)["centre"])
        return StoredChain(chain, chain.averages, lambda: {"field": chain.field})

    return make


def prepare(spec, runtime):
    return {"centre": np.array(float(spec.centre.read_text()))}


def estimate(spec, prepared, executor):
    return Estimate(1, spec.memory_bytes, spec.disk_bytes, "a toy")


def run(job):
    spec = job.spec
    plan = SamplingPlan(
        source=chain_source,
        layout=Layout.fit(spec.chains, 1, job.runtime.executor),
        rounds=Rounds(WARMUP, spec.round_draws, spec.max_draws),
        rule=StoppingRule(("beta",), spec.target_ess),
        expected_draws=100,
        snapshot_every=spec.snapshot_every,
        snapshot_shapes={"field": [2, 2, 2]},
        pool_averages=pool_moments,
    )
    return {"parameters": summarise_all(sample(job, plan).parameters()), "undefined": np.nan}


def hold_after(allowed):
    """Let this process's jobs decide on only as many rounds as a function allows.

    Workers are still kept running, and chains go on to their horizon, but a job cannot end.
    """
    decide = sampling._Coordinator._stops_at_pending_round

    def decide_unless_held(coordinator):
        rounds = coordinator._rounds
        if rounds.pending <= rounds.warmup + allowed() * rounds.round_draws:
            return decide(coordinator)
        time.sleep(0.05)
        return False

    sampling._Coordinator._stops_at_pending_round = decide_unless_held


if __name__ == "__main__":
    from bao_service.cli import main
    from bao_service.executors import array

    def rounds_in_gate():
        with suppress(KeyError, FileNotFoundError):
            return int(Path(os.environ["TOY_GATE"]).read_text() or 0)
        return np.inf

    def lose_patience(*_):
        array.SILENCE_SECONDS, array._BEAT_SECONDS = 1, 0.1
        if dask := sys.modules.get("bao_service.executors.dask"):
            dask._CONNECT_SECONDS = 1

    KINDS["toy"] = KIND
    signal.signal(signal.SIGUSR1, lose_patience)
    hold_after(rounds_in_gate)
    main()
