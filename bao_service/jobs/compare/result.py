"""The result of a comparison: the BAO scales by each method, and the ratios of their errors."""

import math
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from bao_service.jobs.compare.parts import field_level_folder, mock_folder
from bao_service.jobs.field_level.result import CONVENTIONS
from bao_service.jobs.power_tables import power_conventions
from bao_service.specs.compare import CompareSpec
from bao_service.store.folder import JobFolder

if TYPE_CHECKING:
    from bao_kernels.measure import AnisotropicFit, BaoFit, WiggleFit
    from bao_service.jobs.compare.fits import Fits

LABELS = {
    "pre_reconstruction": "pre-reconstruction",
    "post_reconstruction": "post-reconstruction",
    "field_level": "field level",
}
_POOR_FIT = 1e-3  # The probability of a χ² this large.
_CORRELATED = (
    ("beta_parallel", "beta_perp"),
    ("alpha_parallel", "alpha_perp"),
    ("alpha_iso", "alpha_AP"),
)

Method = dict[str, Any]


def compare_result(spec: CompareSpec, folder: JobFolder, fits: Fits) -> dict[str, Any]:
    """Return the content of result.json. The verdict is that of the last method."""
    from bao_service.jobs.compare.fits import FILES

    methods = {stage: _from_fit(fit) for stage, fit in fits.stages.items()}
    warnings = [
        f"The {LABELS[stage]} fit is poor: χ² = {fit.chi2:.0f} for {fit.degrees_of_freedom} "
        "degrees of freedom."
        for stage, fit in fits.stages.items()
        if _is_poor(fit)
    ]
    scales = list(methods["pre_reconstruction"].get("parameters", ["beta"]))
    truth = mock_folder(folder).result()["mock"] if spec.mock else None
    result: dict[str, Any] = {"true_beta": truth and truth.get("beta")}
    if spec.source.line_of_sight:
        result = {"truth": truth and {name: truth[name] for name in (*scales, "f")}}
    if spec.field_level != "none":
        chains = field_level_folder(folder).result()
        methods["field_level"] = _from_chains(field_level_folder(folder), scales)
        warnings += [f"Field level: {warning}" for warning in chains["warnings"]]
        measured = [*scales, *["f"] * chains.get("growth_measured", False)]
        measured += ["sigma8"] * spec.priors.sigma8
        result["parameters"] = {name: chains["parameters"][name] for name in measured}
        result |= {key: chains[key] for key in ("cost", "growth_measured") if key in chains}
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
        "methods": methods,
        "error_ratios": {
            f"{a}/{b}": _error_ratios(methods[a], methods[b]) for a, b in combinations(methods, 2)
        },
        "standard_analysis": {"template": spec.fit.template, **fits.chosen},
        "files": list(FILES),
        "conventions": power_conventions(spec.source.line_of_sight) | CONVENTIONS,
    }


def error_ratio(first: Method, second: Method) -> dict[str, float | None] | None:
    """Return the ratio of two errors and its Monte Carlo error, if both may be quoted."""
    if "unconstrained" in (first["verdict"], second["verdict"]):
        return None
    ratio = first["sd"] / second["sd"]
    relative = math.hypot(*(method["sd_mc_error"] / method["sd"] for method in (first, second)))
    return {"ratio": ratio, "mc_error": ratio * relative}


def _error_ratios(first: Method, second: Method) -> dict[str, Any] | None:
    """Return `error_ratio`, which in redshift space is one for each scale."""
    if "parameters" not in first or "unconstrained" in (first["verdict"], second["verdict"]):
        return error_ratio(first, second)
    return {
        name: error_ratio(first | first["parameters"][name], second | second["parameters"][name])
        for name in first["parameters"]
    }


def _from_fit(fit: BaoFit | AnisotropicFit) -> Method:
    from bao_kernels.measure import BaoFit

    if isinstance(fit, BaoFit):
        found = f"β = {fit.beta:.4f} ± {fit.sd:.4f}"
        copied = "beta", "sd", "beta_mc_error", "sd_mc_error", "best_beta"
        values = {name: getattr(fit, name) for name in copied}
    else:
        estimates = {name: fit.estimate(name) for name in fit.scales}
        found = "β∥ = {:.4f} ± {:.4f} and β⊥ = {:.4f} ± {:.4f}".format(
            *estimates["beta_parallel"], *estimates["beta_perp"]
        )
        exact = {"mean_mc_error": 0.0, "sd_mc_error": 0.0}
        values = {
            "parameters": {
                name: {"mean": mean, "sd": sd, **exact, "best": fit.best(name)}
                for name, (mean, sd) in estimates.items()
            },
            "correlations": {"/".join(pair): fit.correlation(*pair) for pair in _CORRELATED},
        }
    detected = f"{found}, with the wiggles detected at {fit.significance:.1f}σ."
    return {
        "verdict": fit.verdict,
        "reason": fit.why_unconstrained or detected,
        "wiggle_significance": fit.significance,
        **values,
        "chi2": fit.chi2,
        "degrees_of_freedom": fit.degrees_of_freedom,
    }


def _from_chains(folder: JobFolder, scales: list[str]) -> Method:
    from arviz_stats.base import array_stats

    from bao_service.store.publisher import read_posterior

    result, draws = folder.result(), read_posterior(folder.zarr_path)

    def estimate(name: str) -> dict[str, float]:
        found = result["parameters"][name]
        return {"mean": found["mean"], "sd": found["sd"] or math.nan} | {
            f"{of}_mc_error": float(array_stats.mcse(draws[name], method=of))
            if found["ess"]
            else math.nan
            for of in ("mean", "sd")
        }

    judged = {name: result[name] for name in ("verdict", "reason", "wiggle_significance")}
    if scales == ["beta"]:
        return judged | {key.replace("mean", "beta"): x for key, x in estimate("beta").items()}
    with np.errstate(invalid="ignore", divide="ignore"):  # A chain may never have moved.
        correlations = {
            "/".join(pair): np.corrcoef([draws[name].ravel() for name in pair])[0, 1]
            for pair in _CORRELATED
        }
    parameters = {name: estimate(name) for name in scales}
    return judged | {"parameters": parameters, "correlations": correlations}


def _is_poor(fit: WiggleFit) -> bool:
    from scipy.special import chdtrc

    return bool(chdtrc(fit.degrees_of_freedom, fit.chi2) < _POOR_FIT)
