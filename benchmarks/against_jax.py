"""Time the gradient against the JAX baseline, both pinned to the same cores (Linux).

    python benchmarks/against_jax.py

The baseline is reference/jax_baseline.py, beside the folder that BAOFIELD_TEST_DATA names.
"""

import os
import subprocess
import sys
from pathlib import Path

# The last size has a natural lattice of 114 = 2 x 3 x 19 particles a side.
SIZES = (1000, 0.15), (2000, 0.15), (2000, 0.2), (1400, 0.17)


def seconds(script, cores, *arguments):
    pinned = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = ["taskset", "-c", pinned, sys.executable, script, *map(str, arguments)]
    return float(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1])


def main():
    baseline = Path(os.environ["BAOFIELD_TEST_DATA"]).parent / "reference" / "jax_baseline.py"
    ours = Path(__file__).with_name("gradient.py")
    print(
        "| L | Λ | Bias | One core (s) | JAX (s) | Ratio | Two cores (s) | JAX (s) | Ratio "
        "| Two threads over one |\n" + "|---" * 10 + "|"
    )
    for box, cutoff in SIZES:
        for bias in "lagrangian", "eulerian":
            cells, own = [box, cutoff, bias], []
            for cores in 1, 2:
                mine, theirs = (seconds(s, cores, box, cutoff, bias) for s in (ours, baseline))
                cells += [f"{mine:.3f}", f"{theirs:.2f}", f"{theirs / mine:.1f}"]
                own.append(mine)
            print("|", " | ".join(map(str, cells)), f"| {own[0] / own[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
