"""The table of a comparison: β by each method, and the ratios of their errors."""

import math
from itertools import combinations
from typing import TYPE_CHECKING, Any

from bao_service.jobs import outputs
from bao_service.jobs.compare.parts import field_level_folder, mock_folder
from bao_service.jobs.field_level.result import CONVENTIONS
from bao_service.specs.compare import CompareSpec
from bao_service.store.folder import JobFolder

if TYPE_CHECKING:
    from bao_kernels.measure import BaoFit
    from bao_service.jobs.compare.fits import Fits

LABELS = {
    "pre_reconstruction": "pre-reconstruction",
    "post_reconstruction": "post-reconstruction",
    "field_level": "field level",
}
_POOR_FIT = 1e-3  # The probability of a χ² this large.

Method = dict[str, Any]


def compare_result(spec: CompareSpec, folder: JobFolder, fits: "Fits") -> dict[str, Any]:
    """Return the content of result.json. The verdict is that of the last method."""
    from bao_service.jobs.compare.fits import FILES

    methods = {stage: _from_fit(fit) for stage, fit in fits.stages.items()}
    warnings = [
        f"The {LABELS[stage]} fit is poor: χ² = {fit.chi2:.0f} for {fit.degrees_of_freedom} "
        "degrees of freedom."
        for stage, fit in fits.stages.items()
        if _is_poor(fit)
    ]
    result: dict[str, Any] = {}
    if spec.field_level != "none":
        chains = field_level_folder(folder).result()
        methods["field_level"] = _from_chains(field_level_folder(folder))
        warnings += [f"Field level: {warning}" for warning in chains["warnings"]]
        result = {"parameters": {"beta": chains["parameters"]["beta"]}, "cost": chains["cost"]}
    if spec.field_level == "grid":
        empty = mock_folder(folder).result()["catalog"]["empty_fraction"]
        warnings.append(
            "Field level read the mock's grid. The P(k) fits read its catalogue, which has lost "
            f"signal to the cells' window and to the {empty:.0%} of cells where 1 + δ < 0."
        )
    name, last = [*methods.items()][-1]
    return result | {
        "verdict": last["verdict"],
        "reason": f"{LABELS[name].capitalize()}: {last['reason']}",
        "warnings": warnings,
        "k_max": spec.model.cutoff,
        "true_beta": mock_folder(folder).result()["mock"]["beta"] if spec.mock else None,
        "methods": methods,
        "error_ratios": {
            f"{a}/{b}": error_ratio(methods[a], methods[b]) for a, b in combinations(methods, 2)
        },
        "standard_analysis": {"template": spec.fit.template, **fits.chosen},
        "files": list(FILES),
        "conventions": outputs.CONVENTIONS | CONVENTIONS,
    }


def error_ratio(first: Method, second: Method) -> dict[str, float | None] | None:
    """Return the ratio of two errors and its Monte Carlo error, if both may be quoted."""
    if "unconstrained" in (first["verdict"], second["verdict"]):
        return None
    ratio = first["sd"] / second["sd"]
    relative = math.hypot(*(method["sd_mc_error"] / method["sd"] for method in (first, second)))
    return {"ratio": ratio, "mc_error": ratio * relative}


def summary(result: dict[str, Any]) -> list[str]:
    """Return the table as lines of text."""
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
        fit = f"{method['chi2']:.1f}/{method['degrees_of_freedom']}" if "chi2" in method else ""
        detection = f"{method['wiggle_significance'] or 0:.1f}σ"
        lines.append(f"{LABELS[name]:21}{values}{detection:9}{fit}".rstrip())
    for pair, ratio in result["error_ratios"].items():
        if ratio:
            names = " / ".join(f"σ({LABELS[name]})" for name in pair.split("/"))
            lines.append(f"{names} = {_with_error(ratio['ratio'], ratio['mc_error'], 2)}")
    return [*lines, ""]


def _with_error(value: float, error: float | None, digits: int) -> str:
    bracket = " (?)" if error is None else f" ({error:.{digits}f})" if error else ""
    return f"{value:.{digits}f}{bracket}"


def _from_fit(fit: "BaoFit") -> Method:
    detected = (
        f"β = {fit.beta:.4f} ± {fit.sd:.4f}, with the wiggles detected at {fit.significance:.1f}σ."
    )
    copied = "beta", "sd", "beta_mc_error", "sd_mc_error", "best_beta", "chi2", "degrees_of_freedom"
    return {
        "verdict": fit.verdict,
        "reason": fit.why_unconstrained or detected,
        "wiggle_significance": fit.significance,
        **{name: getattr(fit, name) for name in copied},
    }


def _from_chains(folder: JobFolder) -> Method:
    from arviz_stats.base import array_stats

    from bao_service.store.publisher import read_posterior

    result, draws = folder.result(), read_posterior(folder.zarr_path)["beta"]
    beta = result["parameters"]["beta"]
    errors = {
        f"{name}_mc_error": float(array_stats.mcse(draws, method=of)) if beta["ess"] else math.nan
        for name, of in (("beta", "mean"), ("sd", "sd"))
    }
    judged = {name: result[name] for name in ("verdict", "reason", "wiggle_significance")}
    return judged | {"beta": beta["mean"], "sd": beta["sd"] or math.nan} | errors


def _is_poor(fit: "BaoFit") -> bool:
    from scipy.special import chdtrc

    return bool(chdtrc(fit.degrees_of_freedom, fit.chi2) < _POOR_FIT)
