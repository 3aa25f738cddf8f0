"""Keep workers on a coverage job until every mock has its record."""

import time

from bao_service.jobs.coverage.plan import layout_of
from bao_service.jobs.coverage.records import MockFolder, Record, last_saved
from bao_service.jobs.coverage.worker import Assignment
from bao_service.jobs.job import Job
from bao_service.jobs.pool import Pool
from bao_service.jobs.progress import Progress, Task
from bao_service.jobs.throttle import Throttle
from bao_service.specs.coverage import CoverageSpec
from bao_service.store.fence import SupersededError
from bao_service.store.folder import read_optional_json
from bao_service.store.formats import DamagedError

_POLL_SECONDS = 0.25
_SHOWN_MOCKS = 8


def analyse_mocks(job: Job, spec: CoverageSpec) -> list[Record]:
    """Return the records of all mocks, making those that are missing or damaged."""
    folder, note = MockFolder(job.folder), job.runtime.observer.note
    intact = {record["index"] for record in folder.records()}
    for index in sorted(set(folder.finished()) - intact):
        note(f"{folder.record_file(index)} is damaged; analysing that mock again.")
        job.fence.discard(folder.record_file(index))
    if len(intact) < spec.mocks:
        if intact:
            note(f"{len(intact)} of the {spec.mocks} mocks are done already.")
        _run_workers(job, spec, done_before=len(intact))
    job.fence.discard(job.folder.chains_path)
    job.report_progress(Progress([Task("mocks", "finished", spec.mocks, spec.mocks, {})], {}, None))
    records = folder.records()
    if len(records) < spec.mocks:
        raise DamagedError(folder.path)
    return records


def _run_workers(job: Job, spec: CoverageSpec, done_before: int) -> None:
    folder, executor = MockFolder(job.folder), job.runtime.executor
    layout = layout_of(spec.mocks - done_before, job.prepared, executor)
    assignments = [
        Assignment(str(job.folder.path), str(job.fence.stage), worker, spec.mocks, layout.threads)
        for worker in range(layout.workers)
    ]
    started, reporting = time.monotonic(), Throttle(seconds=1, share=0.01)
    with Pool(executor, job.folder, assignments, last_saved) as pool:
        while (done := len(folder.finished())) < spec.mocks:
            if not job.fence.held:
                raise SupersededError(job.folder.path)
            for note in pool.keep_running():
                job.runtime.observer.note(note)
            if reporting.due:
                with reporting.doing():
                    pace = (time.monotonic() - started) / max(done - done_before, 1)
                    left = pace * (spec.mocks - done) if done > done_before else None
                    tasks = [Task("mocks", "running", done, spec.mocks, {})]
                    tasks += _in_hand(job, spec, min(layout.workers, _SHOWN_MOCKS))
                    job.report_progress(Progress(tasks, {}, left))
            time.sleep(_POLL_SECONDS)


def _in_hand(job: Job, spec: CoverageSpec, workers: int) -> list[Task]:
    """Return the iterations of the mocks in hand, out of the least that they can take."""
    folder = MockFolder(job.folder)
    least = int(job.prepared["warmup"] + spec.sampler.target_ess / spec.sampler.chains)
    activities = (read_optional_json(folder.activity_file(worker)) for worker in range(workers))
    return [
        Task(f"mock {at['mock']}", "iteration", at["iteration"], max(least, at["iteration"]), {})
        for at in activities
        if at and not folder.record_file(at["mock"]).exists()
    ]
