"""Write job-files.md from the schema of every kind of job: `python docs/make_job_files.py`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bao_service.jobs.kinds import KINDS
from bao_service.specs.base import JobSpec

Schema = dict[str, Any]

PAGE = Path(__file__).with_name("job-files.md")
INTRODUCTION = """\
# Job files

<!-- Written by `python docs/make_job_files.py`. Edit the docstrings in bao_service/specs. -->

A job is a TOML file, or the same tables as JSON or a dictionary. [examples/](../examples) has one
of each kind. Lengths are in Mpc/h, wavenumbers in h/Mpc and power in (Mpc/h)³, and paths are
relative to the job file. An unknown key is an error, and so is a key that would have no effect. A
key marked *extendable* can be raised to [continue a job](running.md#resuming-and-extending).
"""
TYPE_NAMES = {"boolean": "`true` or `false`", "string": "text"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def literal(value: Any) -> str:
    """Return a value as TOML spells it."""
    return f"`{json.dumps(value, ensure_ascii=False)}`"


def values(schema: Schema) -> str:
    """Say in words what a setting accepts."""
    if options := schema.get("anyOf"):
        return " or ".join(values(option) for option in options if option.get("type") != "null")
    if "const" in schema or "enum" in schema:
        return ", ".join(map(literal, schema.get("enum") or [schema["const"]]))
    if schema.get("format") == "input-file":
        return "file"
    if schema["type"] == "object":
        return f"`{{name = {values(schema['additionalProperties'])}}}`"
    if schema["type"] == "array":
        low, high = schema.get("minItems", 0), schema.get("maxItems")
        count = low if low == high else f"{low} to {high}" if high else f"{low} or more"
        return f"list of {count} ({values(schema['items'])})"
    bounds = [f"{sign} {_number(schema[key])}" for key, sign in BOUNDS.items() if key in schema]
    return f"{TYPE_NAMES.get(schema['type'], schema['type'])} {', '.join(bounds)}".strip()


def _number(value: float) -> str:
    return "2⁶³" if value == 2**63 else re.sub(r"e\+?(-?)0*", r"e\1", f"{value:g}")


def _text(description: str) -> str:
    return " ".join(description.split()).replace("|", r"\|")


def _table_of(setting: Schema) -> str | None:
    """Return the name of the definition that a setting refers to, if it is a table."""
    references = (option.get("$ref") for option in setting.get("anyOf", [setting]))
    return next((reference.split("/")[-1] for reference in references if reference), None)


def _link(heading: str, text: str) -> str:
    return f"[{text}](#{re.sub(r'[^a-z0-9_ ]', '', heading.lower()).replace(' ', '-')})"


def _table(rows: list[str]) -> str:
    return "\n".join(["| Key | Values | Default | Meaning |", "|---|---|---|---|", *rows])


class Reference:
    """Describes kinds in turn. A table that an earlier one has is linked, not repeated."""

    def __init__(self) -> None:
        self._headings: dict[str, str] = {}  # By the table's schema.
        self._rows: dict[str, dict[str, str]] = {}  # By heading, then by key.

    def describe(self, kind: str, spec: type[JobSpec]) -> Iterator[str]:
        """Yield the paragraphs about one kind."""
        schema = spec.model_json_schema()
        schema["required"] = ["kind", *schema.get("required", ())]
        yield from self._section(f"## {kind}", schema, kind, "", schema.get("$defs", {}))

    def _section(
        self, heading: str, schema: Schema, kind: str, prefix: str, definitions: Schema
    ) -> Iterator[str]:
        rows, new_tables = {}, []
        for key, setting in schema["properties"].items():
            if name := _table_of(setting):
                identity = json.dumps(definitions[name])
                if identity not in self._headings:
                    self._headings[identity] = f"`[{prefix}{key}]` of {kind}"
                    new_tables.append((self._headings[identity], definitions[name], key))
                accepted, default = _link(self._headings[identity], "table"), ""
            else:
                accepted, default = values(setting), setting.get("default")
                default = "" if default is None else literal(default)
            default = "required" if key in schema.get("required", ()) else default
            # Pydantic drops a table's description where it repeats that of its class.
            description = setting.get("description") or definitions[name]["description"]
            meaning = _text(description) + " *Extendable.*" * ("extendable" in setting)
            rows[key] = f"| `{key}` | {accepted} | {default} | {meaning} |"
        yield heading
        yield _text(schema["description"])
        yield from self._abridged(rows) if prefix else [_table([*rows.values()])]
        if prefix:
            self._rows[heading.lstrip("# ")] = rows
        for title, table, key in new_tables:
            yield from self._section(f"### {title}", table, kind, f"{prefix}{key}.", definitions)

    def _abridged(self, rows: dict[str, str]) -> list[str]:
        """Show only the differences from an earlier table, if this one extends it."""
        for heading, earlier in self._rows.items():
            differing = [row for key, row in rows.items() if row != earlier.get(key)]
            if earlier.keys() <= rows.keys() and len(differing) < len(rows) / 4:
                same = f"It has the keys of {_link(heading, heading)}"
                if not differing:
                    return [f"{same}."]
                return [f"{same}, with these added or changed:", _table(differing)]
        return [_table([*rows.values()])]


def render() -> str:
    """Return the page."""
    specs = {name: kind.spec for name, kind in KINDS.items()}
    contents = ["| Kind | What it does |", "|---|---|"]
    contents += [f"| {_link(k, f'`{k}`')} | {_text(s.__doc__ or '')} |" for k, s in specs.items()]
    reference = Reference()
    sections = [text for kind, spec in specs.items() for text in reference.describe(kind, spec)]
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(contents), *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
