"""Check the samplers against a closed form on the linear model, and each other on the full one.

    python validation/samplers.py [linear|nonlinear|floor]

Writes validation/results/samplers_CASE.json. `z` is a difference over its standard error.
"""

import json
import sys
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.forward import ForwardModel
from bao_kernels.inference import FieldLevelChain, FieldLevelPosterior, Priors
from bao_kernels.mocks import MOCK_A, make_mock
from bao_service.jobs.spectrum import PAPER_TABLE
from bao_service.readers import read_linear_power

TRUE_BETA, TRUE_BETA_PERP, TRUE_GROWTH_RATE = 0.9, 1.0, 0.7
RIGID = Priors(rescale=False)  # As in the paper, and in the closed form.
NAMES = "beta", "noise_power", "noise_power_at_cutoff", "b_delta"


def mock_posterior(model, bias, noise_power, made_by=None, priors=RIGID, **options):
    """Return the posterior of a mock whose wiggles are raised, so that a small box sees them."""
    template = DilatedWiggles(read_linear_power(PAPER_TABLE, redshift=0.0)[0], amplitude=6.0)
    truth = {"beta": TRUE_BETA}
    if model.in_redshift_space:
        truth = {"beta": (TRUE_BETA, TRUE_BETA_PERP), "growth_rate": TRUE_GROWTH_RATE}
    mock = make_mock(
        made_by or model, template, bias=bias, noise_power=noise_power, seed=0, **truth
    )
    return FieldLevelPosterior(model, model.modes.from_grid(mock.grid), template, priors, **options)


def linear_posterior(**options):
    return mock_posterior(ForwardModel(250.0, 0.3, "linear"), {"delta": 1.2}, 4000.0, **options)


def random_walks(log_density, start, walkers=200, steps=1500):
    """Return (parameter, walker, draw) from Metropolis walks, whose density takes all at once."""
    rng = np.random.default_rng(0)
    x = start + 0.01 * rng.standard_normal((walkers, len(start)))
    here, trace = log_density(x), []
    for step in range(steps):
        if step < steps // 3:
            jump = np.linalg.cholesky(np.cov(x.T))
        proposal = x + 1.8 / len(start) ** 0.5 * rng.standard_normal(x.shape) @ jump.T
        there = log_density(proposal)
        accepted = there - here > -rng.exponential(size=walkers)
        x, here = np.where(accepted[:, None], proposal, x), np.where(accepted, there, here)
        trace.append(x)
    return np.array(trace[steps // 2 :]).T


def closed_form_draws(posterior):
    """Sample the linear model with its field integrated out, in the paper's own parameters."""
    modes = posterior.modes
    k, counts = modes.shell_k, modes.shell_counts
    data_power = np.bincount(modes.shell, np.abs(posterior.data) ** 2) * modes.volume
    cell = modes.volume / modes.grid_size**3

    def log_density(x):
        beta, sigma, sigma2, b1, b2 = x.T[..., None]
        inside = (abs(beta - 1) < 0.2) & (sigma > 0.05) & (b1 > 0)
        inside &= sigma * (1 + sigma2 * posterior.model.cutoff**2) > 0.05
        signal = posterior.template.power(k, np.clip(beta, 0.8, 1.2)) * (b1 - b2 * k**2) ** 2
        total = signal + cell * (sigma * (1 + sigma2 * k**2)) ** 2
        prior = -((b1 - 0.01) ** 2 + b2**2) / (2 * 5**2)
        likelihood = -np.sum(data_power / total + counts * np.log(total), axis=1, keepdims=True)
        return np.where(inside, likelihood + prior, -np.inf)[:, 0]

    start = [TRUE_BETA, np.sqrt(4000 / cell), 0, 1.2, 0]
    beta, sigma, sigma2, b1, _ = random_walks(log_density, start)
    noise = cell * sigma**2
    at_cutoff = noise * (1 + sigma2 * posterior.model.cutoff**2) ** 2
    return dict(zip(NAMES, (beta, noise, at_cutoff, b1), strict=True))


def chain_draws(posterior, draws, chains=2, seed=1, **options):
    """Return (chain, draw) arrays of the parameters, and of the cost in gradients."""
    rows = []
    for index in range(chains):
        chain = FieldLevelChain(posterior, seed=seed, index=index, **options)
        steps = [chain.step() for _ in range(chain.warmup + draws)][chain.warmup :]
        rows.append([step.parameters | step.stats for step in steps])
    return {key: np.array([[row[key] for row in chain] for chain in rows]) for key in rows[0][0]}


def compare(draws, reference, names=NAMES):
    """Return the mean and the width of each parameter, and how far each is from the reference's."""
    table = {}
    for name in names:
        table[name] = {"ess": float(array_stats.ess(draws[name]))}
        for statistic, function in ("mean", np.mean), ("sd", np.std):
            ours, theirs = function(draws[name]), function(reference[name])
            errors = (array_stats.mcse(x[name], method=statistic) for x in (draws, reference))
            z = (ours - theirs) / np.hypot(*errors)
            table[name][statistic] = {"value": ours, "reference": theirs, "z": float(z)}
        table[name]["gradients_per_ess"] = draws["gradients"].sum() / table[name]["ess"]
    return table


def linear():
    reference = closed_form_draws(linear_posterior())
    return {
        "joint": compare(chain_draws(linear_posterior(), 2000), reference),
        "paper": compare(chain_draws(linear_posterior(), 3000, scheme="paper"), reference),
        "joint, bias sampled": compare(
            chain_draws(linear_posterior(marginalise_bias=False), 2000), reference
        ),
    }


def nonlinear(joint_draws=1500, paper_draws=4000, chains=4, **options):
    posterior = mock_posterior(ForwardModel(400.0, 0.15), MOCK_A.bias, 2000.0, **options)
    joint = chain_draws(posterior, joint_draws, chains)
    paper = chain_draws(posterior, paper_draws, chains, scheme="paper")
    return {
        "joint against paper": compare(joint, paper),
        "paper against joint": compare(paper, joint),
    }


def floor():
    """A floor under the noise narrows the direction in which the paper's scheme is slowest."""
    return nonlinear(500, 1500, 2, priors=Priors(shot_noise=2000.0, rescale=False))


CASES = {"linear": linear, "nonlinear": nonlinear, "floor": floor}

if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        text = json.dumps(CASES[case](), indent=1)
        (Path(__file__).parent / "results" / f"samplers_{case}.json").write_text(text + "\n")
