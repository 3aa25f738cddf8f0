"""What `baofield status` prints."""

from datetime import datetime

from bao_client import Status
from bao_client.display import printable, progress_bars
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_jobs(jobs: list[Status]) -> None:
    """Print one row for each job."""
    table = Table(box=None, pad_edge=False)
    for heading in ("id", "kind", "state", "submitted", "name"):
        table.add_column(heading, no_wrap=heading != "name", overflow="fold")
    for job in jobs:
        submitted = f"{datetime.fromisoformat(job.submitted).astimezone():%m-%d %H:%M}"
        table.add_row(job.id, job.kind, _state(job), submitted, Text(printable(job.name or "")))
    Console().print(table if jobs else "There are no jobs.")


def print_job(job: Status) -> None:
    """Print a job's state and progress."""
    console = Console()
    heading = f"Job {job.id} ({job.name or job.kind}): {job.state}."
    for line in filter(None, (heading, job.message, job.verdict and f"Verdict: {job.verdict}.")):
        console.print(Text(printable(line)), soft_wrap=True)
    if job.progress:
        console.print(progress_bars(job.progress))


def _state(job: Status) -> str:
    tasks = job.progress["tasks"] if job.progress and job.state == "running" else []
    if expected := sum(task["expected"] for task in tasks):
        return f"running {sum(task['done'] for task in tasks) / expected:.0%}"
    return job.verdict or job.state
