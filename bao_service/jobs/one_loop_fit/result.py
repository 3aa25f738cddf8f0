"""Judge the draws of one fit, and the model that made them."""

from typing import Any

import numpy as np

from bao_kernels.one_loop.metrics import performance
from bao_service.jobs.convergence import StoppingRule, Summaries, summarise_all
from bao_service.jobs.one_loop_fit.model import fiducial_values, interpolation_error, posterior_of
from bao_service.jobs.sampling import Samples
from bao_service.specs.one_loop_fit import OneLoopFitSpec
from bao_service.store.formats import Arrays

_MAX_INTERPOLATION_CHI2 = 0.1
_MAX_TEMPLATE_SHIFT = 0.1  # In σ8.


def fit_result(
    spec: OneLoopFitSpec, prepared: Arrays, samples: Samples, rule: StoppingRule
) -> dict[str, Any]:
    """Return the content of result.json, apart from what every kind of job records."""
    posterior = posterior_of(spec, prepared, interpolate=spec.model.interpolate)
    draws, stats = samples.parameters(), samples.stats()
    summaries = summarise_all(draws)
    for name, summary in summaries.items():
        summary["converged"] = rule.converged(name, summary)
    positions = np.column_stack([draws[name].ravel() for name in posterior.names])
    best = max(prepared["best_fit"], positions[stats["lp"].argmax()], key=posterior.log_density)
    at_edges = [name for name in posterior.names if _reaches_edge(spec, name, summaries[name])]
    verdict, reason = _verdict(spec, summaries, rule, at_edges)
    chains, length = stats["lp"].shape
    result = {
        "verdict": verdict,
        "reason": reason,
        "parameters": summaries,
        "k_max": spec.model.scan[-1],
        "fiducial": fiducial_values(spec, prepared),
        "best_fit": dict(zip(posterior.names, best.tolist(), strict=True)),
        "metrics": _metrics(spec, prepared, draws, -2 * posterior.log_density(best)),
        "data": {
            "spectra": spec.data.fitted.split("+"),
            **{name: prepared[name] for name in ("boxes", "shot_noise", "effective_volume")},
            "rescaling": prepared["rescaling"],
            "k": prepared["k"],
            "power": prepared["power"].T,
            "error": np.sqrt(np.diagonal(prepared["covariance"], 0, 1, 2)).T,
            "model": posterior.predict(best).T,
        },
        "interpolation_chi2": _checked_error(spec, prepared, positions),
        "sampler": {
            "chains": chains,
            "draws": length,
            "warmup": samples.warmup,
            "acceptance": stats["acceptance_rate"].mean(),
        },
        "cost": {"likelihoods": chains * (length + samples.warmup) * spec.sampler.steps_per_draw},
    }
    return result | {"warnings": _warnings(spec, prepared, result, at_edges)}


def _metrics(spec: OneLoopFitSpec, prepared: Arrays, draws: Arrays, chi2: float) -> dict[str, Any]:
    """The goodness of fit is that of all boxes, each with its own covariance before rescaling."""
    names = list(dict.fromkeys(spec.metrics.parameters or spec.free_cosmology))
    truth, boxes = fiducial_values(spec, prepared), int(prepared["boxes"])
    total = float(boxes * prepared["rescaling"] * chi2 + prepared["scatter_chi2"])
    dof = boxes * prepared["power"].size - len(prepared["best_fit"])
    metrics = performance(
        np.array([draws[name].ravel() for name in names]),
        np.array([truth[name] for name in names]),
        total,
        dof,
    )
    totals = {"criterion": metrics.criterion, "chi2": chi2, "chi2_total": total, "dof": dof}
    return {"parameters": names, **metrics._asdict(), **totals}


def _checked_error(spec: OneLoopFitSpec, prepared: Arrays, positions: np.ndarray) -> float | None:
    """Return the `interpolation_error` of evenly spaced draws."""
    if not (spec.model.interpolate and spec.model.check_draws):
        return None
    checked = positions[np.linspace(0, len(positions) - 1, spec.model.check_draws).astype(int)]
    return interpolation_error(spec, prepared, checked)


def _reaches_edge(spec: OneLoopFitSpec, name: str, summary: dict[str, Any]) -> bool:
    """Whether the 95% interval ends so near a bound that the prior must be cutting it."""
    low, high = getattr(spec.priors, name)
    margin = 0.3 * (summary["sd"] or 0)
    return bool(summary["q025"] < low + margin or summary["q975"] > high - margin)


def _verdict(
    spec: OneLoopFitSpec, summaries: Summaries, rule: StoppingRule, at_edges: list[str]
) -> tuple[str, str]:
    if lagging := [name for name in rule.parameters if not summaries[name]["converged"]]:
        return "unconverged", (
            f"ESS {rule.target_ess:g} and R-hat under {rule.max_r_hat:g} are not reached for"
            f" {', '.join(lagging)}. Raise sampler.max_draws and run again."
        )
    if loose := [name for name in spec.free_cosmology if name in at_edges]:
        return "unconstrained", (
            f"The prior cuts the posterior of {', '.join(loose)}. Do not quote the errors."
        )
    found = (
        f"{name} = {summaries[name]['mean']:.4f} ± {summaries[name]['sd']:.4f}"
        for name in spec.free_cosmology
    )
    return "converged", ", ".join(found) + "."


def _warnings(
    spec: OneLoopFitSpec, prepared: Arrays, result: dict[str, Any], at_edges: list[str]
) -> list[str]:
    warnings, metrics = [], result["metrics"]
    if cut := [name for name in at_edges if name not in spec.free_cosmology]:
        warnings.append(f"The prior cuts the posterior of {', '.join(cut)}.")
    if metrics["goodness_of_fit"] > metrics["goodness_of_fit_95"]:
        warnings.append(
            f"The model fits poorly: χ² is {metrics['chi2_total']:.0f} for {metrics['dof']} degrees"
            " of freedom, beyond the 95% limit."
        )
    if 0 < (ratio := float(prepared["measured_over_gaussian"])) < 0.5:
        warnings.append(
            f"The given variances are {ratio:.2g} of the Gaussian ones, which replace them."
            " If they are errors of a mean, set data.boxes."
        )
    if (error := result["interpolation_chi2"] or 0) > _MAX_INTERPOLATION_CHI2:
        warnings.append(
            f"Interpolation changes χ² by up to {error:.2g}. To avoid that, set"
            " model.interpolate = false."
        )
    if spec.template:
        shift = float(prepared["template_sigma8"]) / result["parameters"]["sigma8"]["mean"] - 1
        if spec.model.sigma8_at == "sample" and abs(shift) > _MAX_TEMPLATE_SHIFT:
            warnings.append(
                f"The template's σ8 differs from the fit's by {shift:+.0%}, so the response method"
                " is little better than gRPT. Use a template at a closer redshift."
            )
    return warnings
