"""Time the gradient against the JAX baseline, both pinned to the same cores (Linux).

    python benchmarks/against_jax.py [BOX CUTOFF]

The baseline is reference/jax_baseline.py, beside the folder that BAOFIELD_TEST_DATA names.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

# The last size has a natural lattice of 114 = 2 x 3 x 19 particles a side.
SIZES = (1000, 0.15), (2000, 0.15), (2000, 0.2), (1400, 0.17)


def seconds(script, cores, *arguments):
    pinned = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = ["taskset", "-c", pinned, sys.executable, script, *map(str, arguments)]
    return float(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1])


def on_one_core_and_two(script, box, cutoff, bias):
    return np.array([seconds(script, cores, box, cutoff, bias) for cores in (1, 2)])


def main():
    baseline = Path(os.environ["BAOFIELD_TEST_DATA"]).parent / "reference" / "jax_baseline.py"
    ours = Path(__file__).with_name("gradient.py")
    print(
        "| L | Λ | Bias | One core (s) | JAX (s) | Ratio | Two cores (s) | JAX (s) | Ratio "
        "| Two threads over one |\n" + "|---" * 10 + "|"
    )
    for box, cutoff in [sys.argv[1:]] if sys.argv[1:] else SIZES:
        for bias in "lagrangian", "eulerian":
            timed = partial(on_one_core_and_two, box=box, cutoff=cutoff, bias=bias)
            before, theirs, after = timed(ours), timed(baseline), timed(ours)
            mine = (before + after) / 2  # So that a drift in the machine's speed cancels.
            cells = [f"{a:.3f} | {b:.2f} | {b / a:.1f}" for a, b in zip(mine, theirs, strict=True)]
            row = box, cutoff, bias, *cells, f"{mine[0] / mine[1]:.2f}"
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
