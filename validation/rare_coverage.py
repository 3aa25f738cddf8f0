"""Do the error bars of β hold for rare tracers that are outside the model's family?

    python validation/rare_coverage.py [DIR]

The peaks and lognormal points are those of sparse_tracers.py, with raised wiggles. Each mock's
draws are kept in DIR, so the same command resumes. After a change to the inference, give a new DIR.
Writes validation/results/rare_coverage.md.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from bands import CUTOFF
from sparse_tracers import BOX, SPECTRUM, WARMUP, catalogue, default_posterior, job
from tables import markdown_table

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.forward import ForwardModel
from bao_kernels.inference import FieldLevelChain
from bao_kernels.sampling.calibration import calibration, outcome_of_curve, outcome_of_draws
from bao_service.jobs.compare.fits import analysis_of, damped_fits
from bao_service.readers import Catalogue

NAMES = "3,300 lognormal points", "3,300 peaks"
MOCKS, DRAWS, WIGGLE_AMPLITUDE = 60, 60, 6.0
TEMPLATE = DilatedWiggles(SPECTRUM, amplitude=WIGGLE_AMPLITUDE)
METHODS = "field level", "after reconstruction"
COMPARISON = job("compare", wiggle_amplitude=WIGGLE_AMPLITUDE)


def field_level(model, positions, seed, beta):
    """Return the draws of β, less the truth."""
    posterior = default_posterior(model, positions, WIGGLE_AMPLITUDE)
    chain = FieldLevelChain(posterior, seed=seed, warmup=WARMUP)
    draws = [chain.step().parameters["beta"] for _ in range(WARMUP + DRAWS)]
    return np.array(draws[WARMUP:]) - beta


def outcomes_of(model, name, seed, file):
    """Return one mock's outcomes: at field level, and after reconstruction."""
    rng = np.random.default_rng([NAMES.index(name), seed])
    beta = rng.uniform(0.97, 1.03)
    positions, _ = catalogue(name, model.modes, partial(TEMPLATE.power, beta=beta), rng)
    if not file.exists():
        np.save(file, field_level(model, positions, seed, beta))
    draws = np.load(file)
    analysis = analysis_of(COMPARISON, Catalogue(positions, None, BOX, origin=0.0), SPECTRUM, 1)
    *_, after = damped_fits(
        COMPARISON, SPECTRUM, analysis, analysis.spectra(positions)
    ).stages.values()
    fit = outcome_of_curve(beta, *after.marginal("beta"))
    return outcome_of_draws(0.0, draws, DRAWS, rng), fit


def statistics(outcomes):
    found = calibration(outcomes)
    return {
        "Scatter": f"{found['scatter']:.4f}",
        "Mean error": f"{found['mean_error']:.4f}",
        "Mean pull": f"{found['pull_mean']:+.2f}",
        "sd of pulls": f"{found['pull_sd']:.2f}",
    }


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    model, rows = ForwardModel(BOX, CUTOFF), []
    for name in NAMES:
        outcomes = [
            outcomes_of(model, name, seed, folder / f"{name} {seed}.npy") for seed in range(MOCKS)
        ]
        for method, outcome in zip(METHODS, zip(*outcomes, strict=True), strict=True):
            cells = statistics(outcome)
            rows.append([name, method, *cells.values()])
    mocks = f"{MOCKS} mocks each, at L = {BOX:g}, with {WIGGLE_AMPLITUDE:g} times the wiggles"
    lines = ["# Coverage of rare tracers", "", f"`python validation/rare_coverage.py`: {mocks}."]
    text = "\n".join(lines + markdown_table(["Tracers", "Method", *cells], rows))
    (Path(__file__).parent / "results" / "rare_coverage.md").write_text(text, encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "runs/rare_coverage"))
