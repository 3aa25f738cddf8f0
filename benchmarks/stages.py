"""Show where a Lagrangian gradient spends its time on one core, and how that scales.

    python benchmarks/stages.py [BOX CUTOFF]

"Bare FFTs" are the gradient's 26 real transforms, whole, with FFTW's measured plans. "Streaming"
is the time to read and write a stage's large arrays once, at this machine's memory bandwidth.
"""

import cProfile
import pstats
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyfftw
from gradient import gradient_of, median_seconds

from bao_kernels.forward import ForwardModel

SIZES = (2000, 0.15), (3200, 0.2)
TRANSFORMS = 26
STAGES = {  # By the file that the profiler names, with the scalars moved for each particle.
    "particles.py": ("Spread and gather", 39),
    "fft.py": ("FFTW", 0),
    "fft_passes.py": ("Transposes", 27),
    "pointwise.py": ("Node-by-node", 28),
}


def bare_ffts(size):
    field = pyfftw.empty_aligned((size,) * 3, np.float32)
    half = pyfftw.empty_aligned((size, size, size // 2 + 1), np.complex64)
    options = {"axes": (0, 1, 2), "planning_timelimit": 5}
    there = pyfftw.FFTW(field, half, **options)
    back = pyfftw.FFTW(half, field, direction="FFTW_BACKWARD", **options)
    field[:] = 1
    return TRANSFORMS / 2 * (median_seconds(there.execute, 3) + median_seconds(back.execute, 3))


def seconds_per_scalar():
    source = np.ones(50_000_000, np.float32)
    target = source.copy()
    return median_seconds(lambda: np.add(source, 1, out=target), 3) / (2 * source.size)


def row(box, cutoff):
    gradient, model = gradient_of(box, cutoff, "lagrangian", 1), ForwardModel(box, cutoff)
    total = median_seconds(gradient, 3)
    profile, by_file = cProfile.Profile(), Counter()
    profile.runcall(gradient)
    for (path, *_), (_, _, own, *_) in pstats.Stats(profile).stats.items():
        by_file[Path(path).name] += own
    streaming, bare = seconds_per_scalar() * model.particles, bare_ffts(model.lattice)
    cells = [f"{box:g}", cutoff, f"{total:.3f}", f"{bare:.3f}", f"{total / bare:.2f}"]
    for name, (_, scalars) in STAGES.items():
        limit = f" ({by_file[name] / (scalars * streaming):.1f}× streaming)" if scalars else ""
        cells.append(f"{by_file[name] / by_file.total():.0%}{limit}")
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    stages = " | ".join(name for name, _ in STAGES.values())
    print(f"| L | Λ | Gradient (s) | Bare FFTs (s) | Ratio | {stages} |")
    print("|---" * 9 + "|", flush=True)
    for size in SIZES:  # Each in its own process, which has no FFTW wisdom.
        subprocess.run([sys.executable, __file__, *map(str, size)], check=True)


if __name__ == "__main__":
    row(*map(float, sys.argv[1:])) if sys.argv[1:] else main()
