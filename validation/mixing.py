"""Start chains with the noise three times too high and too low, and measure the slow directions.

    python validation/mixing.py [MOCK_CUTOFF]

The mock is Mock A in a box of 400 Mpc/h with raised wiggles, analysed at a cutoff of 0.2 h/Mpc.
Making it at 0.2 too, in place of Mock A's 0.3, leaves less noise and is harder. The noise level is
the mean of P_ε over the kept modes. Writes validation/results/mixing_MOCK_CUTOFF.json.
"""

import json
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats
from samplers import NAMES, chain_draws, compare, mock_posterior

from bao_kernels.forward import ForwardModel
from bao_kernels.mocks import MOCK_A

DRAWS = 2500


def run(factor, mock_cutoff):
    model = ForwardModel(400.0, 0.2)
    posterior = mock_posterior(
        model, MOCK_A.bias, MOCK_A.noise_power, ForwardModel(400.0, mock_cutoff)
    )
    start = factor * MOCK_A.noise_power
    draws = chain_draws(posterior, DRAWS, chains=1, seed=int(3 * factor), starting_noise=start)
    shape = (1 + draws["sigma_eps2"][..., None] * model.modes.k**2) ** 2
    return draws | {"noise_level": draws["noise_power"] * shape.mean(axis=-1)}


if __name__ == "__main__":
    mock_cutoff = float(sys.argv[1]) if sys.argv[1:] else MOCK_A.cutoff
    with ProcessPoolExecutor(2) as pool:
        high, low = pool.map(run, [3, 1 / 3], [mock_cutoff] * 2)
    both, names = {key: np.vstack([high[key], low[key]]) for key in high}, (*NAMES, "noise_level")
    table = {
        "high against low": compare(high, low),
        "gradients_per_ess": {
            name: both["gradients"].sum() / float(array_stats.ess(both[name])) for name in names
        },
        "r_hat": {name: float(array_stats.rhat(both[name])) for name in names},
        "acceptance": both["acceptance_rate"].mean(),
        "divergences": both["diverging"].sum(),
    }
    (Path(__file__).parent / "results" / f"mixing_{mock_cutoff}.json").write_text(
        json.dumps(table, indent=1) + "\n"
    )
