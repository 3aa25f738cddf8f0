"""What each interface adds to the library's time: `python benchmarks/interfaces.py [small|large]`

Every kind of job runs once through `run_job` in this process, `baofield run` and a running service.
The library's time has its imports and kernels loaded already, though its chains still start their
own processes. The service's time runs from the upload to the result. Chains are cut to a fixed
short length, so the overhead in seconds is the figure that carries over to real jobs.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from unittest.mock import Mock

from bao_client import Client

from bao_service.executors.local import LocalExecutor
from bao_service.jobs.job import Runtime
from bao_service.jobs.kinds import KINDS, load_job
from bao_service.jobs.lifecycle import run_job

sys.path.insert(0, str(Path(__file__).parents[1] / "validation"))
from service_common import BAOFIELD, serving

SIZES = {
    "small": {"box": 300.0, "mesh": 64, "cutoff": 0.15, "draws": 10},
    "large": {"box": 1000.0, "mesh": 256, "cutoff": 0.12, "draws": 20},
}
_CATALOGUE = """[data]\ncatalog = "mock-library/catalog.npy"\nbox = {box}\nredshift = 0.0\n"""
_CHAINS = """[cosmology]\nOmega_m = 0.3\npreset = "paper"\n[model]\ncutoff = {cutoff}
[sampler]\nwarmup = 40\nmax_draws = {draws}\n"""
# In the order of running: later jobs read what the library wrote for earlier ones.
JOBS = {
    "mock": """[mock]\npreset = "A"\nbox = {box}\ncatalog = true\n""",
    "power_spectrum": _CATALOGUE + "[power]\nmesh = {mesh}\nk_max = 0.3\n",
    "reconstruction": _CATALOGUE + "[reconstruction]\nbias = 1.2\n",
    "field_level": _CATALOGUE + _CHAINS,
    "compare": _CATALOGUE + _CHAINS,
    "coverage": """mocks = 2\n[mock]\npreset = "A"\nbox = {box}\ncatalog = true\n""" + _CHAINS,
    "one_loop_fit": """[data]\nbox = {box}\nredshift = 0.0
gg.file = "power_spectrum-library/power.txt"
[cosmology]\nOmega_m = 0.3\nOmega_b = 0.047\nh = 0.7\nn_s = 0.967\nsigma8 = 0.85
[model]\nk_max = 0.25\ncheck_draws = 0
[sampler]\nchains = 2\npilot_draws = 20\nmax_draws = {draws}\n""",
}


def through_library(job: Path) -> None:
    out = job.with_name(f"{job.stem}-library")
    run_job(load_job(job), out, Runtime(LocalExecutor(), Mock()))


def through_cli(job: Path) -> None:
    out = job.with_name(f"{job.stem}-cli")
    subprocess.run([BAOFIELD, "run", job, "--out", out], check=True, stdout=subprocess.DEVNULL)


def through_http(client: Client, job: Path) -> None:
    submitted = client.submit(job)
    submitted.wait(show=False)
    submitted.result()


def seconds(interface: Callable[[Path], None], job: Path) -> float:
    start = time.perf_counter()
    interface(job)
    return time.perf_counter() - start


def write_job(folder: Path, kind: str, size: str) -> Path:
    folder.mkdir(exist_ok=True)
    job = folder / f"{kind}.toml"
    job.write_text(f'kind = "{kind}"\n' + JOBS[kind].format(**SIZES[size]))
    return job


def main(sizes: Sequence[str] = tuple(SIZES)) -> None:
    assert JOBS.keys() == KINDS.keys(), "every kind needs a job here"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for kind in JOBS:  # Loads modules and kernels here, and fills the caches on disk.
            through_library(write_job(folder / "warm-up", kind, "small"))
        print("| Job | Input | Library | CLI | CLI adds | HTTP | HTTP adds |")
        print("|---|---|--:|--:|--:|--:|--:|")
        with serving(folder / "service") as (url, token, _), Client(url, token) as client:
            for size in sizes:
                for kind in JOBS:
                    job = write_job(folder / size, kind, size)
                    library = seconds(through_library, job)
                    cells = [f"`{kind}`", f"{SIZES[size]['box']:g} Mpc/h", f"{library:.2f} s"]
                    for interface in through_cli, partial(through_http, client):
                        taken = seconds(interface, job)
                        added = f"{taken - library:+.2f} s ({taken / library - 1:+.0%})"
                        cells += [f"{taken:.2f} s", added]
                    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or tuple(SIZES))
