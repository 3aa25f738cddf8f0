"""Run the defaults on simulated catalogues, and test them against what is known of each.

    BAOFIELD_TEST_DATA=FOLDER python validation/catalogues.py [CASE ...] [--cores N] [--out DIR]

The same command resumes. Every finished case in DIR goes into validation/results/catalogues.md.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import xarray
from bands import BANDS, CUTOFF, EDGES, field_checks, reconstructed
from rich.console import Console
from tables import markdown_table

from bao_kernels.mesh import Modes
from bao_service.executors.local import LocalExecutor
from bao_service.jobs.compare import summary
from bao_service.jobs.job import Runtime
from bao_service.jobs.kinds import parse_job
from bao_service.jobs.lifecycle import run_job
from bao_service.jobs.spectrum import PAPER_TABLE, fiducial_spectrum
from bao_service.jobs.tracers import catalogue_of
from bao_service.report.display import Display
from bao_service.store.folder import JobFolder

DATA = Path(os.environ.get("BAOFIELD_TEST_DATA", "")).absolute()
PIVOT = 0.05 / 0.7  # h/Mpc


def box(catalog, side, redshift, **more):
    return {"data": {"catalog": catalog, "box": side, "redshift": redshift, **more}}


def in_redshift_space(case, draws=2000):
    data = case["data"] | {"line_of_sight": "z"}
    return {
        "kind": "compare",
        "data": data,
        "sampler": {"chains": 1, "target_ess": 50, "max_draws": draws},
    }


OPEN = box("pm_boxes/open_positions.npy", 1000.0, 0.5)
BLIND = box("pm_boxes/blind_positions.npy", 1500.0, 0.5)
MPGADGET = box("catalogs/mpgadget_L500_halos.hdf5", 500.0, 0.6, scale=500.0) | {
    "cosmology": {
        "Omega_m": 0.3075,
        "linear_power": "linear_power/camb_mpgadget_z0.6.dat",
        "linear_power_redshift": 0.6,
    }
}
KEEP_FIELDS = {"sampler": {"save_field_every": 5}}
LONG = {"sampler": {"save_field_every": 5, "target_ess": 1000}}  # So that the mean has no noise.
PLAIN = {"priors": {"stabilise_noise": False}}
# The change in n_s, and the factor on the amplitude.
WRONG_SPECTRA = {
    "open, n_s + 0.1": (0.1, 1.0),
    "open, n_s - 0.1": (-0.1, 1.0),
    "open, amplitude + 20%": (0.0, 1.2),
    "open, amplitude - 20%": (0.0, 0.8),
}
CASES = {
    "mpgadget": MPGADGET | LONG,
    "mpgadget, not stabilised": MPGADGET | KEEP_FIELDS | PLAIN,
    "open": OPEN | KEEP_FIELDS | {"kind": "compare"},
    **dict.fromkeys(WRONG_SPECTRA, OPEN),
    "blind": BLIND | {"kind": "compare"},
    "open, redshift space": in_redshift_space(OPEN),
    "blind, redshift space": in_redshift_space(BLIND, draws=120),
    "beyond2pt": box("catalogs/beyond2pt_L1100.h5", 1100.0, 1.0) | {"kind": "compare"},
    "open, not stabilised": OPEN | KEEP_FIELDS | PLAIN,
}
TRUE_FIELDS = {  # With their growth to the catalogue's redshift.
    "mpgadget": ("catalogs/mpgadget_L500_linear_z0.npy", 0.734),
    "open": ("pm_boxes/open_linear.npy", 1.0),
}


def spec_of(case, out):
    settings = {
        "kind": "field_level",
        "cosmology": {"Omega_m": 0.3, "preset": "paper"},
        "model": {"cutoff": CUTOFF},
    } | CASES[case]
    if case in WRONG_SPECTRA:
        tilt, factor = WRONG_SPECTRA[case]
        k, power = np.loadtxt(PAPER_TABLE, unpack=True)
        table = (out / f"{case}.txt").absolute()
        np.savetxt(table, np.column_stack([k, factor * power * (k / PIVOT) ** tilt]))
        settings["cosmology"] = {
            "Omega_m": 0.3,
            "linear_power": str(table),
            "linear_power_redshift": 0.0,
        }
    if "line_of_sight" in settings["data"]:
        name, moved = settings["data"]["catalog"], (out / f"{case}.npy").absolute()
        positions = np.load(DATA / name)
        positions[:, 2] += np.load(DATA / name.replace("positions", "dz"))
        np.save(moved, positions % settings["data"]["box"])
        settings["data"] = settings["data"] | {"catalog": str(moved)}
    return parse_job(settings, lambda name: DATA / name)


def chains_of(folder):
    return folder / "field_level" if (folder / "field_level").exists() else folder


def correlation_rows(case, out, observer):
    spec = spec_of(case, out)
    modes = Modes.sphere(spec.data.box, CUTOFF)
    name, growth = TRUE_FIELDS[case.partition(",")[0]]
    truth = growth * modes.from_grid(np.load(DATA / name))
    tree = xarray.open_datatree(chains_of(out / case) / "chains.zarr", engine="zarr")
    draws = np.array([[*map(modes.from_grid, each)] for each in tree["fields/initial_field"].data])
    mean = modes.from_grid(tree["initial_field/mean"].data)
    spectrum = fiducial_spectrum(spec.cosmology, spec.data.redshift, observer)
    after = reconstructed(catalogue_of(spec.data).positions, spectrum, modes)
    counts = np.histogram(modes.k, EDGES)[0]
    return [
        [case, name, *(f"{x:.3f}" for x in (*r, np.average(r, weights=counts)))]
        for name, r in field_checks(modes, draws, mean, truth, after).items()
    ]


def page(out, observer):
    done = {case: result for case in CASES if (result := JobFolder(out / case).result())}
    chains = {case: JobFolder(chains_of(out / case)).result() for case in done}
    scales = [
        (case, name, summary)
        for case, result in chains.items()
        for name, summary in result["parameters"].items()
        if name.startswith("beta") or name == "f"
    ]
    betas = {case: summary for case, name, summary in scales if name == "beta"}
    lines = ["# Catalogues", "", f"`python validation/catalogues.py`, at Λ = {CUTOFF} h/Mpc."]
    lines += markdown_table(
        ["Case", "Verdict", "Parameter", "Value", "ESS", "R-hat", "Wiggles", "Gradients per ESS"],
        [
            [
                case, chains[case]["verdict"], name, f"{beta['mean']:.4f} ± {beta['sd']:.4f}",
                f"{beta['ess']:.0f}", f"{beta['r_hat']:.3f}",
                f"{chains[case]['wiggle_significance']:.1f}σ",
                f"{chains[case]['cost']['gradients'] / beta['ess']:.0f}",
            ]
            for case, name, beta in scales
        ],
    )  # fmt: skip

    shifts = []
    for case in (name for name in WRONG_SPECTRA if {name, "open"} <= betas.keys()):
        wrong, right = betas[case], betas["open"]
        error = np.hypot(*(beta["sd"] / beta["ess"] ** 0.5 for beta in (wrong, right)))
        shift = wrong["mean"] - right["mean"]
        shifts.append([case, f"{shift / right['sd']:+.2f} ± {error / right['sd']:.2f}"])
    lines += [
        "## A wrong fiducial spectrum",
        *markdown_table(["Case", "Shift of β over σ(β)"], shifts),
    ]

    known = (case for case in done if "save_field_every" in CASES[case].get("sampler", ()))
    rows = [row for case in known for row in correlation_rows(case, out, observer)]
    lines += [
        "## Correlations with the initial field",
        *markdown_table(["Case", "Pair", *BANDS, "Mean over modes"], rows),
    ]

    for case, result in done.items():
        if "methods" in result:
            lines += [f"## All three methods: {case}", "", "```", *summary(result), "```", ""]
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", choices=CASES, help="by default all")
    parser.add_argument("--cores", type=int, help="by default all")
    parser.add_argument("--out", type=Path, default=Path("runs/catalogues"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for case in options.cases or CASES:
        with Display(Console()) as display:
            runtime = Runtime(LocalExecutor(options.cores), display)
            run_job(spec_of(case, options.out), options.out / case, runtime)
            text = page(options.out, display)
        (Path(__file__).parent / "results" / "catalogues.md").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
