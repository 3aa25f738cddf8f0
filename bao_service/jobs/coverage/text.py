"""The statistics of a coverage job as lines of text."""

import math
from typing import Any

from bao_service.jobs.compare.result import LABELS

_LABEL_WIDTH, _CELL_WIDTH = 18, 21
_MOST_COLUMNS = 3


def summary(result: dict[str, Any]) -> list[str]:
    """Return tables with a column for each method and tested parameter."""
    lines = [f"Mocks analysed: {result['mocks']}."]
    if catalogue := result["catalog"]:
        lines.append(
            f"A catalogue has {catalogue['tracers']:,.0f} tracers on average, and n̄P = "
            f"{catalogue['n_p']:.2f} around k = 0.1 h/Mpc. It leaves empty the "
            f"{catalogue['empty_fraction']:.1%} of the cells where 1 + δ < 0."
        )
    first = next((key for each in result["methods"].values() for key in each["parameters"]), "-")
    columns = [
        {"method": LABELS[name], "parameter": parameter}
        | {
            trouble: str(len(method[trouble]))
            for trouble in ("unconverged", "unconstrained", "failed")
        }
        | (_cells(statistics) if statistics else {})
        for name, method in result["methods"].items()
        for parameter, statistics in (method["parameters"] or {first: None}).items()
    ]
    for table in _tables(columns, len(result["methods"])):
        for label in max(table, key=len):
            cells = "".join(f"{column.get(label, '-'):{_CELL_WIDTH - 1}} " for column in table)
            lines.append(f"{label:{_LABEL_WIDTH}}{cells}".rstrip())
        lines.append("")
    ratios = [
        f"σ({LABELS[above]}) / σ({LABELS[below]}): {_ratios(by_name)}"
        for pair, by_name in result.get("error_ratios", {}).items()
        for above, below in [pair.split("/")]
        if by_name
    ]
    return [*lines, *ratios, ""] if ratios else lines


def _tables(columns: list[dict[str, str]], methods: int) -> list[list[dict[str, str]]]:
    """Set the methods side by side for each parameter, or else a few parameters of the one."""
    if methods == 1:
        return [columns[i : i + _MOST_COLUMNS] for i in range(0, len(columns), _MOST_COLUMNS)]
    names = dict.fromkeys(column["parameter"] for column in columns)
    return [[column for column in columns if column["parameter"] == name] for name in names]


def _ratios(by_name: dict[str, dict[str, float]]) -> str:
    return ", ".join(
        f"{name} {each['ratio']:.2f} ± {_number(each['error'], '.2f')}"
        for name, each in by_name.items()
    )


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
