"""A service of a script's own, and the Beyond-2pt job that the scripts give it."""

import os
import re
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

BAOFIELD = Path(sys.executable).with_name("baofield")
TESTS = Path(__file__).parents[1] / "tests"
# Adds the tests' kinds of job, whose chains cost nothing.
TOY_KINDS = {"PYTHONPATH": f"{TESTS / 'api' / 'site'}{os.pathsep}{TESTS / 'service'}"}


@contextmanager
def serving(data: Path, *options: str, **variables: str) -> Iterator[tuple[str, str, int]]:
    """Run `baofield serve` on a free port of the loopback, and yield its URL, token and pid."""
    token = secrets.token_hex(16)
    command = [BAOFIELD, "serve", "--data", data, "--port", "0", *options]
    environment = os.environ | variables | {"BAOFIELD_TOKEN": token}
    with data.with_suffix(".log").open("w") as log:
        server = subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True
        )
    try:
        urls = (re.search(r"BAOFIELD_URL=(\S+)", line) for line in server.stdout)
        yield next(filter(None, urls))[1], token, server.pid
    finally:
        server.terminate()
        server.wait()


def write_beyond2pt_job(folder: Path, cutoff: float, sampler: str) -> Path:
    """Write a field-level job for the catalogue in BAOFIELD_TEST_DATA."""
    catalogue = Path(os.environ["BAOFIELD_TEST_DATA"], "catalogs", "beyond2pt_L1100.h5").absolute()
    job = folder / "beyond2pt.toml"
    job.write_text(
        'kind = "field_level"\nname = "Beyond-2pt, mock F"\nseed = 1\n'
        f'[data]\ncatalog = "{catalogue}"\nbox = 1100.0\nredshift = 1.0\n'
        '[cosmology]\nOmega_m = 0.3\npreset = "paper"\n'
        f"[model]\ncutoff = {cutoff}\n[sampler]\n{sampler}\n"
    )
    return job
