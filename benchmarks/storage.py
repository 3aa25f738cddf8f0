"""Measure what storing and diagnostics add to a real field-level chain.

    python benchmarks/storage.py BOX CUTOFF [DRAWS]

One chain runs on one thread, so it bears all the cost of the main process. That cost is the main
process's CPU time, plus the wall time that the worker spends outside the sampler's steps.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # As in `baofield run`; read when NumPy loads.

import numpy as np

from bao_service.executors.local import LocalExecutor
from bao_service.jobs.job import Runtime
from bao_service.jobs.kinds import load_job, parse_job
from bao_service.jobs.lifecycle import run_job
from bao_service.store.chain import ChainFolder
from bao_service.store.folder import JobFolder

JOB = """kind = "field_level"
data = {{grid = "mock/grid.npy", box = {box}, redshift = 0.0}}
cosmology = {{Omega_m = 0.3, preset = "paper"}}
model = {{cutoff = {cutoff}}}
sampler = {{chains = 1, warmup = 40, max_draws = {draws}, target_ess = 1e6}}
"""


class Clocks:
    """Notes the seconds of stepping, of storing and of the main process, after each round."""

    def __init__(self):
        self.readings, self._diagnostics = [], None

    def note(self, text):
        pass

    def progress(self, progress):
        if progress.parameters != self._diagnostics:
            self._diagnostics, figures = progress.parameters, progress.tasks[0].figures
            worker = [figures.get(f"{part}_seconds", 0) for part in ("stepping", "storing")]
            self.readings.append(np.array([*worker, time.process_time()]))


def make_job(folder, box, cutoff, draws):
    """Draw a mock in a folder, and return the file of a job that samples it with one chain."""
    mock = {"kind": "mock", "mock": {"preset": "A", "box": box, "cutoff": cutoff}}
    run_job(parse_job(mock, Path), folder / "mock", Runtime(LocalExecutor(1), Clocks()))
    (folder / "job.toml").write_text(JOB.format(box=box, cutoff=cutoff, draws=draws))
    return folder / "job.toml"


def main(box, cutoff, draws, folder):
    job, clocks = load_job(make_job(folder, box, cutoff, draws)), Clocks()
    run_job(job, folder / "job", Runtime(LocalExecutor(1), clocks))
    start, first_round, *_, end = clocks.readings

    chain = ChainFolder(JobFolder(folder / "job"), 0)
    megabytes = chain.checkpoint_file(chain.committed()).stat().st_size / 1e6
    print(f"L = {box:g}, Λ = {cutoff:g}: a checkpoint has {megabytes:.0f} MB.")
    spans = {"Whole run": end - start, "After the first round of draws": end - first_round}
    for name, (stepping, storing, main_process) in spans.items():
        share = (storing + main_process) / stepping
        print(
            f"{name}: {stepping:.1f} s of steps, {storing:.2f} s of storing and "
            f"{main_process:.2f} s in the main process, which add {share:.2%}."
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as scratch:  # /tmp may be in memory.
        draws = int(sys.argv[3]) if len(sys.argv) > 3 else 50
        main(float(sys.argv[1]), float(sys.argv[2]), draws, Path(scratch).absolute())
