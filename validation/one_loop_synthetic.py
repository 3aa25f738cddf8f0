"""Do one-loop fits return the parameters of synthetic CMASS-, LOWZ- and MGS-like samples?

    XDG_CACHE_HOME=$(mktemp -d) python validation/one_loop_synthetic.py

Each sample is Gaussian realisations of the model, made by calling CAMB directly, and is fitted with
the errors of 6 (Gpc/h)³. The first is a scan of nine k_max. The empty cache folder makes its time
include the tables and the compilation. The same command resumes.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from one_loop_common import SCAN, SHORT, fit, options, table, write_results

from bao_kernels.one_loop.bias import BiasModel, Spectra
from bao_kernels.one_loop.bins import Shells
from bao_kernels.one_loop.eft import Damping
from bao_kernels.one_loop.response import response_ratio
from bao_kernels.one_loop.synthetic import synthetic_spectra
from bao_kernels.one_loop.theory import Ratio, Theory
from bao_service.specs.one_loop_fit import Fiducial

MINERVA = Fiducial(Omega_m=0.285, Omega_b=0.046, h=0.695, n_s=0.9632, As_1e9=2.2)
LAS_DAMAS = Fiducial(Omega_m=0.25, Omega_b=0.04, h=0.7, n_s=1.0, As_1e9=2.3)


class Sample(NamedTuple):
    cosmology: Fiducial
    redshift: float
    box: float
    boxes: int
    bin_width: int  # In units of the fundamental.
    number_density: float
    bias: tuple[float, float, float, float]  # b1 σ8, b2 σ8², γ21 σ8³, N0.


SAMPLES = {
    "CMASS": Sample(MINERVA, 0.57, 1500.0, 100, 1, 4.0e-4, (1.26, 0.05, -0.06, -0.15)),
    "LOWZ": Sample(LAS_DAMAS, 0.342, 2400.0, 40, 1, 9.4e-5, (1.52, 0.25, -0.09, -0.1)),
    "MGS": Sample(LAS_DAMAS, 0.132, 1000.0, 40, 2, 1.1e-3, (1.06, -0.25, -0.05, 0.3)),
}
EXTRAS = {"N2": 0.2, "N2_cross": -0.1, "beta_P": 0.3, "beta_P_cross": 0.15, "cs2": 0.12}
CASES: list[tuple[str, Spectra, Any, str]] = [
    ("CMASS", "gg", "STD", "grpt"),
    ("CMASS", "gg+gm", "k2N", "eft"),
    ("LOWZ", "gg", "HD", "eft"),
    ("LOWZ", "gg+gm", "STD", "response"),
    ("MGS", "gg", "k2N", "response"),
    ("MGS", "gg+gm", "HD", "grpt"),
]


def make_template(work: Path, name: str, redshift: float) -> tuple[dict[str, Any], Ratio]:
    """Write an EFT spectrum of another cosmology; return its [template] and its factor on gRPT."""
    theory = Theory(redshift, 0.0222, 0.9645, Damping())
    cosmology = theory.cosmology(0.6727, 0.1198, 2.1)
    linear = theory.linear(cosmology)
    edges = 2 * np.pi / 1000 * np.arange(1, 56)
    shells = Shells(edges[:-1], edges[1:], 1000.0)
    bins = shells.quadrature()
    terms = theory.terms(linear, cosmology, bins.k.ravel()).T.reshape(-1, *bins.k.shape)
    power = np.sum(bins.weights * (terms[0] - 2 * 1.4 * bins.k**2 * terms[1]), axis=1)
    np.savetxt(work / f"{name}-mm.txt", np.column_stack([shells.mean_k, power]))
    np.savetxt(work / f"{name}-linear.txt", np.column_stack([linear.k, linear.power]))
    files = {"mm": {"file": f"{name}-mm.txt"}, "linear_power": f"{name}-linear.txt"}
    return {"box": 1000.0, "redshift": redshift, **files}, response_ratio(linear, bins, power, 0.04)


def make_case(work: Path, index: int) -> tuple[str, dict[str, Any], dict[str, float]]:
    """Write one case's spectra, and return its name, its job and its true parameters."""
    label, spectra, extension, matter = CASES[index]
    name, sample = "-".join(CASES[index]), SAMPLES[label]
    fiducial = sample.cosmology
    bias = BiasModel(spectra, extension, matter == "eft", 1 / sample.number_density)
    truth = {"h": fiducial.h, "omega_c": fiducial.omega_c, "As_1e9": fiducial.As_1e9 or 0.0}
    truth |= dict(zip(bias.parameters, sample.bias, strict=False))
    truth |= {key: value for key, value in EXTRAS.items() if key in bias.parameters}
    settings: dict[str, Any] = {
        "name": name,
        "data": {"box": sample.box, "redshift": sample.redshift},
        "errors": {"effective_volume": 6.0},
        "cosmology": fiducial.model_dump(),
        "model": {"k_max": 0.3 if index else SCAN, "bias": extension, "matter": matter},
    }
    settings["model"]["check_draws"] = 10 if index else 30
    settings["sampler"] = SHORT if index else {}
    if (work / f"{name}.seconds").exists():
        return name, settings, truth

    response = None
    if matter == "response":
        settings["template"], response = make_template(work, name, sample.redshift)
    edges = 2 * np.pi / sample.box * np.arange(1, 0.05 * sample.box + 2, sample.bin_width)
    shells = Shells(edges[:-1], edges[1:], sample.box)
    damping = Damping() if matter == "eft" else None
    theory = Theory(sample.redshift, fiducial.omega_b, fiducial.n_s, damping)
    rng = np.random.default_rng(index)
    boxes = synthetic_spectra(theory, bias, truth, shells, sample.boxes, rng, response)
    for column, spectrum in enumerate(spectra.split("+")):
        file = f"{name}-{spectrum}.txt"
        np.savetxt(work / file, np.column_stack([shells.mean_k, *boxes[..., column]]))
        settings["data"][spectrum] = {"file": file, "realisations": True}
    settings["data"]["gg"]["number_density"] = sample.number_density
    return name, settings, truth


def row(name: str, result: dict[str, Any], truth: dict[str, float]) -> list[str]:
    found, metrics = result["parameters"], result["metrics"]
    pulls = {
        key: (found[key]["mean"] - truth[key]) / found[key]["sd"] for key in result["best_fit"]
    }
    worst = max(pulls, key=lambda key: abs(pulls[key]))
    inside = sum(found[key]["q025"] < truth[key] < found[key]["q975"] for key in pulls)
    return [
        name,
        result["verdict"],
        *(
            f"{found[key]['sd']:.4f}, {pulls[key]:+.2f}σ" if key in pulls else "fixed"
            for key in ("h", "omega_c", "As_1e9")
        ),
        f"{worst} {pulls[worst]:+.2f}σ",
        f"{inside} of {len(pulls)}",
        f"{metrics['figure_of_bias']:.2f} ({metrics['figure_of_bias_68']:.2f})",
        f"{result['interpolation_chi2']:.3f}",
    ]


def main() -> None:
    arguments = options(__doc__, "one_loop_synthetic")
    rows, results = [], []
    for index in range(len(CASES)):
        name, settings, truth = make_case(arguments.work, index)
        results.append(fit(name, settings, arguments))
        if results[-1]:
            rows.append(row(name, results[-1], truth))
    if arguments.only:
        return
    scan = results[0]
    headings = ["Sample", "Verdict", "h: sd, pull", "ω_c: sd, pull", "10⁹A_s: sd, pull"]
    headings += ["Largest pull", "Truth in 95% interval", "FoB (68% limit)", "Largest Δχ²"]
    write_results(
        "one_loop_synthetic",
        "Synthetic samples at k_max = 0.3. A pull is (mean − truth) / sd."
        " Δχ² is that of the interpolation against direct calls, at 10 draws (30 for the first).",
        table(headings, rows),
        f"The scan of {scan['name']} took {scan['wall_seconds']:.0f} s"
        f" for {scan['cost']['likelihoods']:,} likelihood calls. Its"
        f" breakdown scale is {scan['breakdown_scale'] or 'not reached'}.",
        table(
            ["k_max", "Verdict", "FoB", "FoM"],
            (
                [
                    r["k_max"],
                    r["verdict"],
                    f"{r['figure_of_bias']:.2f}",
                    f"{r['figure_of_merit']:.0f}",
                ]
                for r in scan["scan"]
            ),
        ),
    )


if __name__ == "__main__":
    main()
