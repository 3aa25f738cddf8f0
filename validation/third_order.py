"""Measure what third-order bias does to the offset of β on Mock A, with the true phases fixed.

    python validation/third_order.py [REALISATIONS]

With fixed phases the posterior of β is a narrow Gaussian, so a parabola through a few values of
the log density takes the place of a chain. The noise is fitted at each, and the bias integrated
out. The same command resumes, and writes validation/results/third_order.md.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from tables import markdown_table

from bao_kernels import ForwardModel
from bao_kernels.cosmology import DampedSine
from bao_kernels.inference import FieldLevelPosterior, InitialField, Priors
from bao_kernels.inference.start import phases_of
from bao_kernels.mocks import MOCK_A, make_mock
from bao_service.jobs.spectrum import PAPER_TABLE
from bao_service.readers import read_linear_power

BOX, CUTOFF = 2000.0, 0.2
MODELS = {  # The orders of the bias and of LPT.
    "second-order bias, 2LPT": (2, 2),
    "third-order bias, 2LPT": (3, 2),
    "third-order bias, 3LPT": (3, 3),
}
OFFSETS = np.array([-0.01, 0.0, 0.01])
RESULTS = Path(__file__).parent / "results"


def profile(posterior, phases, beta):
    """Return the highest log density of the phases at this β, and the noise at the cutoff there."""
    parameters = np.array([beta, 7.0, 7.0])
    variance = posterior.linear_variance(parameters)
    point, _ = posterior(posterior.mixture((np.sqrt(variance), phases)), parameters)
    jacobian = posterior.modes.shell_counts @ np.log(variance)

    def cost(noise):
        return -posterior.log_density(point._replace(parameters=np.append(beta, noise))) - jacobian

    best = minimize(cost, parameters[1:], method="Nelder-Mead", options={"fatol": 1e-3})
    return -best.fun, np.exp(best.x[1])


def measure(model, template, mock):
    data = model.modes.from_grid(mock.grid)
    posterior = FieldLevelPosterior(model, data, template, Priors(rescale=False))
    phases = phases_of(posterior, InitialField(model.modes.from_grid(mock.initial), MOCK_A.beta))
    heights, noise = np.transpose(
        [profile(posterior, phases, MOCK_A.beta * (1 + x)) for x in OFFSETS]
    )
    curvature, slope, _ = np.polyfit(OFFSETS, heights - heights[1], 2)
    return [-50 * slope / curvature, 100 / np.sqrt(-2 * curvature), noise[1]]


def page(rows):
    values = np.array(rows)
    changes = values[..., 0] - values[:, :1, 0]

    def mean(sample):
        return f"{sample.mean():+.2f} ± {sample.std(ddof=1) / len(sample) ** 0.5:.2f}"

    table = [
        [
            name,
            mean(offset),
            mean(change),
            f"{offset.std(ddof=1):.2f}",
            f"{sd.mean():.2f}",
            f"{noise.mean():.0f}",
        ]
        for name, (offset, sd, noise), change in zip(
            MODELS, values.transpose(1, 2, 0), changes.T, strict=True
        )
    ]
    header = "Model", "Offset, %", "Change, %", "Scatter, %", "σ(β), %", "P_ε(Λ), (Mpc/h)³"
    title = (
        f"`python validation/third_order.py`: {len(rows)} realisations of Mock A at L = {BOX:g} "
        f"Mpc/h and Λ = {CUTOFF} h/Mpc, with fixed phases."
    )
    return "\n".join([title, *markdown_table(header, table)])


def main(realisations):
    template = DampedSine.fit(read_linear_power(PAPER_TABLE, redshift=0.0)[0])
    source = ForwardModel(BOX, MOCK_A.cutoff)
    models = [ForwardModel(BOX, CUTOFF, bias_order=b, lpt_order=lpt) for b, lpt in MODELS.values()]
    stored = RESULTS / "third_order.json"
    rows = json.loads(stored.read_text()) if stored.exists() else []
    truth = {"beta": MOCK_A.beta, "bias": MOCK_A.bias, "noise_power": MOCK_A.noise_power}
    for seed in range(len(rows) + 1, realisations + 1):
        mock = make_mock(source, template, seed=seed, **truth)
        rows.append(np.round([measure(model, template, mock) for model in models], 4).tolist())
        stored.write_text(json.dumps(rows) + "\n")
    (RESULTS / "third_order.md").write_text(page(rows), encoding="utf-8")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 8)
