"""The table of a comparison as lines of text."""

from collections.abc import Iterable
from typing import Any

from bao_service.jobs.compare.result import LABELS, Method
from bao_service.jobs.field_level.result import SYMBOLS
from bao_service.jobs.reconstruction import described

_IN_RATIOS = "beta_parallel", "beta_perp", "alpha_iso", "alpha_AP"


def summary(result: dict[str, Any]) -> list[str]:
    """Return the table as lines of text."""
    in_redshift_space = "line_of_sight" in result["standard_analysis"]
    return [*(_two_scales if in_redshift_space else _one_scale)(result), ""]


def _one_scale(result: dict[str, Any]) -> list[str]:
    truth = f"; the true β is {result['true_beta']:g}" if result["true_beta"] else ""
    lines = [
        f"k_max = {result['k_max']:g} h/Mpc{truth}. Monte Carlo errors are in brackets.",
        f"{'method':21}{'β':17}{'σ(β)':17}{'wiggles':9}χ²/dof",
    ]
    for name, method in result["methods"].items():
        if method["verdict"] == "unconstrained":
            values = f"{'unconstrained':34}"
        else:
            cells = (
                _with_error(method[key], method[f"{key}_mc_error"], 4) for key in ("beta", "sd")
            )
            values = "".join(f"{cell:17}" for cell in cells)
        lines.append(f"{LABELS[name]:21}{values}{_detection(method):9}{_chi2(method)}".rstrip())
    for pair, ratio in result["error_ratios"].items():
        if ratio:
            names = " / ".join(f"σ({LABELS[name]})" for name in pair.split("/"))
            lines.append(f"{names} = {_ratio(ratio)}")
    return lines


def _two_scales(result: dict[str, Any]) -> list[str]:
    methods, truth = result["methods"].values(), result["truth"]

    def row(label: str, cells: Iterable[str], last: str = "") -> str:
        return f"{label:13}{''.join(f'{cell:21}' for cell in cells)}{last}".rstrip()

    lines = [
        f"k_max = {result['k_max']:g} h/Mpc. {described(result['standard_analysis'])}.",
        row("", (LABELS[name] for name in result["methods"]), "truth" if truth else ""),
    ]
    for name in result["methods"]["pre_reconstruction"]["parameters"]:
        cells = (_estimate(method, name) for method in methods)
        lines.append(row(SYMBOLS[name], cells, f"{truth[name]:.4f}" if truth else ""))
    lines += [
        row("r(β∥, β⊥)", map(_correlation, methods)),
        row("wiggles", map(_detection, methods)),
        row("χ²/dof", map(_chi2, methods)),
    ]
    if ratios := {pair: each for pair, each in result["error_ratios"].items() if each}:
        pairs = (pair.replace("_reconstruction", "").replace("_", " ") for pair in ratios)
        lines += ["Ratios of errors, with Monte Carlo errors in brackets:", row("", pairs)]
        for name in _IN_RATIOS:
            lines.append(row(SYMBOLS[name], (_ratio(each[name]) for each in ratios.values())))
    return lines


def _estimate(method: Method, name: str) -> str:
    if method["verdict"] == "unconstrained":
        return "unconstrained"
    found = method["parameters"][name]
    return f"{found['mean']:.4f} ± {_number(found['sd'], '.4f')}"


def _correlation(method: Method) -> str:
    if method["verdict"] == "unconstrained":
        return ""
    return _number(method["correlations"]["beta_parallel/beta_perp"], "+.2f")


def _detection(method: Method) -> str:
    return f"{method['wiggle_significance'] or 0:.1f}σ"


def _chi2(method: Method) -> str:
    return f"{method['chi2']:.1f}/{method['degrees_of_freedom']}" if "chi2" in method else ""


def _ratio(ratio: dict[str, Any]) -> str:
    return _with_error(ratio["ratio"], ratio["mc_error"], 2)


def _with_error(value: float | None, error: float | None, digits: int) -> str:
    bracket = " (?)" if error is None else f" ({error:.{digits}f})" if error else ""
    return _number(value, f".{digits}f") + bracket


def _number(value: float | None, style: str) -> str:
    return "?" if value is None else format(value, style)
