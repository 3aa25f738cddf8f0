"""What the service keeps of one job, around the folder that `baofield run` would write."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bao_service.store.folder import JobFolder
from bao_service.store.formats import encode_json

SHA256 = "[0-9a-f]{64}"
REFERENCE = rf"sha256:({SHA256})(?:/([A-Za-z0-9_][A-Za-z0-9_.+-]{{0,99}}))?"


def parse_reference(reference: Path) -> tuple[str, str]:
    """Return the hash and the name in what a job wrote in place of a path."""
    if match := re.fullmatch(REFERENCE, reference.as_posix()):
        return match[1], match[2] or "upload"
    raise ValueError("a request cannot name a path; upload the file and give its 'sha256:HASH'")


@dataclass(frozen=True)
class JobFiles:
    """The service writes the ticket and the inputs, and the job's process writes the rest."""

    path: Path

    @property
    def ticket(self) -> Path:
        return self.path / "ticket.json"

    @property
    def inputs(self) -> Path:
        return self.path / "inputs"

    @property
    def output(self) -> JobFolder:
        return JobFolder(self.path / "output")

    @property
    def progress(self) -> Path:
        return self.path / "progress.json"

    @property
    def notes(self) -> Path:
        return self.path / "notes.jsonl"

    @property
    def log(self) -> Path:
        return self.path / "process.log"

    def outcome(self, action: str) -> Path:
        return self.path / f"{action}-outcome.json"

    def input_file(self, reference: Path) -> Path:
        """Return the link to an upload, which gives it the name that its owner knows."""
        return self.inputs.joinpath(*parse_reference(reference))

    def link_input(self, reference: Path) -> None:
        """Make that link. It is relative, so that the service's folder can be moved."""
        link = self.input_file(reference)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(f"../../../../uploads/{link.parent.name}")

    def add_note(self, text: str) -> None:
        """Append a note, unless the disk is full: the job's own writes will report that."""
        with suppress(OSError), self.notes.open("a") as file:
            file.write(json.dumps(self.without_paths(text)) + "\n")

    def read_notes(self) -> list[str]:
        """Return the notes, without any that a crash cut short."""
        notes = []
        for line in self.notes.read_bytes().splitlines() if self.notes.exists() else ():
            with suppress(ValueError):
                notes.append(json.loads(line))
        return notes

    def without_paths(self, text: str) -> str:
        """Name files in a message as clients know them."""
        text = re.sub(f"{re.escape(str(self.inputs))}/{SHA256}/", "", text)
        for folder in (self.output.path, self.path):
            text = text.replace(f"{folder}/", "")
        return text.replace(str(self.output.path), "this job's folder")


def replace_json(path: Path, content: Any) -> None:
    """Replace, in one step, a file whose loss costs nothing."""
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_bytes(encode_json(content))
    partial.replace(path)
