"""How far do the one-loop models hold on N-body spectra, with the errors of 6 (Gpc/h)³?

    BAOFIELD_TEST_DATA=FOLDER python validation/one_loop_nbody.py

FOLDER holds measured_power/ and linear_power/, with the central galaxies and the matter of Okumura
et al. (2012) and the matter of Quijote (Philcox et al. 2020). The same command resumes.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
from one_loop_common import FIGURES, SCAN, SHORT, fit, options, table, write_results

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.one_loop.bins import Shells
from bao_kernels.one_loop.response import response_ratio
from bao_kernels.one_loop.theory import Theory
from bao_service.jobs.one_loop_fit.plots import scan_figure
from bao_service.specs.one_loop_fit import Fiducial

DATA = Path(os.environ["BAOFIELD_TEST_DATA"])
CENTRALS = DATA / "measured_power" / "okumura_centrals_z005.dat"
OKUMURA_MATTER = DATA / "measured_power" / "okumura_matter_z005.dat"
OKUMURA_LINEAR = DATA / "linear_power" / "camb_okumura_z0.509.dat"
QUIJOTE_MATTER = DATA / "measured_power" / "quijote_HR_spectra_z0.txt"
QUIJOTE_LINEAR = DATA / "linear_power" / "camb_quijote_z0.dat"
COLUMNS = [0, 11, 12]
K_MAX = SCAN[::2]

OKUMURA = Fiducial(Omega_m=0.279, Omega_b=0.046035, h=0.701, n_s=0.96, sigma8=0.807)
QUIJOTE = Fiducial(Omega_m=0.3175, Omega_b=0.049, h=0.6711, n_s=0.9624, sigma8=0.834)
OKUMURA_BOX = {"box": 1600.0, "redshift": 0.509}
OKUMURA_EDGES = 0.01 * np.arange(41)
OKUMURA_SHELLS = Shells(OKUMURA_EDGES[:-1], OKUMURA_EDGES[1:], 1600.0)
NAMES = {"grpt": "gRPT", "eft": "EFT", "response": "response"}


def okumura(path: Path) -> np.ndarray:
    """Return k, P and the error, for the bins of `OKUMURA_SHELLS`."""
    return np.loadtxt(path, usecols=COLUMNS)[:40].T


def estimate_density() -> tuple[float, str]:
    """Solve σ = (P + 1/n̄) √(2 / N) for the centrals' n̄, after checking it on the matter."""
    gaussian = np.sqrt(2 / OKUMURA_SHELLS.modes)[10:]
    _, power, error = okumura(OKUMURA_MATTER)[:, 10:]
    check = np.mean(error / (power * gaussian))
    _, power, error = okumura(CENTRALS)[:, 10:]
    noise = error / gaussian - power
    return 1 / noise.mean(), (
        f"For 0.1 < k < 0.4, Okumura's matter errors are {check:.2f} times the Gaussian ones of one"
        f" box of 1600 Mpc/h. Read in the same way, the centrals' errors give 1/n̄ ="
        f" {noise.mean():.0f} ± {noise.std(ddof=1) / np.sqrt(len(noise)):.0f} (Mpc/h)³."
    )


def compare_response() -> str:
    """Predict Quijote's matter at its true cosmology, with and without Okumura's as a template."""
    k, measured, _ = np.loadtxt(QUIJOTE_MATTER, max_rows=48, unpack=True)
    edges = 2 * np.pi / 1000 * np.arange(1, 50)
    bins = Shells(edges[:-1], edges[1:], 1000.0).quadrature()
    template_linear, linear = (
        LinearSpectrum(*np.loadtxt(path, unpack=True)) for path in (OKUMURA_LINEAR, QUIJOTE_LINEAR)
    )
    ratio = response_ratio(
        template_linear, OKUMURA_SHELLS.quadrature(), okumura(OKUMURA_MATTER)[1], 0.04
    )
    theory = Theory(0.0, QUIJOTE.omega_b, QUIJOTE.n_s)
    cosmology = theory.cosmology(QUIJOTE.h, QUIJOTE.omega_c, 1.0)
    grpt = theory.terms(linear, cosmology, bins.k.ravel())[:, 0].reshape(bins.k.shape)
    models = {
        "gRPT": grpt,
        "response": grpt * ratio(bins.k),
        "template × ratio of linear spectra": linear(bins.k)
        * np.interp(bins.k, ratio.k, okumura(OKUMURA_MATTER)[1] / template_linear(ratio.k)),
    }
    ranges = [(low, low + 0.05) for low in np.arange(0.05, 0.29, 0.05)]
    rows = []
    for name, model in models.items():
        excess = np.sum(bins.weights * model, axis=1) / measured - 1
        rows.append([name, *(f"{excess[(k > a) & (k <= b)].mean():+.1%}" for a, b in ranges)])
    return table(["Model / Quijote − 1", *(f"k = {a:.2f}–{b:.2f}" for a, b in ranges)], rows)


def scan_rows(results: dict[str, dict[str, Any]], cell: Any) -> list[list[str]]:
    return [
        [f"{sample}, {model}", *map(cell, result["scan"])]
        for sample, models in results.items()
        for model, result in models.items()
    ]


def main() -> None:
    arguments = options(__doc__, "one_loop_nbody")
    density, density_note = estimate_density()
    centrals = {"file": str(CENTRALS), "columns": COLUMNS, "number_density": density}
    samples = {
        "Okumura centrals": (
            {**OKUMURA_BOX, "boxes": 12, "errors_of": "box", "gg": centrals},
            OKUMURA,
        ),
        "Quijote matter": (
            {"box": 1000.0, "redshift": 0.0, "boxes": 100, "mm": {"file": str(QUIJOTE_MATTER)}},
            QUIJOTE,
        ),
    }
    results: dict[str, dict[str, Any]] = {}
    for sample, (data, cosmology) in samples.items():
        for matter in ("grpt", "eft"):
            settings = {
                "data": data,
                "errors": {"effective_volume": 6.0},
                "cosmology": cosmology.model_dump(),
                "model": {"k_max": K_MAX, "matter": matter, "check_draws": 10},
                "sampler": SHORT,
                "metrics": {"parameters": ["h", "omega_c"]},
            }
            name = f"{sample.split()[0]}-{matter}"
            results.setdefault(sample, {})[NAMES[matter]] = fit(name, settings, arguments)

    if arguments.only:
        return
    FIGURES.mkdir(exist_ok=True)
    scan_figure(results).savefig(FIGURES / "one-loop-scan.png", dpi=110)
    headings = ["k_max", *map(str, K_MAX)]
    marks = {"converged": "", "unconstrained": "*", "unconverged": "?"}
    everything = [(s, m, result) for s, models in results.items() for m, result in models.items()]
    write_results(
        "one_loop_nbody",
        density_note,
        "Figure of bias of (h, ω_c), whose limits are 1.52 (68%) and 2.49 (95%). * marks a"
        " cosmological parameter that its prior cuts, and ? a fit that has not converged.",
        table(
            headings,
            scan_rows(results, lambda r: f"{r['figure_of_bias']:.2f}{marks[r['verdict']]}"),
        ),
        "Goodness of fit over its 95% limit.",
        table(
            headings,
            scan_rows(results, lambda r: f"{r['goodness_of_fit'] / r['goodness_of_fit_95']:.2f}"),
        ),
        table(
            ["At k_max = 0.3", "h", "ω_c", "Breakdown scale", "Largest Δχ² of 10 draws"],
            (
                [
                    f"{sample}, {model}",
                    *(
                        "{mean:.4f} ± {sd:.4f}".format(**r["parameters"][p])
                        for p in ("h", "omega_c")
                    ),
                    r["breakdown_scale"] or "not reached",
                    f"{r['interpolation_chi2']:.3f}",
                ]
                for sample, model, r in everything
            ),
        ),
        compare_response(),
    )


if __name__ == "__main__":
    main()
