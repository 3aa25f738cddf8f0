"""Time how long a field-level job takes to free the CPU after SIGTERM, in the middle of a draw.

python benchmarks/cancel.py BOX CUTOFF
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from storage import make_job

from bao_service.store.chain import ChainFolder
from bao_service.store.folder import JobFolder


def main(box, cutoff, folder):
    job, chain = make_job(folder, box, cutoff, draws=10), ChainFolder(JobFolder(folder / "job"), 0)
    command = [sys.executable, "-c", "from bao_service.cli import main; main()", "run", job]
    process = psutil.Popen(
        [*command, "--out", chain.job.path, "--threads", "1"], stdout=subprocess.DEVNULL
    )
    while chain.activity().get("iteration", 0) < 2:
        assert process.poll() is None
        time.sleep(0.02)
    activity = chain.activity()
    time.sleep(activity["step_seconds"] / 4)
    family, before, started = [process, *process.children()], chain.committed(), time.monotonic()
    process.terminate()
    psutil.wait_procs(family)
    print(
        f"A draw takes {activity['step_seconds']:.1f} s, and all processes had gone after "
        f"{time.monotonic() - started:.2f} s. Of {activity['iteration']} finished draws, {before} "
        f"had a checkpoint before the signal, and {chain.committed()} after it."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        main(float(sys.argv[1]), float(sys.argv[2]), Path(scratch).absolute())
