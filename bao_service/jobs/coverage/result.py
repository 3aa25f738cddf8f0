"""Turn the records of mocks into statistics, a table and a verdict."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from statistics import fmean, stdev
from typing import Any

from bao_kernels.sampling.calibration import Outcome, calibration, pulls_of
from bao_service.jobs.compare.result import LABELS
from bao_service.jobs.coverage.records import Record
from bao_service.jobs.field_level.result import CONVENTIONS

TABLE = "mocks.csv"
SIGNIFICANCE = 0.003  # Of each test.

_FEWEST_MOCKS = 20
_MOST_FAILED = 0.05  # Of the mocks. More could hide a shortfall in the 95% interval.
_MOST_UNCONVERGED = 0.2
_TROUBLES = {
    "unconverged": "are unconverged, and stay in the statistics",
    "unconstrained": "are unconstrained, and stay in the statistics",
    "failed": "failed, and have no posterior to count",
}
_CONVENTIONS = {
    "beta": CONVENTIONS["beta"],
    "units": CONVENTIONS["units"],
    "pull": "(posterior mean - truth) / posterior sd",
    "rank": "the share of the posterior below the truth",
    "coverage": "how often the central interval holds the truth; errors are binomial",
    "error_bar_coverage": "the same for the posterior mean +- 1 and 1.96 sd",
    "error_ratios": "the mean over mocks of the ratio of two posterior sds, and its error",
    "n_p": "power without shot noise over shot noise, averaged over 0.07 < k < 0.13",
}


def coverage_result(records: list[Record]) -> dict[str, Any]:
    """Return the content of result.json. The verdict is that of the last method."""
    methods = {name: _method(records, name) for name in records[0]["methods"]}
    *others, last = methods
    warnings = [
        f"{LABELS[name].capitalize()}: {methods[name]['reason']}"
        for name in others
        if methods[name]["verdict"] == "miscalibrated"
    ]
    warnings += [text for name in methods for text in _troubles(records, name, methods[name])]
    catalogues = [record["catalog"] for record in records if record["catalog"]]
    costs = [each["cost"] for r in records for each in r["methods"].values() if "cost" in each]
    return {
        "verdict": methods[last]["verdict"],
        "reason": f"{LABELS[last].capitalize()}: {methods[last]['reason']}",
        "warnings": warnings,
        "mocks": len(records),
        "catalog": _combined(catalogues, fmean) or None,
        "methods": methods,
        "error_ratios": {
            "/".join(two): _error_ratios(records, *two) for two in combinations(methods, 2)
        },
        "cost": _combined(costs, sum),
        "files": [TABLE],
        "conventions": _CONVENTIONS,
    }


def outcomes_of(records: list[Record], method: str) -> dict[str, list[Outcome]]:
    """Return, by parameter, the outcome of every mock on which a method did not fail."""
    outcomes: dict[str, list[Outcome]] = {}
    for record in records:
        for name, outcome in record["methods"][method]["outcomes"].items():
            outcomes.setdefault(name, []).append(Outcome(**outcome))
    return outcomes


def mock_table(records: list[Record]) -> bytes:
    """Return CSV with a row for each mock, method and tested parameter."""
    columns = ["mock", "method", "parameter", "verdict", *Outcome._fields, "pull"]
    columns += ["ess", "r_hat", "gradients", "warmup_gradients", "wiggle_significance", "reason"]
    text = io.StringIO()
    table = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    table.writeheader()
    for record in records:
        for name, method in record["methods"].items():
            row = {"mock": record["index"], "method": name, **method, **method.get("cost", {})}
            if not method["outcomes"]:
                scale = "beta" if "beta" in record["truth"] else "beta_parallel"
                table.writerow(row | {"parameter": scale, "truth": record["truth"][scale]})
            for parameter, outcome in method["outcomes"].items():
                named = {"parameter": parameter, "pull": pulls_of([Outcome(**outcome)])[0]}
                table.writerow(
                    row | method.get("parameters", {}).get(parameter, {}) | outcome | named
                )
    return text.getvalue().encode()


def _method(records: list[Record], name: str) -> dict[str, Any]:
    indices: dict[str, list[int]] = {trouble: [] for trouble in _TROUBLES}
    for record in records:
        method = record["methods"][name]
        # An unconstrained mock can be unconverged as well.
        for trouble in {method["verdict"], "" if method.get("converged", True) else "unconverged"}:
            if trouble in indices:
                indices[trouble].append(record["index"])
    parameters = {key: calibration(each) for key, each in outcomes_of(records, name).items()}
    verdict, reason = _verdict(
        parameters, len(records), len(indices["failed"]), len(indices["unconverged"])
    )
    return {"verdict": verdict, "reason": reason, **indices, "parameters": parameters}


def _error_ratios(records: list[Record], first: str, second: str) -> dict[str, Any]:
    ratios: dict[str, list[float]] = {}
    for record in records:
        above, below = (record["methods"][method]["outcomes"] for method in (first, second))
        for name in filter(below.__contains__, above):
            ratios.setdefault(name, []).append(above[name]["sd"] / below[name]["sd"])
    return {
        name: {"ratio": fmean(x), "error": stdev(x) / len(x) ** 0.5 if len(x) > 1 else None}
        for name, x in ratios.items()
    }


def _verdict(
    parameters: dict[str, Any], mocks: int, failed: int, unconverged: int
) -> tuple[str, str]:
    if unconverged > _MOST_UNCONVERGED * mocks:
        return (
            "inconclusive",
            f"{unconverged} of {mocks} mocks are unconverged. Raise sampler.max_draws.",
        )
    tests = {}
    for name, statistics in parameters.items():
        tests[f"the ranks of {name}"] = statistics["ranks"]["p_value"]
        tests[f"the mean pull of {name}"] = statistics["pull_mean_p_value"]
        tests[f"the sd of the pulls of {name}"] = statistics["pull_sd_p_value"]
        for level, coverage in statistics["coverage"].items():
            tests[f"the {level}% coverage of {name}"] = coverage["p_value"]
    if missed := [f"{test} (p = {p:.1g})" for test, p in tests.items() if p <= SIGNIFICANCE]:
        return "miscalibrated", f"The errors fail on {', '.join(missed)}."
    if failed > _MOST_FAILED * mocks:
        return "inconclusive", f"{failed} of {mocks} mocks failed."
    if mocks - failed < _FEWEST_MOCKS:
        return "inconclusive", f"A test needs at least {_FEWEST_MOCKS} mocks. Raise mocks."
    return "calibrated", (
        f"The ranks, the pulls and the coverage pass on {mocks - failed} mocks, each with "
        f"p > {SIGNIFICANCE}."
    )


def _troubles(records: list[Record], name: str, method: dict[str, Any]) -> Iterator[str]:
    for trouble, meaning in _TROUBLES.items():
        if indices := method[trouble]:
            text = f"{LABELS[name].capitalize()}: {len(indices)} of {len(records)} mocks {meaning}."
            if trouble == "failed":
                first = next(record for record in records if record["index"] == indices[0])
                text += f" Mock {indices[0]}: {first['methods'][name]['reason']}"
            yield text


def _combined(
    rows: list[dict[str, float]], combine: Callable[[Iterable[float]], float]
) -> dict[str, float]:
    return {key: combine(row[key] for row in rows) for key in (rows[0] if rows else ())}
