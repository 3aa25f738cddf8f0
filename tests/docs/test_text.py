"""What can be checked without running an example."""

import re
import runpy
import tomllib

import pytest
import typer

from bao_service.cli import app
from bao_service.jobs.kinds import KINDS, load_job
from tests.docs.pages import EXAMPLES, PAGES, ROOT, blocks, command_lines, prose

COMMANDS = typer.main.get_command(app).commands
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def options(*names):
    return {option for name in names for each in COMMANDS[name].params for option in each.opts}


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_job_files.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert written == script["render"](), "run python docs/make_job_files.py"


def test_every_kind_has_an_example():
    assert {load_job(example).kind for example in EXAMPLES} == KINDS.keys()


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in prose(PAGES[0])] == []


def test_the_changelog_has_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert f"## {version}" in prose(ROOT / "CHANGELOG.md")


@each_page
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@each_page
def test_named_scripts_exist_and_no_figure_is_left_blank(page):
    text = page.read_text(encoding="utf-8")
    paths = re.findall(
        r"(?:python|pytest) ((?:benchmarks|docs|examples|tests|validation)/[\w./]*\w)", text
    )
    assert [path for path in paths if not (ROOT / path).exists()] == []
    assert re.findall(r"@[A-Z_]+@", text) == []


@each_page
def test_command_lines_parse(page):
    for block in blocks("sh", [page]):
        for name, *arguments in command_lines(block.code):
            COMMANDS[name].make_context(name, arguments)


@each_page
def test_commands_and_options_in_prose_exist(page):
    for span in re.findall(r"`([^`]+)`", prose(page)):
        words = span.removeprefix("baofield ").split()
        named = set(re.findall(r"--[a-z][\w-]*", span)) - {"--help"}
        if span.startswith("baofield ") and words[0] != "--help":
            assert words[0] in COMMANDS, span
        if words and words[0] in COMMANDS:
            assert named <= options(words[0]), span
        elif span.startswith("--"):
            assert named <= options(*COMMANDS) | {"--lifetime"}, span  # The last is Dask's.
