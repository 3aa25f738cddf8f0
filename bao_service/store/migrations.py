"""Restate a job of an earlier store format, so that it goes on as it began."""

from typing import Any

FORMAT_VERSION = 3


def upgraded(spec: dict[str, Any], stored_format: int) -> dict[str, Any]:
    """Return a dumped spec that means today what this one meant in that format."""
    priors = dict(spec.get("priors", {}))
    if "rescale" not in priors:  # They are not those of field level.
        return spec
    if stored_format < 2 and priors["rescale"] is None:
        priors["rescale"] = "tracers"
    if stored_format < 3:
        priors |= {key: priors.get(key) or False for key in ("hold_rare_bias", "free_wiggles")}
    return spec | {"priors": priors}
