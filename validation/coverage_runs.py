"""Test the error bars on ensembles of mocks: drawn from the model, and Poisson catalogues.

    python validation/coverage_runs.py [CASE ...] [--cores N] [--out DIR]

The cases are calibration, dense, sparse, rare, rare-biased, redshift and redshift-grid.
Each case is a coverage job in DIR/CASE, which the same command resumes and `baofield report` draws.
After a change to the inference, give a new DIR: finished mocks are never analysed again.
Writes validation/results/coverage_CASE.md.
"""

# Named coverage.py, this file would shadow the package that Numba imports, in every script here.

import argparse
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console

from bao_service.executors.local import LocalExecutor
from bao_service.jobs.compare.result import LABELS
from bao_service.jobs.coverage import summary
from bao_service.jobs.job import Runtime
from bao_service.jobs.kinds import parse_job
from bao_service.jobs.lifecycle import run_job
from bao_service.report.display import Display

BOX = {"box": 400.0, "redshift": 0.5}
CUTOFF = 0.15
BIAS = {"delta": 1.5, "sigma2": -0.26, "tr_mm": -0.18}
MOCKS = {"rare": 50, "rare-biased": 50, "redshift": 50, "redshift-grid": 50}
USUAL_MOCKS = 100
ANISOTROPIC = {"line_of_sight": "z", "beta_parallel": 1.03, "beta_perp": 0.98}


def ensemble(seed: int, noise_power: float, wiggle_amplitude: float, **truth: object) -> dict:
    """Return a job with the default inference, on Poisson catalogues unless `truth` says not."""
    mock = {
        "cutoff": 2 * CUTOFF,
        "bias": BIAS,
        "noise_power": noise_power,
        "catalog": True,
        "wiggle_amplitude": wiggle_amplitude,
    } | (truth or {"beta_range": [0.97, 1.03]})
    model = {"cutoff": CUTOFF, "wiggle_amplitude": wiggle_amplitude}
    return {"seed": seed, "mock": BOX | mock, "model": model}


CASES = {
    "calibration": {
        "seed": 1,
        "mock": BOX | {"from_priors": True},
        "model": {"cutoff": CUTOFF, "wiggle_amplitude": 6.0},
        "priors": {
            "beta": [0.9, 1.1],
            "noise_power": [2000.0, 8000.0],
            "coefficients": {name: [mean, 0.15] for name, mean in BIAS.items()}
            | {"laplacian_delta": [0.0, 3.0]},
        },
    },
    "sparse": ensemble(2, noise_power=5500.0, wiggle_amplitude=7.0),
    "dense": ensemble(3, noise_power=550.0, wiggle_amplitude=4.0),
    "rare": ensemble(6, noise_power=20_000.0, wiggle_amplitude=10.0),
    "rare-biased": ensemble(
        7,
        noise_power=20_000.0,
        wiggle_amplitude=8.0,
        beta_range=[0.97, 1.03],
        bias=BIAS | {"delta": 2.5, "sigma2": 1.0},
    ),
    "redshift": ensemble(4, noise_power=550.0, wiggle_amplitude=8.0, **ANISOTROPIC),
    "redshift-grid": ensemble(
        5, noise_power=550.0, wiggle_amplitude=8.0, **ANISOTROPIC, catalog=False, cutoff=CUTOFF
    )
    | {"priors": {"rescale": False}},  # Which makes f a measurement.
}

# What is asked, what was measured, and whether that passes.
Criterion = tuple[str, str, bool]


def criteria(method: dict, from_priors: bool, fewest: int) -> Iterator[Criterion]:
    """Yield what a method must meet."""
    parameters = method["parameters"]
    count = min((each["mocks"] for each in parameters.values()), default=0)
    yield f"at least {fewest} mocks have a posterior", str(count), count >= fewest
    yield "no mock failed", str(len(method["failed"])), not method["failed"]
    if from_priors:
        for name, statistics in parameters.items():
            p = statistics["ranks"]["p_value"]
            yield f"rank test of {name}: p > 0.003", shown(p, ".3g"), (p or 0) > 0.003
    elif beta := parameters.get("beta"):
        yield from covered("β", beta)
        sd, mean = beta["pull_sd"], beta["pull_mean"]
        yield "sd of the pulls is 0.8 to 1.25", shown(sd, ".2f"), 0.8 <= (sd or 0) <= 1.25
        small = mean is not None and abs(mean) < 0.35
        yield "mean of the pulls is under 0.35 in size", shown(mean, "+.2f"), small
    else:
        for name, statistics in parameters.items():
            yield from covered(name, statistics)
            for key, what, expected in ("bias", "bias", 0), ("pull_sd", "sd of the pulls", 1):
                value, error = statistics[key], statistics[f"{key}_error"]
                asked = f"{what} of {name} is {expected}, within 3 standard errors"
                passed = bool(error) and abs(value - expected) < 3 * error
                yield asked, f"{shown(value, '.4f')} ± {shown(error, '.4f')}", passed


def covered(parameter: str, statistics: dict) -> Iterator[Criterion]:
    """Yield the criteria on how often a parameter's intervals and error bars hold the truth."""
    for key, name in ("coverage", "interval"), ("error_bar_coverage", "error bar"):
        for level, each in statistics[key].items():
            sigmas = (each["share"] - each["expected"]) / each["error"]
            asked = f"{level}% {name} covers {parameter}, within 3 binomial σ"
            yield asked, f"{each['share']:.1%} ({sigmas:+.1f}σ)", abs(sigmas) < 3


def shown(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def table(case: str, result: dict) -> str:
    """Return a case's page: its settings, its criteria and the job's own summary."""
    fewest, from_priors = MOCKS.get(case, USUAL_MOCKS), "from_priors" in CASES[case]["mock"]
    lines = [f"# Coverage: {case}", "", f"`python validation/coverage_runs.py {case}`", ""]
    lines += [f"- {name}: `{value}`" for name, value in CASES[case].items()]
    lines += ["", "| Method | Criterion | Measured | |", "|---|---|--:|---|"]
    for name, method in reversed(result["methods"].items()):
        for asked, measured, passed in criteria(method, from_priors, fewest):
            lines.append(
                f"| {LABELS[name]} | {asked} | {measured} | {'pass' if passed else 'FAIL'} |"
            )
    gradients = sum(result["cost"].get(key, 0) for key in ("gradients", "warmup_gradients"))
    cost = f"Gradients per mock, with warm-up: {gradients / result['mocks']:,.0f}."
    return "\n".join([*lines, "", "```", *summary(result), cost, *result["warnings"], "```", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--cores", type=int, help="by default all")
    parser.add_argument("--out", type=Path, default=Path("runs/coverage"), help="the jobs' folder")
    parser.add_argument("--mocks", type=int, help="for each case; by default 50 or 100")
    parser.add_argument(
        "--tables", type=Path, default=Path(__file__).with_name("results"), help="their folder"
    )
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"unknown case {min(unknown)!r}; choose from {', '.join(CASES)}")
    options.tables.mkdir(parents=True, exist_ok=True)
    shared = {"kind": "coverage", "cosmology": {"Omega_m": 0.3, "preset": "paper"}}
    for case in options.cases or CASES:
        mocks = options.mocks or MOCKS.get(case, USUAL_MOCKS)
        spec = parse_job(shared | CASES[case] | {"name": case, "mocks": mocks}, Path)
        with Display(Console()) as display:
            result = run_job(
                spec, options.out / case, Runtime(LocalExecutor(options.cores), display)
            )
        page = table(case, result)
        (options.tables / f"coverage_{case}.md").write_text(page, encoding="utf-8")
        print(page)


if __name__ == "__main__":
    main()
