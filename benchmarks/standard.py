"""Time P(k) and reconstruction against abacusutils and baorecon, and with ten times the points.

python benchmarks/standard.py [power] [reconstruction] [scaling] [--threads N]
"""

import argparse
import logging
import os
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numba
import numpy as np

from bao_kernels.measure import Overdensity, Recipe, power_spectrum, reconstruct

BOX, MESH, POINTS, BIAS, SMOOTHING = 1000.0, 256, 10**7, 2.0, 15.0


def catalogue(count: int) -> np.ndarray:
    """Return single-precision points in random order, with a wave for the codes to agree on."""
    points = np.random.default_rng(0).random((count, 3), np.float32)
    for piece in np.array_split(points, max(count // 10**6, 1)):
        piece += np.float32(0.005) * np.sin(np.float32(8 * np.pi) * piece)
        piece *= np.float32(BOX * (1 - 1e-6))
    return points


def fastest(*calls: Callable[[], object], repeats: int = 3) -> list[float]:
    """Return each call's best time. They take turns, so that all see the same machine."""
    times = np.empty((repeats, len(calls)))
    for repeat, (column, call) in ((r, c) for r in range(repeats) for c in enumerate(calls)):
        start = time.perf_counter()
        call()
        times[repeat, column] = time.perf_counter() - start
    return times.min(axis=0).tolist()


def our_power(points: np.ndarray, threads: int) -> np.ndarray:
    field = Overdensity.from_catalogue(points, BOX, MESH, window="tsc", threads=threads)
    return power_spectrum(field).total


def our_positions(points: np.ndarray, threads: int) -> np.ndarray:
    return reconstruct(points, BOX, BIAS, Recipe(SMOOTHING, MESH), threads=threads).positions


def power(threads: int) -> None:
    from abacusnbody.analysis.power_spectrum import calc_power

    points, edges = catalogue(POINTS), (np.arange(MESH // 2) + 0.5) * 2 * np.pi / BOX

    def peer() -> np.ndarray:
        options = {"paste": "TSC", "interlaced": True, "nmesh": MESH, "nthread": threads}
        return np.asarray(calc_power(points, BOX, kbins=edges, **options)["power"])

    ours = partial(our_power, points, threads)
    difference = np.abs(ours() / peer() - 1)[: MESH // 4].max()
    mine, theirs = fastest(ours, peer)
    print(
        f"Interlaced TSC P(k): {mine:.2f} s, abacusutils {theirs:.2f} s: {theirs / mine:.1f} times "
        f"as fast. Below half of Nyquist they differ by at most {difference:.0e}."
    )


def reconstruction(threads: int) -> None:
    from baorecon import BAOReconstructor

    logging.disable(logging.INFO)
    points = catalogue(POINTS)
    # baorecon needs randoms. It smooths them, so a coarse lattice serves and costs it least.
    # Its multigrid solver is slower than these variants of its FFT solver.
    randoms = (np.indices((64,) * 3).reshape(3, -1).T * (BOX / 64)).astype(np.float32, order="C")

    def peer(library: str, parallel: bool) -> np.ndarray:
        os.environ["BAORECON_FFT"] = library
        return BAOReconstructor(
            points, randoms, RSDspace="RealSpace", nmesh=MESH, boxsize=BOX, los="z", pbc=True,
            boxcentre=np.full(3, BOX / 2), padding=0, R_sm=SMOOTHING, f=0.0, bias=BIAS, MAS="CIC",
            solver_type="ifft", mas_parallel=parallel,
        ).run_reconstruction()[0]  # fmt: skip

    def rms(offsets: np.ndarray) -> float:
        return float(np.std((offsets[:100_000] + BOX / 2) % BOX - BOX / 2))

    ours = partial(our_positions, points, threads)
    variants = [("scipy", False), ("scipy", True), ("pyfftw", False)]
    peers = [partial(peer, *variant) for variant in variants]
    choice = int(np.argmin(fastest(*peers, repeats=2)))
    shifted = ours()
    difference = rms(shifted - peers[choice]()) / rms(shifted - points)
    mine, theirs = fastest(ours, peers[choice])
    print(
        f"Reconstruction: {mine:.2f} s, baorecon at its fastest {variants[choice]} {theirs:.2f} s: "
        f"{theirs / mine:.1f} times as fast. The shifts differ by {difference:.1%} rms."
    )


def scaling(threads: int) -> None:
    grid_bytes = 4 * MESH**3
    for count in (POINTS, 10 * POINTS):
        points = catalogue(count)
        for name, function in (("P(k)", our_power), ("Reconstruction", our_positions)):
            tracemalloc.start()  # It sees all of NumPy's arrays, and kernels allocate no large one.
            function(points, threads)
            peak = points.nbytes + tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            (seconds,) = fastest(partial(function, points, threads), repeats=2)
            print(
                f"{name}, {count:.0e} points: {seconds:.2f} s. Peak with the input: "
                f"{peak / 1e9:.2f} GB, or twice the catalogue "
                f"{(peak - 2 * points.nbytes) / grid_bytes:+.1f} grids."
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (power, reconstruction, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--threads", type=int, default=numba.get_num_threads())
    arguments = parser.parse_args()
    numba.set_num_threads(arguments.threads)
    os.environ["BAORECON_FFT_THREADS"] = str(arguments.threads)
    print(f"{POINTS:.0e} points on {MESH}³, with {arguments.threads} threads.")
    for part in arguments.parts:
        parts[part](arguments.threads)
