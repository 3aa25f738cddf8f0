"""What the one-loop validations share: running a job, and writing a table of results."""

import argparse
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from bao_service.executors.local import LocalExecutor
from bao_service.jobs.job import Runtime
from bao_service.jobs.kinds import parse_job
from bao_service.jobs.lifecycle import run_job
from bao_service.jobs.progress import Progress
from bao_service.store.folder import JobFolder

RESULTS = Path(__file__).parent / "results"
FIGURES = Path(__file__).parents[1] / "docs" / "figures"
SCAN = [round(0.1 + 0.025 * step, 3) for step in range(9)]
SHORT = {"chains": 4, "target_ess": 400}  # Gives a figure of bias to about ±0.05, or 4% if larger.


class Quiet:
    """An observer that shows nothing."""

    def note(self, text: str) -> None:
        pass

    def progress(self, progress: Progress) -> None:
        pass


def options(description: str | None, name: str) -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--work", type=Path, default=Path("runs") / name)
    parser.add_argument("--threads", type=int, help="use at most this many cores")
    parser.add_argument("--only", default="", help="run only the jobs whose names contain this")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    return arguments


def fit(name: str, settings: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    """Run or resume a job, and return its result with the `wall_seconds` of its last run."""
    folder, timing = JobFolder(arguments.work / name), arguments.work / f"{name}.seconds"
    if not timing.exists():
        if arguments.only not in name:
            return {}
        started = time.monotonic()
        print(f"Running {name}", flush=True)
        spec = parse_job(
            {"kind": "one_loop_fit", **settings}, lambda file: (arguments.work / file).absolute()
        )
        run_job(spec, folder.path, Runtime(LocalExecutor(arguments.threads), Quiet()))
        timing.write_text(f"{time.monotonic() - started:.1f}")
    return folder.result() | {"wall_seconds": float(timing.read_text())}


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def write_results(name: str, *paragraphs: str) -> None:
    """Print the results, and save them."""
    text = "\n\n".join(paragraphs) + "\n"
    (RESULTS / f"{name}.md").write_text(text)
    print(text)
