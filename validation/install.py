"""Does baofield work once installed? `python validation/install.py FOLDER`

Installs the last commit in new environments under FOLDER, which must lie outside the checkout: from
a wheel, from a git URL, and the client alone. Each is made read-only and runs a tiny field-level
job with an empty home folder, so it also compiles its kernels. The same FOLDER resumes. Needs git
and uv, and setpriv if run as root. Writes results/install.md.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from service_common import serving

CHECKOUT = Path(__file__).resolve().parents[1]
TABLE = CHECKOUT / "validation" / "results" / "install.md"
# Root ignores permissions until it gives up its capabilities.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
JOB = """kind = "field_level"
data = { catalog = "points.npy", box = 150.0, redshift = 0.5 }
cosmology = { Omega_m = 0.3, preset = "paper" }
model = { cutoff = 0.2 }
sampler = { chains = 1, warmup = 40, max_draws = 10 }
"""
CLIENT_SCRIPT = """
from importlib.util import find_spec
from bao_client import Client
assert not any(map(find_spec, ["numba", "bao_kernels", "bao_service"])), "not alone"
job = Client().submit("job.toml", key="install")
job.wait()
job.fetch("out")
"""


def call(*command: str | Path, **options) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def requirement(route: str, folder: Path, commit: str) -> str:
    """Return what to install. The wheel is built from a clone, by way of an sdist."""
    url = f"git+{CHECKOUT.as_uri()}@{commit}"
    if route != "wheel":
        return url + "#subdirectory=clients/python" * (route == "client")
    call("git", "clone", "--quiet", CHECKOUT, folder / "clone")
    call("git", "checkout", "--quiet", commit, cwd=folder / "clone")
    call("uv", "build", "--quiet", "--python", sys.executable, cwd=folder / "clone")
    return str(next((folder / "clone" / "dist").glob("*.whl")))


def snapshot(folder: Path) -> dict[str, int]:
    """Return when everything in a folder was last written."""
    return {str(path): path.lstat().st_mtime_ns for path in folder.rglob("*")}


def install(route: str, work: Path) -> dict:
    """Make a read-only environment, and return its commit and its snapshot."""
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    commit = call("git", "rev-parse", "HEAD", cwd=CHECKOUT).strip()
    environment = work / "environment"
    call("uv", "venv", "--quiet", "--python", sys.executable, environment)
    # Copies, because chmod would follow hard links into uv's cache.
    options = "--quiet", "--link-mode=copy", "--python", environment
    call("uv", "pip", "install", *options, requirement(route, work, commit))
    call("chmod", "-R", "a-w", environment)
    return {"commit": commit, "snapshot": snapshot(environment)}


def remembered(record: Path, compute: Callable[[], dict]) -> dict:
    """Do a step once, so that the script can be resumed."""
    if not record.exists():
        record.write_text(json.dumps(compute()))
    return json.loads(record.read_text())


def run_read_only(environment: Path, command: list, work: Path, **variables: str) -> None:
    """Run a command that cannot write to its environment, and inherits no settings."""
    probe = subprocess.run([*UNPRIVILEGED, "touch", environment / "probe"], capture_output=True)
    if probe.returncode == 0:
        sys.exit(f"{environment} can still be written to, so this would test nothing.")
    variables |= {"HOME": str(work), "PATH": os.environ["PATH"]}
    call(*UNPRIVILEGED, *command, cwd=work, env=variables)


def check(route: str, work: Path) -> dict:
    """Install by one route and run the job."""
    installed = remembered(work / "installed.json", partial(install, route, work))
    environment = work / "environment"
    python = environment / "bin" / "python"
    np.save(work / "points.npy", np.random.default_rng(0).uniform(0, 150, (2000, 3)))
    (work / "job.toml").write_text(JOB)
    if route == "client":
        with serving(work / "service") as (url, token, _):
            access = {"BAOFIELD_URL": url, "BAOFIELD_TOKEN": token}
            run_read_only(environment, [python, "-c", CLIENT_SCRIPT], work, **access)
    else:
        script = "$0 run job.toml --out out && $0 report out"
        command = ["sh", "-c", script, python.with_name("baofield")]
        run_read_only(environment, command, work)
    result = json.loads((work / "out" / "result.json").read_text())
    changes = installed["snapshot"].items() ^ snapshot(environment).items()
    return {
        "Route": route,
        "Commit": installed["commit"][:7],
        "Packages": len(list(environment.glob("lib/*/site-packages/*.dist-info"))),
        "Draws": result["sampler"]["draws"],
        "Mean β": f"{result['parameters']['beta']['mean']:.8f}",
        "Figures": len(list(work.glob("out/report/*.png"))),
        "Changes to the environment": len(changes),
    }


def main(folder: Path) -> None:
    if folder.is_relative_to(CHECKOUT):
        sys.exit("Give a folder outside the checkout.")
    folder.mkdir(parents=True, exist_ok=True)
    rows = [
        remembered(folder / f"{route}.json", partial(check, route, folder / route))
        for route in ("wheel", "git", "client")
    ]
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    TABLE.write_text(
        f"`python validation/install.py`, on Python {platform.python_version()}. Each environment "
        "is new and read-only.\nThe client has no Numba, and drives a service. The job's points "
        f"are uniform, so β only compares routes of one commit.\n\n{table}"
    )
    print(table)
    if any(row["Changes to the environment"] for row in rows):
        sys.exit("An environment was written to.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
