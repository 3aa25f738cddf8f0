"""Start, resume or extend a job of any kind in a folder."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from bao_kernels.errors import BaofieldError, InputError
from bao_service.executors.local import LocalExecutor
from bao_service.jobs.estimates import Estimate, require_disk, require_memory
from bao_service.jobs.job import Job, Runner, Runtime
from bao_service.jobs.kinds import parse_job, runner_of
from bao_service.specs.base import JobSpec
from bao_service.store.fence import Fence
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays, DamagedError, encode_arrays, encode_json, read_arrays
from bao_service.store.migrations import upgraded
from bao_service.store.provenance import environment, input_checksums

# Set aside so that a job that fills the disk can still record why it stopped.
_RESERVE_BYTES = 2**17


def run_job(spec: JobSpec, path: Path, runtime: Runtime) -> dict[str, Any]:
    """Run a job to its end and return its result. A runner may call this for a sub-folder."""
    job, _ = _open(spec, path, runtime)
    if spec.extendable() != _stopping(job.folder):
        job.fence.discard(job.folder.result_file)
    job.folder.add_run(job.fence, spec, runtime.executor.cores)
    _execute(runner_of(spec), job)
    return job.folder.result()


def prepare_job(spec: JobSpec, path: Path, runtime: Runtime) -> Estimate:
    """Check a job and set up its folder, for `run_job` to start from later."""
    return _open(spec, path, runtime)[1]


def require_same_job(folder: JobFolder, spec: JobSpec, checksums: dict[str, str]) -> None:
    """Refuse a job that is neither the folder's own nor an extension of it."""
    inputs = folder.identity()["inputs"]
    before, now = _original(folder).fixed() | inputs, _as_begun(folder, spec).fixed() | checksums
    for setting in before | now:
        if (was := before.get(setting)) == now.get(setting):
            continue
        if setting in checksums or setting in inputs:
            change = f"a different file as {setting}"
        else:
            change = f"{setting} = {json.dumps(was)}, not {json.dumps(now.get(setting))}"
        raise InputError(f"{folder.path} holds a job with {change}. Undo that or use a new folder.")

    stopping = _stopping(folder)
    for setting, value in spec.extendable().items():
        if value < stopping[setting]:
            raise InputError(
                f"{folder.path} holds a job with {setting} = {stopping[setting]:g}, "
                "which can be raised but not lowered."
            )


def _open(spec: JobSpec, path: Path, runtime: Runtime) -> tuple[Job, Estimate]:
    """Take over a job's folder. Nothing is written until the inputs have passed every check."""
    folder, runner, executor = JobFolder(path.absolute()), runner_of(spec), runtime.executor
    checksums = input_checksums(spec)
    cached = None
    if folder.holds_job():
        require_same_job(folder, spec, checksums)
        spec = _as_begun(folder, spec)
        _note_environment_changes(folder, runtime)
        cached = _cached_inputs(folder, runtime)
    prepared = runner.prepare(spec, runtime) if cached is None else cached

    estimate = runner.estimate(spec, prepared, executor)
    runtime.observer.note(str(estimate))
    # The memory of remote workers is unknown, but this machine must hold what it could run itself.
    here = LocalExecutor(executor.cores) if executor.remote_threads else executor
    require_memory(runner.estimate(spec, prepared, here).memory_bytes, here)
    require_disk(estimate.disk_bytes, folder.path)

    if folder.holds_job():  # Another job may have started here meanwhile: leave that one alone.
        require_same_job(folder, spec, checksums)
    fence = Fence(folder.path)
    if not folder.holds_job():
        folder.create(fence, spec, checksums)
    require_same_job(folder, spec, checksums)
    if cached is None:
        fence.write(folder.prepared_file, encode_arrays(prepared))
    return Job(spec, prepared, folder, fence, runtime), estimate


def _execute(runner: Runner, job: Job) -> None:
    # Checking a finished job again is no part of its cost.
    finished_in = job.folder.result().get("cost", {}).get("seconds")
    reserve = job.fence.stage / "reserve"
    try:
        job.fence.write(reserve, bytes(_RESERVE_BYTES), durable=False)
        job.report_state("running")
        result = {"kind": job.spec.kind, "name": job.spec.name, **runner.run(job)}
        result["cost"] = {**result.get("cost", {}), "seconds": finished_in or job.seconds}
        result["provenance"] = {
            "spec": job.spec.model_dump(mode="json"),
            "inputs": job.folder.identity()["inputs"],
            "runs": job.folder.runs(),
        }
        job.fence.write(job.folder.result_file, encode_json(result))
        job.report_state("finished")
    except BaseException as error:
        with suppress(OSError, BaofieldError):  # The first error is the one to report.
            reserve.unlink(missing_ok=True)
            if isinstance(error, KeyboardInterrupt):
                job.report_state("interrupted")
            else:
                job.report_state("failed", str(error) or type(error).__name__)
        raise
    reserve.unlink(missing_ok=True)


def _original(folder: JobFolder) -> JobSpec:
    return parse_job(folder.identity()["spec"], locate=lambda path: path)


def _as_begun(folder: JobFolder, spec: JobSpec) -> JobSpec:
    """Give a job the defaults that held when its folder was made."""
    return type(spec).model_validate(upgraded(spec.model_dump(), folder.identity()["format"]))


def _stopping(folder: JobFolder) -> dict[str, float]:
    runs = folder.runs()
    return runs[-1]["stopping"] if runs else _original(folder).extendable()


def _note_environment_changes(folder: JobFolder, runtime: Runtime) -> None:
    runs = folder.runs()
    for name, current in environment().items() if runs else ():
        if current != (was := runs[-1]["environment"].get(name)):
            runtime.observer.note(
                f"Warning: {name} was {was} and is now {current}, so further draws may differ "
                "from those of an uninterrupted run."
            )


def _cached_inputs(folder: JobFolder, runtime: Runtime) -> Arrays | None:
    try:
        return read_arrays(folder.prepared_file)
    except DamagedError:
        runtime.observer.note(f"{folder.prepared_file} is missing or damaged; making it again.")
        return None
