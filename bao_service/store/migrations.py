"""Restate a job of an earlier store format, so that it goes on as it began."""

from typing import Any

FORMAT_VERSION = 2


def upgraded(spec: dict[str, Any], stored_format: int) -> dict[str, Any]:
    """Return a dumped spec that means today what this one meant in that format."""
    priors = spec.get("priors", {})
    if stored_format < 2 and priors.get("rescale", False) is None:
        return spec | {"priors": priors | {"rescale": "tracers"}}
    return spec
