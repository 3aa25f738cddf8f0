"""Do the service's draws equal those of `baofield run`? `python validation/service_client.py DIR`

Uses only bao_client to upload the Beyond-2pt catalogue, poll the job and fetch its chains. The job
is short: it tests the path and not the science. The same command resumes.
"""

import subprocess
import sys
from pathlib import Path

import arviz_stats
import xarray
from bao_client import Client
from service_common import BAOFIELD, serving, write_beyond2pt_job


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    job_file = write_beyond2pt_job(folder, cutoff=0.05, sampler="warmup = 40\nmax_draws = 40")
    with serving(folder / "service") as (url, token, _), Client(url, token) as client:
        job = client.submit(job_file, key="beyond2pt")
        job.wait()
        job.fetch(folder / "fetched")
        polled = job.draws()["beta"]
    subprocess.run([BAOFIELD, "run", job_file, "--out", folder / "run"], check=True)

    fetched, local = (
        xarray.open_datatree(folder / name / "chains.zarr", engine="zarr")
        for name in ("fetched", "run")
    )
    print(arviz_stats.summary(fetched, var_names="beta"))
    arrays = [f"{node.path}/{name}" for node in local.leaves for name in node.data_vars]
    differing = [name for name in arrays if not fetched[name].equals(local[name])]
    print(f"{len(arrays) - len(differing)} of {len(arrays)} arrays are identical.")
    if differing or (polled != local["posterior/beta"].values).any():
        sys.exit(f"These differ: {differing or 'the polled draws'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
