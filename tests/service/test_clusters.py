"""Jobs on a real Dask scheduler and as the tasks of an array, with machines that go away."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import distributed
import psutil
import pytest

from bao_kernels.errors import BaofieldError
from bao_service.executors import dask
from bao_service.executors.base import LOST

LONG = {"target_ess": 200}


@pytest.fixture
def cluster(toy, tmp_path):
    """Start a scheduler and two workers on loopback, and return its address and all three."""
    contact, processes = tmp_path / "scheduler.json", []

    def start(program, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *options]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"TOY_DELAY_0": "0.005", "TOY_DELAY_1": "0.005"}
        processes.append(psutil.Popen(command, env=environment, stderr=subprocess.DEVNULL))
        return processes[-1]

    try:
        start("scheduler", "--port", "0", "--scheduler-file", contact)
        toy.wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        options = [address, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
        for _ in range(2):
            start("worker", *options)
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
            process.wait()


def test_a_job_on_dask_survives_stops_and_the_loss_of_a_worker(toy, cluster):
    address, (_, *hosts) = cluster

    def start_and_advance(rounds):
        process = toy.start("--scheduler", address, **LONG)
        toy.wait_until(lambda: all(host.children() for host in hosts))
        toy.advance(rounds)
        assert not process.children()
        return process, [child for host in hosts for child in host.children()]

    toy.hold(0)
    for rounds, stop in (4, psutil.Process.terminate), (8, psutil.Process.kill):
        process, workers = start_and_advance(rounds)
        stop(process)
        toy.wait_for_exit([process, *workers])
        assert toy.chain(0).committed() == toy.chain(0).activity()["iteration"]

    process, _ = start_and_advance(12)
    markers = list(toy.folder.path.glob("logs/*.running"))
    hosts[0].kill()
    toy.wait_until(lambda: not all(marker.exists() for marker in markers))  # The job has noticed.
    toy.release()
    output, errors = process.communicate(timeout=120)

    assert (process.returncode, errors) == (0, "")
    assert "its machine went away" in output
    toy.assert_as_uninterrupted(**LONG)


def test_the_loss_of_the_scheduler_stops_the_job_and_its_workers(toy, cluster):
    address, (scheduler, *hosts) = cluster
    process = toy.start("--scheduler", address, target_ess=10**5, max_draws=10**5)
    toy.wait_until(toy.chain(0).committed)
    workers = [child for host in hosts for child in host.children()]
    process.send_signal(signal.SIGUSR1)  # It need not keep trying for ten seconds.
    scheduler.kill()

    assert f"Error: Cannot use the Dask scheduler {address}" in process.communicate(timeout=120)[1]
    assert toy.folder.status()["state"] == "failed"
    toy.wait_for_exit(workers)


def test_workers_are_lost_quietly_once_the_client_has_closed(tmp_path):
    options = {"processes": False, "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        with dask.DaskExecutor(cluster.scheduler_address) as executor:
            worker = executor.start(["-c", "pass"], 1, tmp_path / "log")
        assert worker.poll() == LOST
        worker.kill()
        assert worker.poll() == 0


def test_a_scheduler_that_does_not_answer_is_a_plain_error(monkeypatch):
    monkeypatch.setattr(dask, "_CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(BaofieldError, match=f"Cannot use the Dask scheduler {address}"):
            dask.DaskExecutor(address)


def test_array_tasks_that_start_together_run_one_chain_each(toy):
    toy.hold(0)
    tasks = [toy.start("--array", "--threads", "1", **LONG) for _ in range(2)]
    toy.wait_until(lambda: [len(task.children()) for task in tasks] == [1, 1])
    toy.release()
    outputs = [task.communicate(timeout=120) for task in tasks]

    assert [task.returncode for task in tasks] == [0, 0], outputs
    assert all("beta" in output for output, _ in outputs)
    assert len(toy.folder.runs()) == 1
    toy.assert_as_uninterrupted(**LONG)


def test_the_last_array_task_finishes_what_the_others_leave(toy):
    def start(**settings):
        return toy.start("--array", **LONG, **settings)

    toy.hold(0)
    leader = start()
    toy.wait_until(toy.chain(0).committed)
    follower, stranger = start(), start(seed=5)
    assert "seed = 0, not 5" in stranger.communicate(timeout=120)[1]
    toy.wait_until(follower.children)
    toy.advance(4)
    leader.kill()
    leader.wait()
    toy.release()
    follower.send_signal(signal.SIGUSR1)  # It need not sit out a minute of silence.

    assert follower.communicate(timeout=120)[1] == ""
    assert len(toy.folder.runs()) == 2
    toy.assert_as_uninterrupted(**LONG)
