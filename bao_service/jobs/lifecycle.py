"""Start, resume or extend a job of any kind in a folder."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from bao_kernels.errors import BaofieldError, InputError
from bao_service.jobs.estimates import require_disk, require_memory
from bao_service.jobs.job import Job, Runner, Runtime
from bao_service.jobs.kinds import parse_job, runner_of
from bao_service.specs.base import JobSpec
from bao_service.store.fence import Fence
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays, DamagedError, encode_arrays, encode_json, read_arrays
from bao_service.store.provenance import environment, input_checksums


def run_job(spec: JobSpec, path: Path, runtime: Runtime) -> dict[str, Any]:
    """Run a job to its end and return its result. A runner may call this for a sub-folder.

    Nothing is written until the inputs have passed every check.
    """
    folder, runner = JobFolder(path.absolute()), runner_of(spec)
    checksums = input_checksums(spec)
    resuming = folder.holds_job()
    extending = resuming and _check_continuation(folder, spec, checksums, runtime)
    cached = _cached_inputs(folder, runtime) if resuming else None
    prepared = runner.prepare(spec, runtime) if cached is None else cached

    estimate = runner.estimate(spec, prepared, runtime.executor)
    runtime.observer.note(str(estimate))
    require_memory(estimate.memory_bytes, runtime.executor)
    require_disk(estimate.disk_bytes, folder.path)

    fence = Fence(folder.path)
    if not folder.holds_job():
        folder.create(fence, spec, checksums)
    elif not resuming:
        raise InputError(f"Another job has just started in {folder.path}.")
    if extending:
        fence.discard(folder.result_file)
    folder.add_run(fence, spec, runtime.executor.cores)
    if cached is None:
        fence.write(folder.prepared_file, encode_arrays(prepared))
    _execute(runner, Job(spec, prepared, folder, fence, runtime), checksums)
    return folder.result()


def _execute(runner: Runner, job: Job, checksums: dict[str, str]) -> None:
    # Checking a finished job again is no part of its cost.
    finished_in = job.folder.result().get("cost", {}).get("seconds")
    try:
        job.report_state("running")
        result = {"kind": job.spec.kind, "name": job.spec.name, **runner.run(job)}
        result["cost"] = {**result.get("cost", {}), "seconds": finished_in or job.seconds}
        result["provenance"] = {
            "spec": job.spec.model_dump(mode="json"),
            "inputs": checksums,
            "runs": job.folder.runs(),
        }
        job.fence.write(job.folder.result_file, encode_json(result))
        job.report_state("finished")
    except BaseException as error:
        with suppress(OSError, BaofieldError):  # The first error is the one to report.
            if isinstance(error, KeyboardInterrupt):
                job.report_state("interrupted")
            else:
                job.report_state("failed", str(error))
        raise


def _check_continuation(
    folder: JobFolder, spec: JobSpec, checksums: dict[str, str], runtime: Runtime
) -> bool:
    """Refuse a job other than the folder's own, and return whether it is being extended."""
    identity = folder.identity()
    original = parse_job(identity["spec"], locate=lambda path: path)
    before, now = original.fixed() | identity["inputs"], spec.fixed() | checksums
    for setting in before | now:
        if (was := before.get(setting)) == now.get(setting):
            continue
        if setting in checksums or setting in identity["inputs"]:
            change = f"a different file as {setting}"
        else:
            change = f"{setting} = {json.dumps(was)}, not {json.dumps(now.get(setting))}"
        raise InputError(f"{folder.path} holds a job with {change}. Undo that or use a new folder.")

    runs = folder.runs()
    stopping = runs[-1]["stopping"] if runs else original.extendable()
    for setting, value in spec.extendable().items():
        if value < stopping[setting]:
            raise InputError(
                f"{folder.path} holds a job with {setting} = {stopping[setting]:g}, "
                "which can be raised but not lowered."
            )
    for name, current in environment().items() if runs else ():
        if current != (was := runs[-1]["environment"].get(name)):
            runtime.observer.note(
                f"Warning: {name} was {was} and is now {current}, so further draws may differ "
                "from those of an uninterrupted run."
            )
    return spec.extendable() != stopping


def _cached_inputs(folder: JobFolder, runtime: Runtime) -> Arrays | None:
    try:
        return read_arrays(folder.prepared_file)
    except DamagedError:
        runtime.observer.note(f"{folder.prepared_file} is missing or damaged; making it again.")
        return None
