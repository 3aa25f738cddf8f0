"""Test the error bars on ensembles of mocks: drawn from the model, and Poisson catalogues.

    python validation/coverage_runs.py [calibration] [sparse] [dense] [--cores N] [--out DIR]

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
FEWEST_MOCKS = 100


def catalogues(seed: int, noise_power: float, wiggle_amplitude: float) -> dict:
    """Return a job on Poisson catalogues with the default inference."""
    mock = {
        "cutoff": 2 * CUTOFF,
        "bias": BIAS,
        "noise_power": noise_power,
        "catalog": True,
        "beta_range": [0.97, 1.03],
        "wiggle_amplitude": wiggle_amplitude,
    }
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
    "sparse": catalogues(2, noise_power=5500.0, wiggle_amplitude=7.0),
    "dense": catalogues(3, noise_power=550.0, wiggle_amplitude=4.0),
}

# What is asked, what was measured, and whether that passes.
Criterion = tuple[str, str, bool]


def criteria(method: dict, from_priors: bool) -> Iterator[Criterion]:
    """Yield what a method must meet."""
    parameters = method["parameters"]
    count = parameters["beta"]["mocks"] if parameters else 0
    yield f"at least {FEWEST_MOCKS} mocks have a posterior", str(count), count >= FEWEST_MOCKS
    yield "no mock failed", str(len(method["failed"])), not method["failed"]
    if from_priors:
        for name, statistics in parameters.items():
            p = statistics["ranks"]["p_value"]
            yield f"rank test of {name}: p > 0.003", shown(p, ".3g"), (p or 0) > 0.003
    elif beta := parameters.get("beta"):
        for key, name in ("coverage", "interval"), ("error_bar_coverage", "error bar"):
            for level, each in beta[key].items():
                sigmas = (each["share"] - each["expected"]) / each["error"]
                measured = f"{each['share']:.1%} ({sigmas:+.1f}σ)"
                yield f"{level}% {name} covers β, within 3 binomial σ", measured, abs(sigmas) < 3
        sd, mean = beta["pull_sd"], beta["pull_mean"]
        yield "sd of the pulls is 0.8 to 1.25", shown(sd, ".2f"), 0.8 <= (sd or 0) <= 1.25
        small = mean is not None and abs(mean) < 0.35
        yield "mean of the pulls is under 0.35 in size", shown(mean, "+.2f"), small


def shown(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def table(case: str, result: dict) -> str:
    """Return a case's page: its settings, its criteria and the job's own summary."""
    lines = [f"# Coverage: {case}", "", f"`python validation/coverage_runs.py {case}`", ""]
    lines += [f"- {name}: `{value}`" for name, value in CASES[case].items()]
    lines += ["", "| Method | Criterion | Measured | |", "|---|---|--:|---|"]
    for name, method in reversed(result["methods"].items()):
        for asked, measured, passed in criteria(method, "priors" in CASES[case]):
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
    parser.add_argument("--mocks", type=int, default=FEWEST_MOCKS, help="for each case")
    parser.add_argument(
        "--tables", type=Path, default=Path(__file__).with_name("results"), help="their folder"
    )
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"unknown case {min(unknown)!r}; choose from {', '.join(CASES)}")
    options.tables.mkdir(parents=True, exist_ok=True)
    shared = {"kind": "coverage", "cosmology": {"Omega_m": 0.3, "preset": "paper"}}
    for case in options.cases or CASES:
        spec = parse_job(shared | CASES[case] | {"name": case, "mocks": options.mocks}, Path)
        with Display(Console()) as display:
            result = run_job(
                spec, options.out / case, Runtime(LocalExecutor(options.cores), display)
            )
        page = table(case, result)
        (options.tables / f"coverage_{case}.md").write_text(page, encoding="utf-8")
        print(page)


if __name__ == "__main__":
    main()
