"""The command line, as real processes that are killed and interrupted."""

import io
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from rich.console import Console
from typer.testing import CliRunner

from bao_kernels.errors import NoiseCollapseError
from bao_service.cli import app
from bao_service.jobs.progress import Progress, Task
from bao_service.report.display import Display
from bao_service.store.chain import ChainFolder


@pytest.fixture
def start(toy):
    """Start `baofield run` on a slow toy job."""
    processes = []

    def start(**settings):
        job = toy.centre.with_name("job.toml")
        lines = [f"{key} = {value}" for key, value in settings.items()]
        job.write_text("\n".join(['kind = "toy"', 'centre = "centre.txt"', *lines]))
        process = subprocess.Popen(
            [sys.executable, toy.module.__file__, "run", job, "--out", toy.folder.path],
            env=os.environ | {"TOY_DELAY_0": "0.02", "TOY_DELAY_1": "0.02"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def report(toy):
    return CliRunner().invoke(app, ["report", str(toy.folder.path)])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_checkpoints_in_the_middle_of_a_round(toy, start, number):
    chain, process = ChainFolder(toy.folder, 0), start(round_draws=400)
    wait_until(lambda: chain.activity().get("iteration", 0) > toy.module.WARMUP)
    process.send_signal(number)

    assert process.communicate()[1] == "Interrupted. Run the same command to resume.\n"
    assert process.returncode == 128 + number
    assert toy.module.WARMUP < chain.committed() == chain.activity()["iteration"] < 400
    assert "It was interrupted" in report(toy).output
    toy.run(round_draws=400)
    toy.assert_as_uninterrupted(round_draws=400)


def test_killed_processes_lose_nothing(toy, start, rng):
    settings = {"chains": 3, "snapshot_every": 7, "target_ess": 150}
    chain, process = ChainFolder(toy.folder, 0), start(**settings)
    for _ in range(3):
        before = chain.committed()
        wait_until(lambda before=before: chain.committed() > before)
        time.sleep(0.2 * rng.random())
        psutil.Process(process.pid).children()[0].kill()
    wait_until(lambda: (toy.folder.zarr_path / "zarr.json").exists())
    assert "provisional" in report(toy).output
    orphans = psutil.Process(process.pid).children()
    process.kill()

    toy.run(**settings)
    toy.assert_as_uninterrupted(**settings)

    def has_exited(orphan):
        try:
            return orphan.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_exited, orphans)))


def test_a_second_run_takes_over_from_the_first(toy, start):
    first = start(target_ess=150)
    wait_until(ChainFolder(toy.folder, 0).committed)
    toy.run(target_ess=150)

    assert "Another process has taken over" in first.communicate()[1]
    assert toy.folder.status()["state"] == "finished"
    toy.assert_as_uninterrupted(target_ess=150)


def test_an_input_error_is_one_plain_line_and_leaves_no_folder(toy, start):
    toy.centre.unlink()
    process = start()

    message = f"Error: centre: cannot read {toy.centre}: No such file or directory.\n"
    assert process.communicate() == ("", message)
    assert process.returncode == 2
    assert not toy.folder.path.exists()


def test_the_report_of_a_collapsed_job_is_only_its_message(toy):
    with pytest.raises(NoiseCollapseError):
        toy.run(collapse_at=30)
    outcome = report(toy)
    assert (outcome.exit_code, outcome.output) == (1, "Error: The noise collapsed.\n")


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_uses_escape_codes_only_in_a_terminal(terminal):
    output = io.StringIO()
    console = Console(file=output, force_terminal=terminal, force_interactive=terminal, width=100)
    tasks = [Task("chain 0", "sampling", 30, 80, {"acceptance_rate": 0.8})]
    with Display(console) as display:
        display.progress(Progress(tasks, {"beta": {"ess": 12.0, "r_hat": None}}, 300))

    assert "30/80" in output.getvalue()
    assert "beta: ESS 12; about 5 min left" in output.getvalue()
    assert ("\x1b" in output.getvalue()) == terminal
