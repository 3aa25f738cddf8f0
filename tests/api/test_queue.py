import os
import signal
import subprocess
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil
import pytest
from bao_client import ConflictError, JobFailedError, LimitError

from bao_service.api.queue import MAX_CRASHES_WITHOUT_PROGRESS


def test_jobs_start_in_order_within_the_cores_and_the_memory(start_service):
    service = start_service("--memory", "1", "--job-cores", "1", "--max-queue", "3")
    if service.client.service()["limits"]["cores"] < 2:
        pytest.skip("needs two cores")

    def submit(gigabytes, **options):
        job = service.sleeper(memory_bytes=int(gigabytes * 1e9))
        return service.client.submit(job, wait=120, **options)

    def states(*jobs):
        return [job.status().state for job in jobs]

    first, large, small = submit(0.6), submit(0.6), submit(0.1)
    with pytest.raises(LimitError, match="3 jobs are unfinished"):
        submit(0)
    # The large job lacks memory. The small one would fit, but must not overtake it.
    assert states(first, large, small) == ["running", "queued", "queued"]
    first.cancel()
    service.until(lambda: states(large, small) == ["running", "running"])
    wide = submit(0, cores=service.client.service()["limits"]["cores"])
    large.cancel()
    first.resume()
    assert states(small, wide, first) == ["running", "queued", "queued"]
    small.cancel()
    service.until(lambda: states(wide, first) == ["running", "queued"])


def test_kills_and_restarts_leave_the_draws_unchanged(start_service, monkeypatch):
    service = start_service("--cores", "1", BAOFIELD_TOKEN="")
    token, settings = service.token, service.toy(target_ess=1e6, max_draws=10**5)
    job = service.client.submit(settings, key="once")
    cancelled = service.client.submit(service.sleeper(), wait=0)
    cancelled.cancel()

    def advance():
        service.await_draws(job, (job.draws().next if job.parts() else 0) + 50)
        return service.descendants()

    orphans = advance()
    service.kill()
    service.await_gone(orphans)
    service.start()
    assert service.token == token
    assert (service.data / "token").stat().st_mode & 0o077 == 0
    assert service.client.submit(settings, key="once").id == job.id

    advance()
    psutil.Process(service.process.pid).children()[0].kill()
    service.until(lambda: any("starting it again" in note for note in job.notes()))
    processes = advance()
    with service.http.stream("GET", f"/v1/jobs/{job.id}/events"):
        service.process.send_signal(signal.SIGTERM)
        service.process.wait(60)
    service.await_gone(processes)
    assert "Traceback" not in service.log.read_text()
    service.start()
    advance()
    job.cancel()
    assert cancelled.status().state == "cancelled"

    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "service")
    toy = import_module("toy_job")
    beta = job.draws(-toy.WARMUP)["beta"]
    chains = [toy.ToyChain(toy.ToySpec(**settings), index, 1.0) for index in range(2)]
    plain = [[chain.step().parameters["beta"] for _ in beta.T] for chain in chains]
    assert beta.shape[1] > 150
    np.testing.assert_array_equal(beta, plain)


def test_chains_run_on_a_schedulers_workers(start_service, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "service"))
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with distributed.LocalCluster(processes=False, protocol="tcp", **options) as cluster:
        service = start_service("--scheduler", cluster.scheduler_address)
        job = service.client.submit(service.endless())
        service.await_draws(job, 10)
        assert len(service.descendants()) == 1

        def hosted():
            return [
                process
                for process in psutil.process_iter(["ppid", "cmdline"])
                if process.info["ppid"] == os.getpid() and job.id in str(process.info["cmdline"])
            ]

        service.until(lambda: len(hosted()) == 2)
        workers = hosted()
        job.cancel()
        service.await_gone(workers)


def test_a_job_that_always_crashes_stops_and_says_why(service):
    job = service.client.submit({"kind": "family", "act": "crash"})
    message = f"{MAX_CRASHES_WITHOUT_PROGRESS} times without progress: the last words"
    with pytest.raises(JobFailedError, match=message):
        job.wait(show=False)
    assert sum("starting it again" in note for note in job.notes()) == (
        MAX_CRASHES_WITHOUT_PROGRESS - 1
    )


def test_a_full_disk_fails_the_job_and_keeps_its_files(service):
    job = service.client.submit({"kind": "family", "act": "fill_disk"})
    with pytest.raises(JobFailedError, match=r"(?i)disk is full"):
        job.wait(show=False)
    assert "tables/a table.txt" in [file.name for file in job.files()]
    with pytest.raises(ConflictError, match="has no chains"):
        job.draws()


def test_cancel_ends_a_process_that_cannot_answer(service):
    job = service.client.submit({"kind": "family", "act": "hold_gil"})
    service.until(lambda: "tables/a table.txt" in [file.name for file in job.files()])
    (process,) = service.descendants()
    job.cancel()
    assert not process.is_running()


def test_a_folder_and_a_port_have_one_service(service, tmp_path):
    (tmp_path / "run" / "epochs" / "1").mkdir(parents=True)
    for data, port, message in (
        (tmp_path / "run", 0, "is not the service's"),
        (service.data, 0, "Another service is using"),
        (tmp_path, service.port, "Address already in use"),
    ):
        command = service.command("serve", "--data", data, "--port", port)
        second = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert (second.returncode, message in second.stderr) == (2, True)


def test_a_damaged_ticket_loses_no_other_job_and_no_file(start_service):
    service = start_service()
    jobs = [service.client.submit(service.sleeper(), key=key, wait=0) for key in "ab"]
    for job in jobs:
        job.cancel()
    service.kill()
    ticket = service.data / "jobs" / jobs[0].id / "ticket.json"
    ticket.write_text(ticket.read_text().replace("cancelled", "finished"))
    service.start()
    assert [status.id for status in service.client.jobs()] == [jobs[1].id]
    assert "is damaged" in service.log.read_text()
    with pytest.raises(ConflictError, match="is damaged"):
        service.client.submit(service.sleeper(), key="a")
    assert ticket.exists()
