"""Time the gradient in redshift space and at third order, over the default one, on one core.

    python benchmarks/extensions.py [BOX CUTOFF]

The models take turns, so that a drift in the machine's speed cancels.
"""

import statistics
import sys

from gradient import gradient_of, median_seconds

SIZES = (600.0, 0.17), (1000.0, 0.15), (2000.0, 0.15)
MODELS = {  # The basis, and what is added to its default model.
    "Redshift space": ("lagrangian", {"line_of_sight": "z"}),
    "Third order": ("lagrangian", {"bias_order": 3}),
    "Both": ("lagrangian", {"bias_order": 3, "line_of_sight": "z"}),
    "Third order, Eulerian": ("eulerian", {"bias_order": 3}),
}


def row(box, cutoff):
    plain = {bias: gradient_of(box, cutoff, bias, 1) for bias in ("lagrangian", "eulerian")}
    cells = [f"{box:g}", f"{cutoff:g}"]
    for bias, settings in MODELS.values():
        extended = gradient_of(box, cutoff, bias, 1, **settings)
        ratios = [median_seconds(extended, 1) / median_seconds(plain[bias], 1) for _ in range(5)]
        cells.append(f"{statistics.median(ratios):.2f}")
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    print(f"| L | Λ | {' | '.join(MODELS)} |", "|---" * (2 + len(MODELS)) + "|", sep="\n")
    for size in [map(float, sys.argv[1:])] if sys.argv[1:] else SIZES:
        row(*size)
