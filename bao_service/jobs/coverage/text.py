"""The statistics of a coverage job as lines of text."""

import math
from typing import Any

from bao_service.jobs.compare.result import LABELS

_LABEL_WIDTH, _CELL_WIDTH = 18, 21


def summary(result: dict[str, Any]) -> list[str]:
    """Return a table with a column for each method and tested parameter."""
    lines = [f"Mocks analysed: {result['mocks']}."]
    if catalogue := result["catalog"]:
        lines.append(
            f"A catalogue has {catalogue['tracers']:,.0f} tracers on average, and n̄P = "
            f"{catalogue['n_p']:.2f} around k = 0.1 h/Mpc. It leaves empty the "
            f"{catalogue['empty_fraction']:.1%} of the cells where 1 + δ < 0."
        )
    columns = [
        {"method": LABELS[name], "parameter": parameter}
        | {
            trouble: str(len(method[trouble]))
            for trouble in ("unconverged", "unconstrained", "failed")
        }
        | (_cells(statistics) if statistics else {})
        for name, method in result["methods"].items()
        for parameter, statistics in (method["parameters"] or {"beta": None}).items()
    ]
    for label in max(columns, key=len):
        cells = "".join(f"{column.get(label, '-'):{_CELL_WIDTH - 1}} " for column in columns)
        lines.append(f"{label:{_LABEL_WIDTH}}{cells}".rstrip())
    return [*lines, ""]


def _cells(statistics: dict[str, Any]) -> dict[str, str]:
    scale = statistics["mean_error"]
    digits = max(0, 2 - math.floor(math.log10(scale))) if scale else 4

    def with_error(key: str, sign: str, digits: int) -> str:
        value = _number(statistics[key], f"{sign}.{digits}f")
        error = _number(statistics[f"{key}_error"], f".{digits}f")
        return value if error == "-" else f"{value} ± {error}"

    cells = {
        "bias": with_error("bias", "+", digits),
        "scatter": _number(statistics["scatter"], f".{digits}f"),
        "mean error": _number(scale, f".{digits}f"),
        "mean of pulls": with_error("pull_mean", "+", 2),
        "sd of pulls": with_error("pull_sd", "", 2),
    }
    labels = {"68": "within 1 sd", "95": "within 1.96 sd"}
    for level, coverage in statistics["coverage"].items():
        cells[f"{level}% coverage"] = "{share:.1%} ± {error:.1%}".format_map(coverage)
    for level, coverage in statistics["error_bar_coverage"].items():
        cells[labels[level]] = "{share:.1%} ± {error:.1%}".format_map(coverage)
    return cells | {"rank test, p": _number(statistics["ranks"]["p_value"], ".2g")}


def _number(value: float | None, style: str) -> str:
    return "-" if value is None or not math.isfinite(value) else format(value, style)
