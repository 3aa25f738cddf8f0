"""The `baofield` command. Each command imports what it needs, so that help is instant."""

import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from bao_kernels.errors import InputError
from bao_service import commands
from bao_service.commands.errors import fail, plain_errors

app = typer.Typer(
    help="Measure the BAO scale by field-level inference.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_INTERRUPTED = "Interrupted. Run the same command to resume."
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_duration(text: str) -> int:
    """Return the seconds in "90m", or in SLURM's "1-12:00:00". A bare number is ambiguous."""
    seconds = 0.0
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd])", text):
        seconds = float(match[1]) * _UNIT_SECONDS[match[2]]
    elif match := re.fullmatch(r"(?:(\d{1,9})-)?(\d{1,9}):(\d\d):(\d\d)", text):
        parts = zip(match.groups("0"), "dhms", strict=True)
        seconds = sum(int(count) * _UNIT_SECONDS[unit] for count, unit in parts)
    if not 1 <= seconds <= 365 * _UNIT_SECONDS["d"]:
        raise typer.BadParameter("give from 1s to 365d, as in 90m, 11.5h or 1-12:00:00")
    return round(seconds)


@app.command()
def run(
    job: Annotated[Path, typer.Argument(help="The job file, in TOML.")],
    out: Annotated[Path, typer.Option(help="The folder for the job's state and results.")],
    threads: Annotated[
        int | None,
        typer.Option(
            min=1,
            envvar="BAOFIELD_THREADS",
            help="Use at most this many cores; with --scheduler, this many for each chain.",
        ),
    ] = None,
    wall_time: Annotated[
        int | None,
        typer.Option(
            parser=parse_duration,
            metavar="DURATION",
            help="Checkpoint and exit after this long, as in 90m, 11.5h or 1-12:00:00.",
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run the chains on this Dask scheduler's workers."),
    ] = None,
    array: Annotated[
        bool,
        typer.Option("--array", help="Share the job with other such commands, one chain each."),
    ] = False,
) -> None:
    """Run a job. The same command resumes or extends it."""
    with plain_errors(), _stopping_on_signals(wall_time):
        if array and scheduler:
            raise InputError("Choose one of --array and --scheduler.")
        from bao_service.executors.limits import thread_variables
        from bao_service.executors.local import LocalExecutor

        executor = LocalExecutor(threads)
        os.environ.update(thread_variables(executor.cores))  # Read when NumPy and Numba load.

        from rich.console import Console

        from bao_service.jobs.array_task import run_array_task
        from bao_service.jobs.job import Runtime
        from bao_service.jobs.kinds import load_job
        from bao_service.jobs.lifecycle import run_job
        from bao_service.report.display import Display
        from bao_service.report.text import print_result

        spec, console = load_job(job), Console()
        with Display(console) as display, ExitStack() as stack:
            if scheduler:
                from bao_service.executors.dask import DaskExecutor

                executor = stack.enter_context(DaskExecutor(scheduler, threads))
            if array:
                result = run_array_task(spec, out, executor.cores, display)
            else:
                result = run_job(spec, out, Runtime(executor, display))
        print_result(result, console)


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="A job folder.")],
    true_field: Annotated[
        Path | None, typer.Option(help="A grid of the true linear field, for r(k).")
    ] = None,
) -> None:
    """Summarise a job and draw its figures, also while it runs."""
    with plain_errors():
        from rich.console import Console

        from bao_service.report.text import print_report
        from bao_service.store.folder import JobFolder

        print_report(JobFolder(folder), Console(), true_field)


commands.register(app)


def main() -> None:
    """Run the command line."""
    app()


class _Terminated(KeyboardInterrupt):
    """SIGTERM, or the alarm of the wall-time limit, which stop a job just as Ctrl-C does."""


@contextmanager
def _stopping_on_signals(wall_time: int | None) -> Iterator[None]:
    def terminate(number: int, _: object) -> NoReturn:
        signal.alarm(0)
        # Batch systems signal every process and its wrapper, which must not cut the wait short.
        signal.signal(signal.SIGTERM, lambda *_: None)
        raise _Terminated(number)

    def repeat_if_lost(lost: sys.UnraisableHookArgs) -> None:
        # Python drops an exception raised inside a C callback, and Numba compiles with those.
        if not isinstance(stop := lost.exc_value, _Terminated):
            return usual_hook(lost)
        signal.signal(signal.SIGALRM, lambda *_: terminate(stop.args[0], None))
        signal.alarm(1)
        return None

    usual_hook, sys.unraisablehook = sys.unraisablehook, repeat_if_lost
    handlers = {each: signal.signal(each, terminate) for each in (signal.SIGTERM, signal.SIGALRM)}
    signal.alarm(wall_time or 0)
    try:
        yield
    except _Terminated as stop:
        if stop.args[0] == signal.SIGALRM:
            fail("Reached the wall-time limit. Run the same command to resume.", 124)
        fail(_INTERRUPTED, 128 + signal.SIGTERM)
    except KeyboardInterrupt:
        fail(_INTERRUPTED, 128 + signal.SIGINT)
    finally:
        signal.alarm(0)
        sys.unraisablehook = usual_hook
        for number, handler in handlers.items():
            signal.signal(number, handler)
