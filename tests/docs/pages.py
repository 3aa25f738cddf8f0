"""The manual, taken apart."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.toml"))
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def blocks(language=None, pages=PAGES):
    """Return the fenced code, in the order of reading."""
    return [
        Block(page, match.string.count("\n", 0, match.start()) + 1, *match.groups())
        for page in pages
        for match in _FENCE.finditer(page.read_text(encoding="utf-8"))
        if language in (None, match[1])
    ]


def prose(page):
    return _FENCE.sub("", page.read_text(encoding="utf-8"))


def command_lines(code):
    """Return the arguments of each call of `baofield` in a shell script."""
    lines = re.findall(r"^(?:exec )?baofield (.*)", code.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]
