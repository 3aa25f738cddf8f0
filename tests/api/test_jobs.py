import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import arviz_stats
import httpx
import numpy as np
import pytest
import xarray
from bao_client import (
    Client,
    ConflictError,
    InvalidInputError,
    JobCancelledError,
    JobFailedError,
    NotFoundError,
    WaitTimeoutError,
)
from typer.testing import CliRunner

from bao_service.cli import app
from bao_service.jobs.kinds import KINDS, Kind
from bao_service.specs.base import JobSpec


def open_chains(folder):
    return xarray.open_datatree(folder / "chains.zarr", engine="zarr")


def test_draws_agree_with_the_fetched_store(finished, tmp_path):
    tree = open_chains(finished.fetch(tmp_path))
    beta = tree["posterior/beta"].values
    assert beta.shape == (2, 40)
    assert arviz_stats.ess(tree)["beta"] == pytest.approx(
        finished.result()["parameters"]["beta"]["ess"]
    )
    assert finished.result() == json.loads((tmp_path / "result.json").read_text())

    np.testing.assert_array_equal(finished.draws()["beta"], beta)
    later = finished.draws(33, names="acceptance_rate")
    assert (later.since, later.next, later.parameters) == (33, 40, {})
    np.testing.assert_array_equal(
        later["acceptance_rate"], tree["sample_stats/acceptance_rate"][:, 33:]
    )
    everything = finished.draws(-1000)
    assert everything.since == -7
    np.testing.assert_array_equal(everything["beta"][:, :7], tree["warmup_posterior/beta"])
    assert finished.draws(40).parameters == {}


def test_draws_are_joined_over_pages(finished, monkeypatch):
    whole = finished.draws(-7)["beta"]
    monkeypatch.setattr("bao_client.job._DRAWS_PER_REQUEST", 9)
    np.testing.assert_array_equal(finished.draws(-7)["beta"], whole)


def test_autocorrelation_is_the_direct_sum(finished):
    deviations = finished.draws()["beta"] - finished.draws()["beta"].mean()
    sums = np.array([np.sum(deviations[:, lag:] * deviations[:, : 40 - lag]) for lag in range(6)])
    np.testing.assert_allclose(finished.autocorrelation(max_lag=5), sums / sums[0], atol=1e-12)
    with pytest.raises(InvalidInputError, match="did you mean 'beta'"):
        finished.autocorrelation("betta")


def test_a_damaged_store_is_not_served(service, finished, tmp_path):
    chunk = service.data / "jobs" / finished.id / "output/chains.zarr/posterior/beta/c/1/0"
    chunk.rename(tmp_path / "chunk")
    try:
        with pytest.raises(ConflictError, match="posterior/beta/c/1/0 is missing"):
            finished.fetch(tmp_path / "fetched")
    finally:
        (tmp_path / "chunk").rename(chunk)
    assert not (tmp_path / "fetched" / "chains.zarr").exists()


def test_fetching_replaces_only_the_jobs_own_files(finished, tmp_path):
    (tmp_path / "result.json").write_text("mine")
    with pytest.raises(InvalidInputError, match="is not from job"):
        finished.fetch(tmp_path)
    assert (tmp_path / "result.json").read_text() == "mine"
    finished.fetch(tmp_path, overwrite=True)
    assert open_chains(finished.fetch(tmp_path))["posterior/beta"].shape == (2, 40)


def test_a_live_job_can_be_followed_cancelled_and_deleted(service, tmp_path):
    job = service.client.submit(service.endless())
    service.await_draws(job, 30)
    with service.http.stream("GET", f"/v1/jobs/{job.id}/events") as response:
        events = (json.loads(line[5:]) for line in response.iter_lines() if line[:5] == "data:")
        progress = next(event for event in events if event["progress"]["parameters"])["progress"]
        assert progress["parameters"]["beta"].keys() == {"mean", "ess", "tau", "r_hat"}
        assert progress["seconds_left"] > 0
        for task in progress["tasks"]:
            assert task["phase"] == "sampling"
            assert 0 < task["figures"]["acceptance_rate"] < 1

        service.until(lambda: "chains.zarr" in [file.name for file in job.files()])
        live = open_chains(job.fetch(tmp_path, "chains.zarr"))["posterior/beta"].values
        np.testing.assert_array_equal(live, job.draws()["beta"][:, : live.shape[1]])
        with pytest.raises(WaitTimeoutError):
            job.wait(0.1, show=False)
        for premature in (job.result, job.delete):
            with pytest.raises(ConflictError):
                premature()

        processes = service.descendants()
        assert job.cancel().state == "cancelled"
        assert all(map(service.gone, processes))
        assert [event["state"] for event in events][-1] == "cancelled"
    with pytest.raises(JobCancelledError):
        job.wait(show=False)
    assert job.draws().next >= 30
    job.delete()
    assert not (service.data / "jobs" / job.id).exists()
    with pytest.raises(NotFoundError):
        job.status()


def test_sub_jobs_files_and_chains_can_be_fetched(service, tmp_path):
    (tmp_path / "far.txt").write_text("100")
    job = service.client.submit(
        {"kind": "family", "centres": [service.centre, tmp_path / "far.txt"]}, cores=1
    )
    assert job.wait(show=False).verdict == "done"
    assert job.parts() == ["0", "1"]
    with pytest.raises(InvalidInputError, match="choose from '0', '1'"):
        job.draws()
    assert job.draws(part="1")["beta"] - job.draws(part="0")["beta"] == pytest.approx(99)

    names = {file.name for file in job.files()}
    assert {"tables/a table.txt", "0/result.json", "1/chains.zarr"} < names
    assert not any("checkpoints" in name or "epochs" in name for name in names)
    folder = job.fetch(tmp_path / "fetched")
    assert (folder / "tables" / "a table.txt").read_text() == "1 2\n"
    np.testing.assert_array_equal(
        open_chains(folder / "1")["posterior/beta"], job.draws(part="1")["beta"]
    )
    with pytest.raises(ConflictError, match="uses this upload"):
        service.client.delete_upload(reference := service.client.upload(tmp_path / "far.txt"))
    job.delete()
    service.client.delete_upload(reference)
    assert reference.partition("/")[0] not in service.client.uploads()


def test_a_collapse_withdraws_the_draws(service):
    job = service.client.submit(service.toy(collapse_at=25), cores=1)
    with pytest.raises(JobFailedError, match="The noise collapsed"):
        job.wait(show=False)
    for read in (job.draws, job.autocorrelation, job.result):
        with pytest.raises(ConflictError, match="The noise collapsed"):
            read()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sed": 1}, "did you mean 'seed'"),
        ({"seed": -1}, "seed = -1"),
        ({"kind": "familly"}, "did you mean 'family'"),
        ({"centres": ["absent.txt"]}, "centres.0: cannot read absent.txt"),
        ({"memory_bytes": 3 * 10**9}, "needs at least 3.0 GB of memory, and 2.0 GB"),
        ({"act": "refuse", "centres": [np.eye(3)]}, r"^Cannot read array\.npy\.$"),
    ],
)
def test_an_invalid_job_is_refused_and_leaves_nothing(service, settings, message):
    before = set((service.data / "jobs").iterdir())
    with pytest.raises(InvalidInputError, match=message):
        service.client.submit({"kind": "family", **settings}, wait=120)
    assert set((service.data / "jobs").iterdir()) == before


class LosesAnswers(httpx.HTTPTransport):
    """Delivers every request, and loses the first answer to each."""

    def __init__(self):
        super().__init__()
        self.answered = set()

    def handle_request(self, request):
        response = super().handle_request(request)
        if request.url.path in self.answered:
            return response
        self.answered.add(request.url.path)
        response.close()
        raise httpx.ReadError("lost")


def test_retries_and_races_never_make_a_second_job(service):
    client = Client(service.url, service.token, transport=LosesAnswers())
    jobs = [client.submit({"kind": "family", "name": "retried"}, wait=0)]
    raced = {"kind": "family", "name": "raced"}
    with ThreadPoolExecutor(4) as pool:
        jobs += pool.map(lambda _: service.client.submit(raced, key="β", wait=0), range(4))
    for job in jobs:
        job.cancel()
    names = [status.name for status in service.client.jobs()]
    assert (names.count("retried"), names.count("raced")) == (1, 1)
    with pytest.raises(InvalidInputError, match="was used for another job"):
        service.client.submit(raced | {"seed": 1}, key="β")


def test_pages_list_each_job_once_while_jobs_come_and_go(service):
    def cancelled():
        job = service.client.submit(service.sleeper(), wait=0)
        job.cancel()
        return job

    jobs = [cancelled() for _ in range(5)]
    first = service.http.get("/v1/jobs?limit=2&state=cancelled").json()
    cancelled()
    jobs[3].delete()
    second = service.http.get(f"/v1/jobs?limit=3&state=cancelled&before={first['next']}").json()
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == [job.id for job in jobs[::-1]]


def test_the_commands_submit_extend_and_fetch_what_run_gives(service, tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "toy", Kind(JobSpec, "json"))  # A runner with nothing to report.

    def baofield(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), env=service.environment)
        assert result.exit_code == status, result.output
        return result.output

    (tmp_path / "centre.txt").write_text("2.5")
    toml = 'kind = "toy"\nname = "[red]\\u001b[2J"\ncentre = "centre.txt"\ntarget_ess = 1e6\n'
    (tmp_path / "job.toml").write_text(toml + "max_draws = 10")
    job_id = baofield("submit", tmp_path / "job.toml", "--cores", 1).strip()
    assert "beta" in baofield("watch", job_id)
    assert "[red] [2J" in baofield("status")
    assert "not lowered" in baofield("resume", job_id, "--extend", "max_draws=5", status=2)
    assert "did you mean" in baofield("resume", job_id, "--extend", "max_draw=50", status=2)
    baofield("resume", job_id, "--extend", "max_draws=30", "--watch")
    assert "chain 1" in baofield("status", job_id)
    assert json.loads(baofield("status", job_id, "--json"))["state"] == "finished"
    assert "finished" in baofield("cancel", job_id)
    assert "chains.zarr" in baofield("fetch", job_id, "--list")
    baofield("fetch", job_id, "--out", tmp_path / "fetched")
    baofield("delete", job_id)
    assert "There is no job" in baofield("status", job_id, status=1)

    (tmp_path / "job.toml").write_text(toml + "max_draws = 30")
    run = service.command("run", tmp_path / "job.toml", "--out", tmp_path / "run", "--threads", 1)
    subprocess.run(run, env=service.environment, check=True, capture_output=True)
    fetched, local = (open_chains(tmp_path / name)["posterior"] for name in ("fetched", "run"))
    xarray.testing.assert_identical(fetched.dataset, local.dataset)
