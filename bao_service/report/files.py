"""Write a job's figures and GetDist chains to its `report` folder, each with its provenance."""

import io
import json
import uuid
from importlib.metadata import version
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from bao_service.jobs.field_level.result import CONVENTIONS
from bao_service.readers import read_grid
from bao_service.report import hooks
from bao_service.report.chains import getdist_files
from bao_service.report.style import GREY
from bao_service.store.folder import JobFolder
from bao_service.store.formats import encode_json
from bao_service.store.provenance import checksum
from bao_service.store.publisher import read_posterior

_DOTS_PER_INCH = 130


def write_report(folder: JobFolder, true_field: Path | None = None) -> list[Path]:
    """Write all that can be drawn or exported so far, and return the files' paths.

    `true_field` is a grid of the linear field to compare with. The job's own files are only
    read, so this is safe while it runs.
    """
    matplotlib.use("agg")  # GetDist draws through pyplot, which would look for a display.
    record, truth = provenance(folder), None
    if true_field:
        truth = read_grid(true_field).delta
        record["inputs"]["true_field"] = checksum(true_field)
    one_line = json.dumps(record)
    files: dict[str, bytes] = {}
    for name, figure in hooks.figures(folder, truth).items():
        _stamp(figure, record)
        files[f"{name}.png"] = _render(figure, "png", {"Description": one_line})
        files[f"{name}.pdf"] = _render(figure, "pdf", {"Subject": one_line, "CreationDate": None})
    if draws := read_posterior(folder.zarr_path):
        files |= {f"getdist/{name}": text for name, text in getdist_files(draws, one_line).items()}
    if files:
        files["provenance.json"] = encode_json(record)
    paths = [_replace(folder.path / "report" / name, content) for name, content in files.items()]
    for inner in hooks.sub_jobs(folder):
        paths += write_report(inner, true_field)
    return paths


def provenance(folder: JobFolder) -> dict[str, Any]:
    """Return what a reader needs to trace an output back to its job."""
    identity, result = folder.identity(), folder.result()
    return {
        "report_version": version("baofield"),
        "finished": bool(result),
        "verdict": result.get("verdict"),
        "seed": identity["spec"]["seed"],
        "spec": result.get("provenance", identity)["spec"],
        "inputs": identity["inputs"],
        "runs": folder.runs(),
        "conventions": result.get("conventions", CONVENTIONS),
    }


def _stamp(figure: Figure, record: dict[str, Any]) -> None:
    """Write under a figure which job it shows, and whether it can be trusted yet."""
    spec = record["spec"]
    parts = [
        " ".join((spec["name"] or spec["kind"]).split())[:60],
        f"baofield {record['report_version']}",
        f"seed {record['seed']}",
        record["verdict"] if record["finished"] else "provisional: the job has not finished",
    ]
    text = " · ".join(filter(None, parts))
    figure.text(1, 0, text, ha="right", va="top", fontsize=7, color=GREY, parse_math=False)


def _render(figure: Figure, suffix: str, metadata: dict[str, Any]) -> bytes:
    content = io.BytesIO()
    figure.savefig(
        content, format=suffix, dpi=_DOTS_PER_INCH, metadata=metadata, bbox_inches="tight"
    )
    return content.getvalue()


def _replace(path: Path, content: bytes) -> Path:
    """Write in one step, without the job's fence: taking that would stop a running job."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}")
    try:
        partial.write_bytes(content)
        return partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
