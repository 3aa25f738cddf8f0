"""The command line, as real processes that are killed and interrupted."""

import ctypes
import io
import math
import mmap
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import typer
from rich.console import Console
from typer.testing import CliRunner

from bao_kernels.errors import NoiseCollapseError
from bao_service import cli
from bao_service.cli import app, parse_duration
from bao_service.jobs import lifecycle
from bao_service.jobs.progress import Progress, Task
from bao_service.report.display import Display


def report(toy):
    return CliRunner().invoke(app, ["report", str(toy.folder.path)])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_checkpoints_in_the_middle_of_a_round(toy, number):
    settings = {"round_draws": 5000, "max_draws": 5000}  # Minutes, at this pace.
    chain, process = toy.chain(0), toy.start(environment={"TOY_DELAY_0": "0.03"}, **settings)
    toy.wait_until(lambda: chain.activity().get("iteration", 0) > toy.module.WARMUP)
    process.send_signal(number)

    assert process.communicate()[1] == "Interrupted. Run the same command to resume.\n"
    assert process.returncode == 128 + number
    assert toy.module.WARMUP < chain.committed() == chain.activity()["iteration"] < 5000
    assert "It was interrupted" in report(toy).output
    toy.run(**settings)
    toy.assert_as_uninterrupted(**settings)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stop_abandons_a_slow_draw_and_keeps_the_one_before(toy, tmp_path, number):
    endless = tmp_path / "endless"
    environment = {"TOY_DELAY_0": "0.25", "TOY_ENDLESS_AT": "4", "TOY_ENDLESS_FILE": str(endless)}
    process = toy.start(environment=environment, chains=1)
    toy.wait_until(endless.exists)
    workers = process.children()
    assert toy.chain(0).committed() < 3
    process.send_signal(number)
    toy.wait_for_exit([process, *workers])

    assert toy.chain(0).committed() == 3
    toy.run(chains=1)
    toy.assert_as_uninterrupted(chains=1)


def test_an_orphan_that_is_stuck_in_one_call_ends_itself(toy, tmp_path):
    endless = tmp_path / "endless"
    environment = {"TOY_IN_ONE_CALL": "", "TOY_ENDLESS_AT": "2", "TOY_ENDLESS_FILE": str(endless)}
    process = toy.start(environment=environment, chains=1)
    toy.wait_until(endless.exists)
    (worker,) = process.children()
    process.kill()
    toy.wait_for_exit([worker])


def test_the_wall_time_limit_stops_a_job(toy):
    process = toy.start("--wall-time", "2s", round_draws=10**5, max_draws=10**5)

    assert "Reached the wall-time limit" in process.communicate()[1]
    assert process.returncode == 124


def test_durations():
    texts = ["45s", "90m", "1.5h", "2d", "36:00:05", "1-12:00:00"]
    assert list(map(parse_duration, texts)) == [45, 5400, 5400, 172800, 129605, 129600]
    for text in "90", "12:00", "0s", "-1h", "999d":
        with pytest.raises(typer.BadParameter):
            parse_duration(text)


def test_frozen_processes_that_wake_after_a_takeover_change_nothing(toy):
    toy.hold(0)
    first = toy.start(target_ess=150)
    toy.advance(4)
    frozen = [first, *first.children()]
    for process in frozen:
        process.suspend()
    try:
        toy.release()
        toy.run(target_ess=150)
        files = [path for path in toy.folder.path.rglob("*") if path.suffix in (".npz", ".json")]
        before = [file.read_bytes() for file in files]
    finally:
        for process in frozen:
            process.resume()

    assert "Another process has taken over" in first.communicate()[1]
    toy.wait_for_exit(frozen)
    assert [file.read_bytes() for file in files] == before
    toy.assert_as_uninterrupted(target_ess=150)


def test_a_real_full_disk_stops_the_job_and_loses_nothing(toy, tmp_path):
    disk, job, folder = tmp_path / "disk", tmp_path / "job.toml", toy.folder.path
    disk.mkdir()
    isolated = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs tmpfs {disk}"
    if not shutil.which("unshare") or subprocess.run([*isolated, mount]).returncode:
        pytest.skip("A small filesystem cannot be mounted here")
    # One chain can fill the disk before the other starts, so both get something to lose first.
    settings = {"snapshot_every": 1, "target_ess": 150}
    toy.run(max_draws=10, **settings)
    files = filter(Path.is_file, folder.rglob("*"))
    pages = sum(math.ceil(file.stat().st_size / mmap.PAGESIZE) for file in files)
    # Each draw takes a page for its snapshot, and the job needs at least 150.
    size = (pages + 50) * mmap.PAGESIZE + lifecycle._RESERVE_BYTES
    job.write_text('kind = "toy"\ncentre = "centre.txt"\nsnapshot_every = 1\ntarget_ess = 150')
    run = f"{sys.executable} {toy.module.__file__} run {job} --out {disk}/job"
    script = f"{mount} -o size={size}; mv {folder} {disk}; {run}; echo $?; mv {disk}/job {folder}"
    outcome = subprocess.run([*isolated, script], capture_output=True, text=True)

    assert outcome.stdout.endswith("\n1\n")
    assert outcome.stderr.startswith("Error: The disk or the quota")
    assert "is full" in toy.folder.status()["message"]
    committed = [toy.chain(index).committed() for index in range(2)]
    assert min(committed) >= toy.module.WARMUP + 10
    assert max(committed) >= toy.module.WARMUP + 20
    toy.run(**settings)
    toy.assert_as_uninterrupted(**settings)
    for index, iteration in enumerate(committed):
        assert f"Chain {index} resumes at iteration {iteration}." in toy.notes


def test_killed_processes_lose_nothing(toy, rng):
    settings = {"chains": 3, "snapshot_every": 7, "target_ess": 150}
    toy.hold(0)
    process = toy.start(**settings)

    def kill_a_worker():
        with suppress(IndexError, psutil.NoSuchProcess):  # The last one is being replaced.
            process.children()[0].kill()
            return True

    for rounds in 2, 5, 8:
        toy.advance(rounds, chains=3)
        time.sleep(0.1 * rng.random())
        toy.wait_until(kill_a_worker)
    toy.wait_until(lambda: (toy.folder.zarr_path / "zarr.json").exists())
    assert "provisional" in report(toy).output
    orphans = process.children()
    process.kill()

    toy.run(**settings)
    toy.assert_as_uninterrupted(**settings)

    toy.wait_for_exit(orphans)


def test_an_input_error_is_one_plain_line_and_leaves_no_folder(toy):
    toy.centre.unlink()
    process = toy.start()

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


def test_a_sigterm_inside_a_c_callback_still_stops_the_job():
    callback = ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(typer.Exit) as stopped, cli._stopping_on_signals(None):
        callback()
        time.sleep(30)
    assert stopped.value.exit_code == 128 + signal.SIGTERM
