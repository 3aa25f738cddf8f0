"""The `baofield` command. Each command imports what it needs, so that help is instant."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from bao_kernels.errors import BaofieldError, InputError

app = typer.Typer(
    help="Measure the BAO scale by field-level inference.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def run(
    job: Annotated[Path, typer.Argument(help="The job file, in TOML.")],
    out: Annotated[Path, typer.Option(help="The folder for the job's state and results.")],
    threads: Annotated[
        int | None,
        typer.Option(min=1, envvar="BAOFIELD_THREADS", help="Use at most this many cores."),
    ] = None,
) -> None:
    """Run a job. The same command resumes or extends it."""
    signal.signal(signal.SIGTERM, _terminate)
    with _plain_errors():
        from bao_service.executors.limits import thread_variables
        from bao_service.executors.local import LocalExecutor

        executor = LocalExecutor(threads)
        os.environ.update(thread_variables(executor.cores))  # Read when NumPy and Numba load.

        from rich.console import Console

        from bao_service.jobs.job import Runtime
        from bao_service.jobs.kinds import load_job
        from bao_service.jobs.lifecycle import run_job
        from bao_service.report.display import Display
        from bao_service.report.text import print_result

        console = Console()
        with Display(console) as display:
            result = run_job(load_job(job), out, Runtime(executor, display))
        print_result(result, console)


@app.command()
def report(folder: Annotated[Path, typer.Argument(help="A job folder.")]) -> None:
    """Summarise a job, also while it runs."""
    with _plain_errors():
        from rich.console import Console

        from bao_service.report.text import print_report
        from bao_service.store.folder import JobFolder

        print_report(JobFolder(folder), Console())


def main() -> None:
    """Run the command line."""
    app()


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which stops a job just as Ctrl-C does."""


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Turn the failures that are not bugs into a plain message and an exit status."""
    try:
        yield
    except (BaofieldError, OSError) as error:
        _exit(f"Error: {error}", 2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt as interruption:
        cause = signal.SIGTERM if isinstance(interruption, _Terminated) else signal.SIGINT
        _exit("Interrupted. Run the same command to resume.", 128 + cause)


def _exit(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(status)
