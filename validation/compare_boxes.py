"""Run `compare` with its defaults on two simulated catalogues, and tabulate the results.

    BAOFIELD_TEST_DATA=FOLDER python validation/compare_boxes.py [BOX ...] [--work runs/compare]

The same command resumes. The tables go to results/compare_boxes.md.
"""

import argparse
import os
from pathlib import Path

from rich.console import Console

from bao_service.executors.local import LocalExecutor
from bao_service.jobs.compare import summary
from bao_service.jobs.job import Runtime
from bao_service.jobs.kinds import parse_job
from bao_service.jobs.lifecycle import run_job
from bao_service.report.display import Display
from bao_service.store.folder import JobFolder

BOXES = {
    "beyond2pt": (
        "Beyond-2pt mock F (Beyond-2pt Collaboration 2024), whose cosmology is undisclosed",
        {"catalog": "catalogs/beyond2pt_L1100.h5", "box": 1100.0, "redshift": 1.0},
    ),
    "open": (
        "A particle-mesh box with β = 0.97, whose linear field alone gives 0.987 ± 0.009",
        {"catalog": "pm_boxes/open_positions.npy", "box": 1000.0, "redshift": 0.5},
    ),
}


def main(boxes: list[str], work: Path) -> None:
    data = Path(os.environ["BAOFIELD_TEST_DATA"])
    for box in boxes:
        settings = {
            "kind": "compare",
            "name": box,
            "data": BOXES[box][1],
            "cosmology": {"Omega_m": 0.3, "preset": "paper"},
            "model": {"cutoff": 0.15},
        }
        spec = parse_job(settings, lambda name: data / name)
        with Display(Console()) as display:
            run_job(spec, work / box, Runtime(LocalExecutor(), display))

    lines = []
    for box, (description, _) in BOXES.items():
        if result := JobFolder(work / box).result():
            notes = [f"Warning: {warning}" for warning in result["warnings"]]
            notes.append(f"Verdict: {result['verdict']}. {result['reason']}")
            lines += [f"## {box}", "", f"{description}.", "", "```", *summary(result), *notes]
            lines += ["```", ""]
    table = Path(__file__).parent / "results" / "compare_boxes.md"
    table.write_text("\n".join(lines))
    print(table.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("boxes", nargs="*", default=list(BOXES), help=" or ".join(BOXES))
    parser.add_argument("--work", type=Path, default=Path("runs/compare"))
    main(**vars(parser.parse_args()))
