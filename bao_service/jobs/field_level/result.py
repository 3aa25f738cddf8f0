"""Judge a field-level job's draws, and say what they mean."""

from typing import Any

import numpy as np

from bao_service.jobs.convergence import StoppingRule, Summaries, summarise_all
from bao_service.jobs.sampling import Samples
from bao_service.specs.field_level import FieldLevelSpec
from bao_service.store.formats import Arrays

SYMBOLS = {
    "beta": "β",
    "beta_parallel": "β∥",
    "beta_perp": "β⊥",
    "alpha_parallel": "α∥",
    "alpha_perp": "α⊥",
    "alpha_iso": "α_iso",
    "alpha_AP": "α_AP",
    "sigma8": "σ8",
}
CONVENTIONS = {
    "beta": "r_s / r_fid, which is 1 / alpha of the usual BAO fit",
    "units": "lengths in Mpc/h, wavenumbers in h/Mpc, power in (Mpc/h)^3",
    "fourier": "delta(x) = sum_k delta_k exp(+i k.x)",
    "fields": "linear overdensity at the data's redshift, nodes at i L / n in its coordinates",
    "bias_and_noise": "of the stabilised data, if there is a stabilising_exponent",
    "gradients": "summed over chains; a forward pass alone counts as half",
}
_TRACER_FACTS = "shot_noise", "noise_floor", "stabilising_exponent", "held_bias"


def are_tracers(prepared: Arrays) -> bool:
    """Whether the data are known to be discrete tracers, or look like them."""
    return "shot_noise" in prepared or bool(prepared.get("counted", False))


def field_level_result(
    spec: FieldLevelSpec, prepared: Arrays, samples: Samples, rule: StoppingRule
) -> dict[str, Any]:
    """Return the content of result.json, apart from what every kind of job records."""
    from bao_kernels.inference.detection import wiggle_significance
    from bao_kernels.measure.detection import why_unconstrained

    draws, stats = samples.parameters(), samples.stats()
    summaries = summarise_all(draws)
    for name, summary in summaries.items():
        summary["converged"] = rule.converged(name, summary)
    significance = wiggle_significance(stats)
    low, high = spec.priors.beta
    reasons = (
        why_unconstrained(significance, draws[name], (low, high), name=SYMBOLS[name])
        for name in spec.scales
    )
    if reason := next(filter(None, reasons), None):
        verdict = "unconstrained"
    else:
        verdict, reason = _convergence(summaries, rule, significance)

    chains, length = stats["diverging"].shape
    divergences = int(stats["diverging"].sum())
    warnings = _warnings(summaries, rule, chains, divergences)
    stated = spec.priors.coefficients or spec.priors.noise_power or spec.priors.f is not None
    if "stabilising_exponent" in prepared and stated:
        warnings.append(
            "The stated priors applied to the stabilised field, whose bias, noise and any f differ "
            "from the tracers'. If they describe the tracers, set priors.stabilise_noise = false."
        )
    rare = prepared.get("shot_noise", 0) * spec.model.cutoff**3 > 6 * np.pi**2
    if rare and not spec.fixes_phases:
        warnings.append(
            "The tracers are fewer than the modes, so the error of β may be up to a fifth too "
            "small. Compare with reconstruction."
            + " It can be worse without priors.free_wiggles = true, which needs a new job."
            * ("wiggle_strength" not in draws)
        )
    if "held_bias" in prepared:
        warnings.append(
            "The tracers are fewer than the modes, so their bias was not fitted: b_δ is held at "
            f"{prepared['held_bias']:.2f}, from the power spectrum, and the other terms at 0."
        )
    if spec.priors.sigma8:
        warnings.append(
            "σ8 rests on the non-linear terms alone, so modes above the cutoff can bias it by many "
            "times its error. Test it with a coverage job on mocks like these data."
        )
    growth = {}
    if spec.data.line_of_sight:
        rescaled = "rescale_0" in draws
        measured = "f" in draws and not rescaled and not are_tracers(prepared)
        growth = {
            "growth_measured": measured,
            "scales_correlation": np.corrcoef([draws[n].ravel() for n in spec.scales])[0, 1],
        }
        if "f" in draws and not measured:
            warnings.append(
                "f is a nuisance parameter here, not a measurement of growth: it shares its "
                "effect with the amplitude of the spectrum, which these data do not fix."
                + " On a grid, priors.rescale = false fixes it."
                * (not are_tracers(prepared))
            )
    return {
        **growth,
        "verdict": verdict,
        "reason": reason,
        "warnings": warnings,
        "parameters": summaries,
        "wiggle_significance": significance,
        "sampler": {
            "chains": chains,
            "draws": length,
            "warmup": samples.warmup,
            "acceptance": stats["acceptance_rate"].mean(),
            "divergences": divergences,
        },
        "cost": {
            "gradients": stats["gradients"].sum(),
            "warmup_gradients": samples.warmup_stats()["gradients"].sum(),
        },
        "fiducial": {"sigma8": prepared["sigma8"], "bao_scale": prepared["bao_scale"]},
        **{key: prepared.get(key) for key in _TRACER_FACTS},
        "conventions": CONVENTIONS,
    }


def _convergence(summaries: Summaries, rule: StoppingRule, significance: float) -> tuple[str, str]:
    scales = {SYMBOLS[name]: summaries[name] for name in rule.parameters}
    if rule.met(summaries):
        values = " and ".join(
            f"{name} = {s['mean']:.4f} ± {s['sd']:.4f}" for name, s in scales.items()
        )
        return "converged", f"{values}, with the wiggles detected at {significance:.1f}σ."
    lagging = next(name for name in rule.parameters if not rule.converged(name, summaries[name]))
    symbol, scale = SYMBOLS[lagging], summaries[lagging]
    if scale["status"] == "stuck":
        return "unconverged", f"A chain of {symbol} never moved. Try a longer sampler.warmup."
    remedy = "Raise sampler.max_draws and run again."
    if scale["ess"] is None or scale["r_hat"] is None:
        return "unconverged", f"There are too few draws to judge {symbol}. {remedy}"
    return "unconverged", (
        f"{symbol} has ESS {scale['ess']:.0f} and R-hat {scale['r_hat']:.3f}, and needs "
        f"{rule.target_ess:g} and under {rule.max_r_hat:g}. {remedy}"
    )


def _warnings(summaries: Summaries, rule: StoppingRule, chains: int, divergences: int) -> list[str]:
    warnings = []
    lagging = [n for n, s in summaries.items() if not s["converged"] and n not in rule.parameters]
    if lagging:
        warnings.append(f"These other parameters have not converged: {', '.join(lagging)}.")
    if divergences:
        warnings.append(f"{divergences} of the trajectories diverged after warm-up.")
    if chains == 1:
        warnings.append("With one chain, R-hat compares only its halves and can miss a mode.")
    return warnings
