"""How well is the initial field recovered from sparse tracers?

    python validation/sparse_tracers.py

The tracers are picked from a smoothed linear field, and moved with it. Peaks exclude each other, as
halos do. Lognormal points are Poisson, as rare galaxies nearly are. Neither is in the model's
family. Writes validation/results/sparse_tracers.md.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from bands import BANDS, CUTOFF, field_checks, reconstructed
from rich.console import Console
from scipy.ndimage import maximum_filter
from tables import markdown_table

from bao_kernels.cosmology import growth_factor
from bao_kernels.forward import ForwardModel
from bao_kernels.forward.lpt import LPT
from bao_kernels.inference import (
    FieldLevelChain,
)
from bao_kernels.mesh import Modes
from bao_kernels.native.fft import plane_nodes
from bao_kernels.native.workspace import Workspace
from bao_service.executors.local import LocalExecutor
from bao_service.jobs.field_level.chains import posterior_of
from bao_service.jobs.field_level.inputs import read_inputs
from bao_service.jobs.job import Runtime
from bao_service.jobs.kinds import parse_job
from bao_service.jobs.spectrum import PAPER_TABLE
from bao_service.readers import read_linear_power
from bao_service.report.display import Display

BOX, SIZE, FINE_CUTOFF = 500.0, 192, 1.0
WARMUP, DRAWS = 64, 150
SPECTRUM = read_linear_power(PAPER_TABLE, redshift=0.0)[0].scaled(growth_factor(0.3, 0.5) ** 2)


def highest_peaks(field, count, rng):
    nodes = np.flatnonzero(field == maximum_filter(field, 3, mode="wrap"))
    heights = field.ravel()[nodes] + rng.normal(0, 0.15 * field.std(), len(nodes))
    return nodes[np.argsort(heights)[-count:]]


def lognormal_points(field, count, rng):
    rate = np.exp(1.9 * field.ravel(), dtype=float)
    return rng.choice(field.size, count, p=rate / rate.sum())


# How tracers are picked, the Gaussian radius of their field in Mpc/h, and their number.
TRACERS = {
    "3,300 peaks": (highest_peaks, 3.5, 3300),
    "14,000 peaks": (highest_peaks, 2.3, 14_000),
    "3,300 lognormal points": (lognormal_points, 3.5, 3300),
}


def catalogue(name, modes, power, rng):
    """Return the tracers' positions, and the true linear field packed as `modes`."""
    pick, radius, count = TRACERS[name]
    fine = Modes.sphere(BOX, FINE_CUTOFF)
    linear = np.sqrt(power(fine.k) / fine.volume) * fine.white_noise(rng)
    smooth = (linear * np.exp(-((fine.k * radius) ** 2) / 2)).astype(np.complex64)
    moved = LPT(fine, SIZE, 2, Workspace(), weight_order=0)(smooth)[0].positions
    y, z = plane_nodes(SIZE)  # The order of the particles within a plane.
    field = fine.to_grid(smooth, SIZE)
    particle = np.empty(field.shape, int)
    particle[:, y, z] = np.arange(field.size).reshape(SIZE, -1)
    chosen = particle.ravel()[pick(field, count, rng)]
    return BOX * (moved[:, chosen].T.astype(float) % 1), linear[modes.index_in(fine)]


def job(kind, catalog="", wiggle_amplitude=1.0):
    """Return a job with the default settings."""
    settings = {
        "kind": kind,
        "data": {"catalog": catalog, "box": BOX, "redshift": 0.5},
        "cosmology": {"Omega_m": 0.3, "preset": "paper"},
        "model": {"cutoff": CUTOFF, "wiggle_amplitude": wiggle_amplitude},
    }
    return parse_job(settings, Path)


def default_posterior(model, positions, wiggle_amplitude=1.0):
    with TemporaryDirectory() as folder, Display(Console(quiet=True)) as display:
        np.save(file := f"{folder}/tracers.npy", positions)
        spec = job("field_level", file, wiggle_amplitude)
        return posterior_of(spec, read_inputs(spec, Runtime(LocalExecutor(1), display)), model)


def field_draws(model, positions):
    """Return two chains' fields, and the mean factor by which the rescaling changed them."""
    modes, posterior = model.modes, default_posterior(model, positions)
    draws = np.empty((2, WARMUP + DRAWS, len(modes)), np.complex64)
    constant = np.empty(draws.shape[:2])
    for index, fields in enumerate(draws):
        chain = FieldLevelChain(posterior, seed=0, index=index, warmup=WARMUP)
        for iteration, field in enumerate(fields):
            constant[index, iteration] = chain.step().parameters["rescale_0"]
            field[:] = modes.from_grid(chain.field())
    return draws[:, WARMUP:], np.exp(constant[:, WARMUP:].mean() / 2)


def main():
    model, rows = ForwardModel(BOX, CUTOFF), []
    for seed, name in enumerate(TRACERS):
        positions, truth = catalogue(name, model.modes, SPECTRUM, np.random.default_rng(seed))
        draws, factor = field_draws(model, positions)
        after = reconstructed(positions, SPECTRUM, model.modes)
        checks = field_checks(model.modes, draws, draws.mean(axis=(0, 1)), truth, after)
        rows += [
            [name, f"{factor:.2f}", what, *(f"{x:.3f}" for x in r)] for what, r in checks.items()
        ]
    lines = [
        "# Sparse tracers",
        "",
        f"`python validation/sparse_tracers.py`, at L = {BOX:g}.",
    ]
    text = "\n".join(lines + markdown_table(["Tracers", "Rescaling", "Pair", *BANDS], rows))
    (Path(__file__).parent / "results" / "sparse_tracers.md").write_text(text, encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
