import sys
from types import SimpleNamespace

from typer.testing import CliRunner

from bao_service.cli import app
from bao_service.jobs.estimates import Estimate
from bao_service.jobs.kinds import KINDS, Kind
from bao_service.jobs.lifecycle import run_job
from bao_service.specs.base import JobSpec


def test_a_kind_without_chains_can_run_another_in_a_sub_folder(toy, runtime, monkeypatch):
    def run(job):
        child = run_job(toy.spec(max_draws=10), job.folder.path / "child", job.runtime)
        return {"verdict": f"ran a {child['kind']}"}

    runner = SimpleNamespace(
        prepare=lambda *_: {}, estimate=lambda *_: Estimate(1, 0, 0, ""), run=run
    )
    monkeypatch.setitem(sys.modules, "parent_runner", runner)
    monkeypatch.setitem(KINDS, "parent", Kind(JobSpec, "parent_runner"))
    for _ in range(2):
        run_job(JobSpec(kind="parent"), toy.folder.path, runtime)

    assert "Verdict: ran a toy" in CliRunner().invoke(app, ["report", str(toy.folder.path)]).output
    assert "Chain 0 resumes at iteration 17." in runtime.observer
