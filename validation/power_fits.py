"""Are both fits of β to P(k) unbiased, with errors that match the scatter?

    python validation/power_fits.py [--mocks 200] [--pairs 64] [--work runs/power_fits]

The mocks are Mock A in a small box, with its wiggles raised so that each one constrains β. Each
fit runs as `compare` runs it. The same command resumes. The table goes to results/power_fits.md.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.forward import ForwardModel
from bao_kernels.measure import (
    BaoFit,
    Overdensity,
    PowerSpectrum,
    Recipe,
    StandardAnalysis,
    expected_damping,
    fit_damped_wiggles,
    fit_edges,
    fit_mock_templates,
    large_scale_bias,
)
from bao_kernels.measure.bins import Bins
from bao_kernels.mocks import MOCK_A, make_mock, poisson_catalogue
from bao_kernels.mocks.templates import TemplateMocks, template_betas
from bao_service.jobs.spectrum import PAPER_TABLE
from bao_service.readers import read_linear_power

BOX, K_MAX, BETA, AMPLITUDE = 500.0, 0.2, 1.03, 4.0
STAGES = ("before", "after")

SPECTRUM, _ = read_linear_power(PAPER_TABLE, redshift=0.0)
TEMPLATE = DilatedWiggles(SPECTRUM, AMPLITUDE)
MODEL = ForwardModel(BOX, MOCK_A.cutoff, MOCK_A.basis)
EDGES = fit_edges(K_MAX)
BETAS = template_betas((0.8, 1.2), K_MAX, SPECTRUM.bao_scale)
TRUTH = {"bias": MOCK_A.bias, "noise_power": MOCK_A.noise_power}
PAPER = StandardAnalysis(
    BOX, MOCK_A.bias["delta"], Recipe.paper(K_MAX, MODEL.modes.grid_size), EDGES
)


def measure(seed: int) -> np.ndarray:
    """Return (power, shot noise) of one mock's four spectra, the bias repeated as a fifth."""
    mock = make_mock(MODEL, TEMPLATE, beta=BETA, seed=seed, **TRUTH)
    rng = np.random.default_rng([seed, 1])
    positions = poisson_catalogue(mock.noiseless, BOX, 1 / MOCK_A.noise_power, rng)
    bias = large_scale_bias(Overdensity.from_catalogue(positions, BOX, 32), SPECTRUM)
    usual = StandardAnalysis(BOX, bias, Recipe(), EDGES)
    spectra = *usual.spectra(positions), *PAPER.spectra(positions)
    rows = np.array([(spectrum.power, spectrum.shot_noise) for spectrum in spectra])
    return np.vstack([rows, np.full_like(rows[:1], bias)])


def stored(work: Path, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Return an array from disk, computing it first if need be."""
    path, unfinished = work / f"{name}.npy", work / "unfinished.npy"
    if not path.exists():
        np.save(unfinished, compute())
        unfinished.replace(path)
    return np.load(path)


def row(name: str, fits: list[BaoFit]) -> str:
    """Return a line of the table. Every mock counts, whatever its verdict."""
    beta, sd = np.array([(fit.beta, fit.sd) for fit in fits]).T
    scatter, count = beta.std(ddof=1), len(fits)
    offset, offset_error = beta.mean() - BETA, scatter / np.sqrt(count)
    ratio = scatter / np.sqrt(np.mean(sd**2))
    ratio_error = ratio / np.sqrt(2 * (count - 1))
    passed = abs(offset) < 3 * offset_error and abs(ratio - 1) < 3 * ratio_error
    cells = [
        name,
        f"{offset:+.4f} ± {offset_error:.4f}",
        f"{scatter:.4f}",
        f"{ratio:.3f} ± {ratio_error:.3f}",
        f"{np.mean(np.abs(beta - BETA) < sd):.0%}",
        f"{np.mean([fit.beta_mc_error for fit in fits]):.4f}, "
        f"{np.mean([fit.sd_mc_error for fit in fits]):.4f}",
        f"{np.mean([fit.chi2 / fit.degrees_of_freedom for fit in fits]):.2f}",
        f"{sum(fit.verdict == 'unconstrained' for fit in fits)}",
        "yes" if passed else "**no**",
    ]
    return f"| {' | '.join(cells)} |"


def main(mocks: int, pairs: int, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    measured = np.array([stored(work, f"mock-{i}", partial(measure, i)) for i in range(mocks)])
    template_mocks = TemplateMocks(MODEL, TEMPLATE, PAPER, BETAS, BETA, **TRUTH)
    templates = template_mocks.templates(pairs, cache=partial(stored, work))
    bins = Bins(BOX, EDGES)
    lines = [
        f"{mocks} mocks: Mock A with L = {BOX:g} Mpc/h, β = {BETA} and wiggles × {AMPLITUDE:g}; "
        f"k_max = {K_MAX} h/Mpc; templates from {pairs} pairs.",
        "",
        "| Fit | Mean β − truth | Scatter | Scatter / error | Within 1σ | Templates' errors in β, σ"
        " | χ²/dof | Unconstrained | Within 3 standard errors |",
        "|---" * 9 + "|",
    ]
    for stage, name in enumerate(STAGES):
        fits = []
        for mock in measured:
            noise, smoothing = MOCK_A.noise_power / mock[-1, 0, 0] ** 2, Recipe().smoothing
            damping = expected_damping(SPECTRUM, smoothing if stage else None, noise)
            spectrum = PowerSpectrum(bins, *mock[stage])
            fits.append(fit_damped_wiggles(spectrum, TEMPLATE, damping=damping))
        lines.append(row(f"damped, {name} reconstruction", fits))
    for stage, name in enumerate(STAGES):
        spectra = (PowerSpectrum(bins, *mock[2 + stage]) for mock in measured)
        fits = [fit_mock_templates(spectrum, templates[stage]) for spectrum in spectra]
        lines.append(row(f"mock templates, {name} reconstruction", fits))

    plain = measured[:, 2:4, 0].var(axis=0, ddof=1)
    paired = np.array([stage.level.var(axis=0, ddof=1) for stage in templates])
    worth = 1 / np.mean(paired / plain, axis=-1)
    lines += [
        "",
        f"In the variance of a bin, a pair is worth {worth[0]:.1f} plain mocks before "
        f"reconstruction and {worth[1]:.1f} after it.",
    ]
    table = Path(__file__).parent / "results" / "power_fits.md"
    table.parent.mkdir(exist_ok=True)
    table.write_text("\n".join(lines) + "\n")
    print(table.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mocks", type=int, default=200)
    parser.add_argument("--pairs", type=int, default=64)
    parser.add_argument("--work", type=Path, default=Path("runs/power_fits"))
    main(**vars(parser.parse_args()))
