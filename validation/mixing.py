"""Start chains with the noise three times too high and too low, and measure the slow directions.

    python validation/mixing.py

The mock is Mock A in a box of 400 Mpc/h with raised wiggles, made and analysed at a cutoff of
0.2 h/Mpc. Writes validation/results/mixing.json.
"""

import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats
from samplers import NAMES, chain_draws, compare, mock_posterior

from bao_kernels.forward import ForwardModel
from bao_kernels.mocks import MOCK_A


def run(factor):
    posterior = mock_posterior(ForwardModel(400.0, 0.2), MOCK_A.bias, MOCK_A.noise_power)
    start = factor * MOCK_A.noise_power
    return chain_draws(posterior, 1000, chains=1, seed=int(3 * factor), starting_noise=start)


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        high, low = pool.map(run, [3, 1 / 3])
    both = {key: np.vstack([high[key], low[key]]) for key in high}
    table = {
        "high against low": compare(high, low),
        "gradients_per_ess": {
            name: both["gradients"].sum() / float(array_stats.ess(both[name])) for name in NAMES
        },
        "r_hat": {name: float(array_stats.rhat(both[name])) for name in NAMES},
    }
    (Path(__file__).parent / "results" / "mixing.json").write_text(
        json.dumps(table, indent=1) + "\n"
    )
