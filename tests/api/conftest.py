import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
from bao_client import Client

HERE = Path(__file__).parent
TOKEN = "a-token-for-tests"


class Service:
    """A real `baofield serve` on a free port of the loopback, which also takes toy jobs."""

    def __init__(self, folder, *options, **variables):
        self.data, self.log, self.options = folder / "data", folder / "server.log", options
        self.port, self.token = 0, TOKEN
        self.centre = folder / "centre.txt"
        self.centre.write_text("1.0")
        paths = [HERE / "site", HERE.parent / "service"]
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "BAOFIELD_TOKEN": TOKEN,
            "TOY_DELAY_0": "0.01",
            "TOY_DELAY_1": "0.002",
            **variables,
        }
        self.start()
        self.environment["BAOFIELD_URL"] = self.url
        self.client = Client(self.url, self.token)
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)

    def command(self, *arguments):
        return [str(Path(sys.executable).with_name("baofield")), *map(str, arguments)]

    def start(self):
        command = self.command("serve", "--data", self.data, "--port", self.port, *self.options)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        self.until(
            lambda: (
                re.search("Clients:.*\n", self.log.read_text()) or self.process.poll() is not None
            )
        )
        shown = re.search(r"URL=(\S+:(\d+))(?: BAOFIELD_TOKEN=(\S+))?", self.log.read_text())
        assert shown, self.log.read_text()
        self.url, self.port, self.token = shown[1], shown[2], shown[3] or TOKEN

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        descendants = self.descendants() if self.process.poll() is None else []
        self.kill()
        for process in descendants:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.client.close()
        self.http.close()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def toy(self, **settings):
        return {"kind": "toy", "centre": self.centre, **settings}

    def endless(self, **settings):
        return self.toy(target_ess=1e9, max_draws=10**6, **settings)

    def sleeper(self, **settings):
        """A job that cannot end before it is cancelled."""
        return {"kind": "family", "act": "sleep", **settings}

    @staticmethod
    def until(condition):
        deadline = time.monotonic() + 120
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.05)
        return value

    def await_draws(self, job, draws):
        """Wait until some draws after warm-up are served, and the progress shows them."""

        def reached():
            status = job.status()
            assert not status.ended, status
            tasks = status.progress["tasks"] if status.progress else []
            shown = tasks and all(task["draws"] >= draws for task in tasks)
            return shown and job.draws(names="beta").next >= draws

        self.until(reached)

    @staticmethod
    def gone(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    def await_gone(self, processes):
        self.until(lambda: all(map(self.gone, processes)))


@pytest.fixture
def start_service(tmp_path):
    """Starts a service of the test's own, with options and environment variables."""
    services = []

    def start(*options, **variables):
        services.append(Service(tmp_path, *options, **variables))
        return services[-1]

    yield start
    for service in services:
        service.close()


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """A service that tests share. They leave no job running on it."""
    service = Service(tmp_path_factory.mktemp("service"), "--max-upload", "0.001", "--memory", "2")
    yield service
    service.close()
    assert "Traceback" not in service.log.read_text()


@pytest.fixture(scope="session")
def finished(service):
    """A toy job of 40 draws, which tests only read."""
    name = "<img src=x onerror='document.title=1'><b>box</b>"
    job = service.client.submit(service.toy(name=name, target_ess=1e6, max_draws=40))
    job.wait(show=False)
    return job
