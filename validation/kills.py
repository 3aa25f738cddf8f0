"""Kill a service's processes at random moments, and compare its job with an uninterrupted run.

    python validation/kills.py --work runs/kills [--kills 50] [--seconds 600]

The job is a field-level one on a small mock. The same command resumes, with --seconds as the most
that one call may take. Exits with 0 if every array of chains.zarr is identical bit for bit, with 1
if not, and with 124 if there is more to do.
"""

import argparse
import json
import os
import re
import secrets
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import xarray
from bao_client import Client

from bao_service.api.job_files import JobFiles
from bao_service.store.chain import ChainFolder
from bao_service.store.folder import JobFolder
from bao_service.store.publisher import read_posterior

BAOFIELD = [sys.executable, "-c", "from bao_service.cli import main; main()"]
VICTIMS = ["worker", "server", "worker", "job process", "worker", "everything"]
CHAINS = 2
MOCK = 'kind = "mock"\nmock = {preset = "A", box = 200.0, cutoff = 0.2, catalog = true}'
JOB = """kind = "field_level"
seed = 1
data = {{catalog = "mock/catalog.npy", box = 200.0, redshift = 0.0}}
cosmology = {{Omega_m = 0.3, preset = "paper"}}
model = {{cutoff = 0.2}}

[sampler]
chains = {chains}
warmup = {length}
max_draws = {length}
target_ess = 1e6
save_field_every = 7
"""


class Service:
    """A real `baofield serve` on loopback."""

    def __init__(self, data):
        self.data, self.token = data, secrets.token_hex(16)
        self.start()

    def start(self):
        self.process = psutil.Popen(
            [*BAOFIELD, "serve", "--data", self.data, "--port", "0"],
            env=os.environ | {"BAOFIELD_TOKEN": self.token},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        with self.process.stdout as lines:
            url = next(found for line in lines if (found := re.search(r"BAOFIELD_URL=(\S+)", line)))
        self.client = Client(url[1], self.token)

    def stop(self):
        self.client.close()
        self.process.terminate()
        self.process.wait()

    def kill(self, victim, rng):
        """Send SIGKILL, and return whether there was such a process."""
        family = self.process.children(recursive=True)
        if victim in ("server", "everything"):
            # The server's orphans go on writing for a moment, beside their successors.
            for process in [self.process, *(family if victim == "everything" else ())]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()
            self.client.close()
            self.start()
            return True
        module = "bao_service.jobs.worker" if victim == "worker" else "bao_service.api.job_process"
        with suppress(psutil.NoSuchProcess):
            if candidates := [process for process in family if module in process.cmdline()]:
                candidates[rng.integers(len(candidates))].kill()
                return True
        return False


class Trial:
    """The kills of one job, recorded in a file so that they can span several calls."""

    def __init__(self, work, kills, seconds):
        self.work, self.kills, self.deadline = work, kills, time.monotonic() + seconds
        self.length = 40 + 10 * kills  # Of warm-up, and of sampling.
        self.job_file, self.log = work / "job.toml", work / "kills.json"
        self.done = json.loads(self.log.read_text()) if self.log.exists() else []
        self.reference = JobFolder(work / "uninterrupted")

    def make_reference(self):
        self.work.mkdir(parents=True, exist_ok=True)
        (self.work / "mock.toml").write_text(MOCK)
        self.job_file.write_text(JOB.format(chains=CHAINS, length=self.length))
        for job, out in (self.work / "mock.toml", "mock"), (self.job_file, "uninterrupted"):
            if not JobFolder(self.work / out).result():
                command = [*BAOFIELD, "run", job, "--out", self.work / out, "--threads", "1"]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        assert len(self.reference.runs()) == 1, f"{self.reference.path} was interrupted: delete it."

    def run(self, service):
        """Kill, let the job finish, and return its folder."""
        job_id = service.client.submit(self.job_file, key="kills").id
        folder = JobFiles(service.data / "jobs" / job_id).output
        rng = np.random.default_rng(0)
        # One kill in each stretch of the run, leaving the end for those that come late.
        moments = (np.arange(self.kills) + rng.random(self.kills)) / self.kills * 1.7 * self.length

        def iteration():
            return np.mean([ChainFolder(folder, index).committed() for index in range(CHAINS)])

        def wait_for(condition):
            while not condition():
                status = service.client.job(job_id).status()
                if status.ended and not condition():
                    sys.exit(f"The job is {status.state} too soon. {status.message or ''}")
                if time.monotonic() > self.deadline:
                    print(f"{len(self.done)} kills so far. Run the same command to go on.")
                    sys.exit(124)
                time.sleep(0.05)

        for number in range(len(self.done), self.kills):
            victim, last = VICTIMS[number % len(VICTIMS)], self.done[-1] if self.done else {}
            if last.get("victim") == "everything":  # Strike again during the recovery.
                time.sleep(1.5 * rng.random())
            else:  # A job that never advances between kills is meant to give up.
                due = max(moments[number], last.get("iteration", 0))
                wait_for(lambda due=due: iteration() > due)
                time.sleep(0.1 * rng.random())
            reached = iteration()
            while not service.kill(victim, rng):
                wait_for(lambda: service.process.children(recursive=True))
            self.check_live_store(folder)
            self.done.append({"victim": victim, "iteration": reached})
            self.log.write_text(json.dumps(self.done))
        wait_for(lambda: service.client.job(job_id).status().state == "finished")
        return folder

    def check_live_store(self, folder):
        if draws := read_posterior(folder.zarr_path):
            for name, expected in read_posterior(self.reference.zarr_path).items():
                np.testing.assert_array_equal(draws[name], expected[:, : draws[name].shape[1]])

    def summary(self, folder):
        """Return a table of the kills, and whether the outcome is as without them."""
        got, expected = arrays_of(folder), arrays_of(self.reference)
        differing = [name for name in got | expected if got.get(name) != expected.get(name)]
        if folder.result()["parameters"] != self.reference.result()["parameters"]:
            differing.append("result.json")
        counts = Counter((kill["victim"], kill["iteration"] >= self.length) for kill in self.done)
        lines = ["| SIGKILL to | In warm-up | In sampling |", "|---|---|---|"]
        lines += [
            f"| {victim} | {counts[victim, False]} | {counts[victim, True]} |"
            for victim in dict.fromkeys(VICTIMS)
        ]
        outcome = f"these differ: {', '.join(differing)}" if differing else "all are identical"
        lines.append(
            f"\n{len(self.done)} kills of {CHAINS} chains with {self.length} iterations of warm-up "
            f"and {self.length} draws.\nOf {len(expected)} arrays in chains.zarr, {outcome}."
        )
        return "\n".join(lines), not differing


def arrays_of(folder):
    tree = xarray.open_datatree(folder.zarr_path, engine="zarr")
    return {
        f"{node.path}/{name}": array.values.tobytes()
        for node in tree.subtree
        for name, array in node.data_vars.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=float("inf"))
    arguments = parser.parse_args()
    trial = Trial(arguments.work.absolute(), arguments.kills, arguments.seconds)
    trial.make_reference()
    service = Service(trial.work / "service")
    try:
        folder = trial.run(service)
    finally:
        service.stop()
    table, identical = trial.summary(folder)
    print(table)
    return 0 if identical else 1


if __name__ == "__main__":
    sys.exit(main())
