"""What all job specs share: strict sections, input files and settings that may be raised."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic.config import JsonDict
from pydantic.fields import FieldInfo
from pydantic_core import PydanticCustomError


def _locate(name: Path, info: ValidationInfo) -> Path:
    """Let whoever parses the job decide what a name refers to: a path, or an upload."""
    return info.context["locate"](name) if info.context else name


InputFile = Annotated[
    Path,
    Field(strict=False),
    AfterValidator(_locate),
    WithJsonSchema({"type": "string", "format": "input-file"}),
]

Keys = tuple[str | int, ...]

# Marks a setting that only decides when to stop, so raising it extends a job.
EXTENDABLE: JsonDict = {"extendable": True}


def nearest(word: str, choices: list[str]) -> str:
    """Return a hint that names the choice closest to a misspelt word, or else all of them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"did you mean '{by_lower_case[close[0]]}'?"
    return f"choose from {', '.join(choices)}"


class Section(BaseModel):
    """A table in a job file. The docstring under each field is its description."""

    model_config = ConfigDict(
        frozen=True, strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise PydanticCustomError(
                    "unknown_key",
                    "unknown key {key}; {hint}",
                    {"key": repr(key), "hint": cls._hint(str(key))},
                )
        return given

    @classmethod
    def _hint(cls, key: str) -> str:
        for name, field in cls.model_fields.items():
            if key in getattr(field.annotation, "model_fields", ()):
                return f"it belongs under [{name}]"
        return nearest(key, list(cls.model_fields))

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, Any, FieldInfo]]:
        """Yield the dotted name, value and declaration of every setting, however deep."""
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if isinstance(value, Section):
                yield from value.leaves(f"{prefix}{name}.")
            else:
                yield prefix + name, value, field

    def refuse_unused(self, names: tuple[str, ...], reason: str) -> None:
        """Refuse settings that would be ignored, since their author expects an effect."""
        for name in names:
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"'{name}' {reason}")


class JobSpec(Section):
    """The top level of a job file."""

    kind: str
    """What the job computes."""
    name: str | None = Field(default=None, max_length=200)
    """A label for reports."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Fixes every random number of the job."""

    def input_files(self) -> dict[str, Path]:
        """Return the files that the job names, by the dotted name of their setting."""
        return {".".join(map(str, keys)): path for keys, path in self.input_locations().items()}

    def input_locations(self) -> dict[Keys, Path]:
        """Return the same by the keys and list positions that lead to each."""
        return dict(_paths_in(self.model_dump(), ()))

    def extendable(self) -> dict[str, float]:
        """Return the settings that may be raised in an existing job folder."""
        return {
            name: value
            for name, value, field in self.leaves()
            if field.json_schema_extra == EXTENDABLE
        }

    def fixed(self) -> dict[str, Any]:
        """Return the settings that may never change, leaving out where the files lie."""
        variable = {"name"} | self.input_files().keys() | self.extendable().keys()
        return {name: value for name, value, _ in self.leaves() if name not in variable}


def _paths_in(value: Any, keys: Keys) -> Iterator[tuple[Keys, Path]]:
    if isinstance(value, Path):
        yield keys, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _paths_in(item, (*keys, key))
