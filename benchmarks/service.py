"""How quickly a busy service answers: `python benchmarks/service.py DIR`.

Two chains sample the Beyond-2pt catalogue on all cores, beside 200 jobs on disk, while 50 clients
poll. The peer is a bare FastAPI route that returns the same bytes under the same load. DIR keeps
the jobs, so that only the first run has to make them.
"""

import asyncio
import multiprocessing
import random
import shutil
import socket
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
import uvicorn
from bao_client import Client, Job
from fastapi import FastAPI, Response

sys.path.insert(0, str(Path(__file__).parents[1] / "validation"))
from service_common import TOY_KINDS, serving, write_beyond2pt_job

JOBS, CLIENTS, SECONDS = 200, 50, 8.0
LENGTHS = (100, 100_000)


async def poll(url: str, token: str, paths: list[str], pause: float) -> np.ndarray:
    """Return the milliseconds of each poll. A bare client leaves the cores to the service."""
    address, times, end = httpx.URL(url), [], time.monotonic() + SECONDS

    async def client() -> None:
        reader, writer = await asyncio.open_connection(address.host, address.port)
        headers = f"Host: localhost\r\nAuthorization: Bearer {token}\r\n\r\n"
        await asyncio.sleep(random.uniform(0, pause))
        while time.monotonic() < end:
            started = time.perf_counter()
            writer.write(f"GET {random.choice(paths)} HTTP/1.1\r\n{headers}".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            times.append(1000 * (time.perf_counter() - started))
            await asyncio.sleep(pause)
        writer.close()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return np.array(times)


def bare_server(listener: socket.socket, body: bytes) -> None:
    app = FastAPI()

    @app.get("/v1/jobs/{job_id}")
    async def answer(job_id: str) -> Response:
        return Response(body, media_type="application/json")

    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def make_jobs(folder: Path) -> dict[int, str]:
    """Run a toy job of each length, and copy the short one until there are enough."""
    (folder / "centre.txt").write_text("1")
    ids = {}
    with serving(folder / "service", **TOY_KINDS) as (url, token, _):
        for draws in LENGTHS:
            toy = {"kind": "toy", "centre": folder / "centre.txt", "target_ess": 1e9}
            toy |= {"max_draws": draws, "round_draws": draws // 4}
            job = Client(url, token).submit(toy, key=str(draws))
            ids[draws] = job.wait(show=False).id
    jobs = folder / "service" / "jobs"
    for number in range(len(list(jobs.iterdir())), JOBS):
        shutil.copytree(jobs / ids[LENGTHS[0]], jobs / f"{number:016x}", symlinks=True)
    return ids


def compare_lengths(http: httpx.Client, ids: dict[int, str]) -> None:
    for label, path in ("a poll", ""), ("the last 50 draws", "/draws?since={}"):
        times: dict[int, list[float]] = {draws: [] for draws in ids}
        for draws in [*ids] * 200:
            response = http.get(f"/v1/jobs/{ids[draws]}{path.format(draws - 50)}")
            times[draws].append(1000 * response.raise_for_status().elapsed.total_seconds())
        medians = (f"{np.median(ms):.2f} ms at {draws:,} draws" for draws, ms in times.items())
        print(f"Median of {label}: {', '.join(medians)}")


def under_load(url: str, token: str, job: Job, others: list[str], body: bytes) -> None:
    paths = [f"/v1/jobs/{job_id}" for job_id in others + [job.id] * len(others)]
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    peer = multiprocessing.Process(target=bare_server, args=(listener, body), daemon=True)
    peer.start()
    peer_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    httpx.get(peer_url, trust_env=False, timeout=30)
    for pause in (0.5, 0.0):
        tails = []
        for name, address in ("service", url), ("bare FastAPI", peer_url):
            psutil.cpu_percent()
            ms = asyncio.run(poll(address, token, paths, pause))
            tails.append(np.percentile(ms, 99))
            print(
                f"{name}, pause {pause} s: {len(ms) / SECONDS:,.0f} polls/s, median "
                f"{np.median(ms):.1f} ms, p99 {tails[-1]:.1f} ms, CPU {psutil.cpu_percent():.0f}%"
            )
        print(f"  p99 over that of bare FastAPI: {tails[0] / tails[1]:.2f}")
    peer.terminate()


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    ids = make_jobs(folder)
    job_file = write_beyond2pt_job(folder, 0.1, "target_ess = 1e6\nmax_draws = 100000")
    with serving(folder / "service", **TOY_KINDS) as (url, token, pid):
        client = Client(url, token)
        http = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"})
        others = [path.name for path in (folder / "service" / "jobs").iterdir()]
        job = client.submit(job_file)
        for status in job.progress():
            if status.progress and all(task["done"] for task in status.progress["tasks"]):
                break
        under_load(url, token, job, others, http.get(f"/v1/jobs/{job.id}").content)
        compare_lengths(http, ids)

        assert job.status().state == "running"
        processes, started = psutil.Process(pid).children(recursive=True), time.monotonic()
        job.cancel()
        psutil.wait_procs(processes)
        print(f"Cancel ended {len(processes)} processes in {time.monotonic() - started:.2f} s")
        job.delete()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
