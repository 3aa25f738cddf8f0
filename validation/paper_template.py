"""Forecast σ(β) of Mock A for several ways of fitting the paper's sine to the wiggles.

    python validation/paper_template.py

The paper gives neither its fitted sine nor the weights of that fit. The forecast is the Fisher
information of linear theory, with the bias and the noise that our chains found at each cutoff.
The last rows set the offset of β beside that of the realisation's own linear field. It writes
validation/results/paper_template.md.
"""

import json
from pathlib import Path

import numpy as np
from paper_cases import BOX, CUTOFFS, MOCK_SEEDS, PUBLISHED, Case
from scipy.optimize import least_squares, minimize_scalar
from tables import markdown_table

from bao_kernels import ForwardModel
from bao_kernels.cosmology import DampedSine, DilatedWiggles
from bao_kernels.mocks import MOCK_A, make_mock
from bao_service.jobs.spectrum import PAPER_TABLE
from bao_service.readers import read_linear_power

RESULTS = Path(__file__).parent / "results"
POINTS = {
    "even in k, 0.02 to 0.3": np.linspace(0.02, 0.3, 500),
    "even in k, 0 to 0.5": np.linspace(0.001, 0.5, 500),
    "even in ln k, 0.01 to 0.5": np.geomspace(0.01, 0.5, 500),
    "even in ln k, 0.001 to 1": np.geomspace(0.001, 1, 500),
}


def refitted(sine, table, k):
    def misfit(values):
        return DampedSine(sine.broad_band, *values).wiggles(k, 1.0) - table.wiggles(k, 1.0)

    start = [sine.A, sine.r_fid, sine.phase, sine.k_D]
    return DampedSine(sine.broad_band, *least_squares(misfit, start, x_scale="jac").x)


def forecast(template, cutoff, row):
    k, beta = np.linspace(2 * np.pi / BOX, cutoff, 2000), row["true_beta"]
    low, high = (row[name]["mean"] ** 0.5 for name in ("noise_power", "noise_power_at_cutoff"))
    noise = (low + (high - low) * (k / cutoff) ** 2) ** 2
    signal = row["b_delta"]["mean"] ** 2 * template.power(k, beta)
    slope = template.wiggles_slope(k, beta) / (1 + template.wiggles(k, beta))
    information = BOX**3 / (4 * np.pi**2) * np.trapezoid((k * slope / (1 + noise / signal)) ** 2, k)
    return information**-0.5


def own_offsets(sine, cutoffs):
    """Yield the offset of the β that fits the mock's true linear field best, below each cutoff."""
    model = ForwardModel(BOX, MOCK_A.cutoff, "linear")
    mock = make_mock(model, sine, beta=MOCK_A.beta, bias={}, noise_power=0.0, seed=MOCK_SEEDS["A"])
    modes = model.modes
    power = np.bincount(modes.shell, np.abs(modes.from_grid(mock.initial)) ** 2) * modes.volume
    for cutoff in cutoffs:

        def deviance(beta, kept=modes.shell_k < cutoff):
            expected = sine.power(modes.shell_k, beta)
            return np.sum((power / expected + modes.shell_counts * np.log(expected))[kept])

        yield minimize_scalar(deviance, bounds=(0.95, 1.03), method="bounded").x / MOCK_A.beta - 1


def main():
    spectrum = read_linear_power(PAPER_TABLE, redshift=0.0)[0]
    table, sine = DilatedWiggles(spectrum), DampedSine.fit(spectrum)
    templates = {"the spectrum's own wiggles": table, "our sine: by modes, 0.04 to 0.3": sine}
    templates |= {f"sine: {name}": refitted(sine, table, k) for name, k in POINTS.items()}
    stored = json.loads((RESULTS / "paper.json").read_text())["chains"]
    chains = {
        c: stored[c.name] for x in CUTOFFS if (c := Case("A", "lagrangian", x)).name in stored
    }
    k = np.linspace(0.1, 0.2, 500)
    rows = [
        [
            f"Forecast, {name}",
            f"{template.wiggles(k, 1.0).std() / table.wiggles(k, 1.0).std():.2f}",
            *(f"{100 * forecast(template, case.cutoff, row):.2f}%" for case, row in chains.items()),
        ]
        for name, template in templates.items()
    ]
    rows.append(["Our chains", "", *(f"{100 * row['sd']:.2f}%" for row in chains.values())])
    rows.append(["The paper", "", *(PUBLISHED[case].sd for case in chains)])
    offsets = {
        "our chains": [row["beta"] / row["true_beta"] - 1 for row in chains.values()],
        "our true linear field": own_offsets(sine, [case.cutoff for case in chains]),
    }
    rows += [
        [f"Offset, {name}", "", *(f"{x:+.2%}" for x in each)] for name, each in offsets.items()
    ]
    header = ["σ(β)", "Height at 0.1 < k < 0.2", *(f"Λ = {case.cutoff}" for case in chains)]
    title = "`python validation/paper_template.py`. Heights are over the spectrum's own wiggles."
    text = "\n".join([title, *markdown_table(header, rows)])
    (RESULTS / "paper_template.md").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
