"""The commands that talk to the service at BAOFIELD_URL, with the token BAOFIELD_TOKEN."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from bao_kernels.errors import InputError
from bao_service.commands.errors import fail, plain_errors

if TYPE_CHECKING:
    from bao_client import Client, Job

JobId = Annotated[str, Argument(metavar="ID", help="The job's id, which `submit` printed.")]
Watch = Annotated[bool, Option("--watch", help="Follow the job to its end.")]
# A command that finds no service should say so at once. `watch` waits far longer.
_PATIENCE_SECONDS = 4.0


def submit(
    job: Annotated[Path, Argument(help="The job file, in TOML.")],
    cores: Annotated[int | None, Option(min=1, help="The job's share of the cores.")] = None,
    key: Annotated[str | None, Option(help="The same key never makes a second job.")] = None,
    watch: Watch = False,
) -> None:
    """Send a job and its data to the service, and print its id."""
    with _client() as client:
        submitted = client.submit(job, key=key, cores=cores)
        print(submitted.id, flush=True)
        if watch:
            _watch(submitted)


def status(
    job_id: Annotated[str | None, Argument(metavar="[ID]", help="A job. Default: all.")] = None,
    limit: Annotated[int, Option(min=1, help="List at most this many, the newest first.")] = 50,
    as_json: Annotated[bool, Option("--json", help="Print JSON, for scripts.")] = False,
) -> None:
    """Show one job of the service, or list them."""
    with _client() as client:
        from bao_service.commands.show import print_job, print_jobs

        if job_id is None:
            jobs = list(islice(client.jobs(), limit))
            print(json.dumps([*map(asdict, jobs)], indent=2)) if as_json else print_jobs(jobs)
        else:
            job = client.job(job_id).status()
            print(json.dumps(asdict(job), indent=2)) if as_json else print_job(job)


def watch(job_id: JobId) -> None:
    """Follow a job of the service, and print its result."""
    with _client() as client:
        _watch(client.job(job_id))


def cancel(job_id: JobId) -> None:
    """Stop a job of the service. It keeps its draws."""
    with _client() as client:
        print(f"Job {job_id}: {client.job(job_id).cancel().state}.")


def resume(
    job_id: JobId,
    extend: Annotated[
        list[str] | None,
        Option(metavar="SETTING=VALUE", help="Raise a setting, as in sampler.max_draws=4000."),
    ] = None,
    watch: Watch = False,
) -> None:
    """Continue or extend a job of the service."""
    with _client() as client:
        job = client.job(job_id)
        print(f"Job {job_id}: {job.resume(dict(map(_parse_setting, extend or ()))).state}.")
        if watch:
            _watch(job)


def fetch(
    job_id: JobId,
    names: Annotated[list[str] | None, Argument(help="Only these files. Default: all.")] = None,
    out: Annotated[Path | None, Option(help="The folder to fill. Default: the job's id.")] = None,
    report: Annotated[bool, Option("--report", help="Have its figures drawn first.")] = False,
    only_list: Annotated[bool, Option("--list", help="List the files instead.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace other jobs' files.")] = False,
) -> None:
    """Download a job's results, chains and figures."""
    with _client() as client:
        job = client.job(job_id)
        if report:
            job.report()
        if only_list:
            for file in job.files():
                print(f"{file.bytes:>15,}  {file.name}")
        else:
            print(job.fetch(out or job_id, names or None, overwrite=overwrite))


def delete(job_id: JobId) -> None:
    """Delete a job of the service that has ended, with its files."""
    with _client() as client:
        client.job(job_id).delete()
        print(f"Job {job_id}: deleted.")


@contextmanager
def _client() -> Iterator[Client]:
    from bao_client import Client, ClientError, InvalidInputError
    from bao_client.display import printable

    try:
        with plain_errors(), Client(patience=_PATIENCE_SECONDS) as client:
            yield client
    except ClientError as error:
        fail(f"Error: {printable(str(error))}", 2 if isinstance(error, InvalidInputError) else 1)


def _watch(job: Job) -> None:
    try:
        job.wait()
    except KeyboardInterrupt:
        fail(f"The job carries on. To stop it: baofield cancel {job.id}", 130)
    from rich.console import Console

    from bao_service.report.text import print_result

    print_result(job.result(), Console())


def _parse_setting(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        number = float(value)
    except ValueError:
        raise InputError(f"--extend {text}: write it as sampler.max_draws=4000.") from None
    return name.strip(), int(number) if number.is_integer() else number
