"""Sample σ8 on a particle-mesh catalogue and on Mock A, under each likelihood.

    BAOFIELD_TEST_DATA=FOLDER python validation/amplitude.py [CASE ...]

It uses the library, which unlike a job does not refuse σ8 for a catalogue. The same command
resumes, and writes validation/results/amplitude.md.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats
from samplers import chain_draws
from tables import markdown_table

from bao_kernels import ForwardModel
from bao_kernels.cosmology import DilatedWiggles, growth_factor
from bao_kernels.inference import FieldLevelPosterior, Priors, stabilise
from bao_kernels.mesh import catalogue_modes
from bao_kernels.mocks import MOCK_A, make_mock
from bao_service.jobs.spectrum import PAPER_TABLE
from bao_service.readers import read_linear_power

CUTOFF, DRAWS = 0.15, 60
SPECTRUM = read_linear_power(PAPER_TABLE, redshift=0.0)[0]
RESULTS = Path(__file__).parent / "results"


def open_box(bias_order, stabilised):
    model = ForwardModel(1000.0, CUTOFF, bias_order=bias_order)
    positions = np.load(Path(os.environ["BAOFIELD_TEST_DATA"]) / "pm_boxes/open_positions.npy")
    data, floor = catalogue_modes(positions, model.modes), model.modes.volume / len(positions)
    if stabilised:
        data, floor, _ = stabilise(model.modes, data, floor)
    template = DilatedWiggles(SPECTRUM.scaled(growth_factor(0.3, 0.5) ** 2))
    return model, data, template, Priors(shot_noise=floor, sigma8=SPECTRUM.sigma8)


def mock_a():
    model, template = ForwardModel(600.0, CUTOFF), DilatedWiggles(SPECTRUM)
    truth = {"beta": MOCK_A.beta, "bias": MOCK_A.bias, "noise_power": MOCK_A.noise_power}
    mock = make_mock(ForwardModel(model.box, MOCK_A.cutoff), template, seed=1, **truth)
    return model, model.modes.from_grid(mock.grid), template, Priors(sigma8=SPECTRUM.sigma8)


CASES = {
    "open, second order": lambda: open_box(2, stabilised=True),
    "open, second order, not stabilised": lambda: open_box(2, stabilised=False),
    "open, third order": lambda: open_box(3, stabilised=True),
    "Mock A at L = 600, second order": mock_a,
}


def main(cases):
    stored = RESULTS / "amplitude.json"
    rows = json.loads(stored.read_text()) if stored.exists() else {}
    for case in (case for case in cases if case not in rows):
        posterior = FieldLevelPosterior(*CASES[case]())
        draws = DRAWS if case.startswith("open") else 4 * DRAWS
        sigma8 = chain_draws(posterior, draws, chains=1)["sigma8"]
        rows[case] = np.round([sigma8.mean(), sigma8.std(), array_stats.ess(sigma8)], 4).tolist()
        stored.write_text(json.dumps(rows, indent=1) + "\n")
    table = [
        [case, f"{mean:.3f} ± {sd:.3f}", f"{(mean - SPECTRUM.sigma8) / sd:+.1f}", f"{ess:.0f}"]
        for case, (mean, sd, ess) in rows.items()
    ]
    title = f"`python validation/amplitude.py`. Λ = {CUTOFF} h/Mpc, σ8 = {SPECTRUM.sigma8:.3f}."
    lines = [title, *markdown_table(["Case", "σ8", "Pull", "ESS"], table)]
    (RESULTS / "amplitude.md").write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
