"""Turn a job file or a dictionary into a spec, with errors that name the setting."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from bao_kernels.errors import InputError
from bao_service.specs.base import JobSpec

Locate = Callable[[Path], Path]

# Pydantic's labels for the two forms of a setting that takes a number or a list.
_FORM = re.compile(r"(constrained-)?float|list\[.*")


def read_toml(path: Path) -> dict[str, Any]:
    """Return the tables of a job file."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def validate[Spec: JobSpec](schema: type[Spec], settings: dict[str, Any], locate: Locate) -> Spec:
    """Check settings against a schema; `locate` turns each file's name into its path."""
    try:
        return schema.model_validate(settings, context={"locate": locate})
    except ValidationError as error:
        problems = [_describe(each) for each in error.errors() if not _of_the_other_form(each)]
        more = f" (and {len(problems) - 2} more)" if len(problems) > 2 else ""
        raise InputError("\n".join(problems[:2]) + more) from None


def _of_the_other_form(problem: ErrorDetails) -> bool:
    """Whether it only says that a list is no number, or the reverse, where either may be given."""
    last = str(problem["loc"][-1]) if problem["loc"] else ""
    given_list = isinstance(problem["input"], list)
    return bool(_FORM.fullmatch(last)) and given_list != last.startswith("list")


def _describe(problem: ErrorDetails) -> str:
    keys = (key for key in map(str, problem["loc"]) if not _FORM.fullmatch(key))
    setting = ".".join(keys) or "job"
    match problem["type"]:
        case "missing":
            return f"{setting} is required"
        case "model_type":
            return f"{setting} must be a table, as in [{setting}]"
        case "unknown_key" | "value_error":
            return f"{setting}: {problem['msg'].removeprefix('Value error, ')}"
    return f"{setting} = {problem['input']!r:.60}: {problem['msg'].removeprefix('Input ')}"
