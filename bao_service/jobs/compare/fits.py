"""The standard analysis of a comparison: reconstruct, measure P(k), and fit β to it."""

import io
import json
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.measure import (
    BaoFit,
    Overdensity,
    PowerSpectrum,
    StandardAnalysis,
    expected_damping,
    fit_damped_wiggles,
    fit_edges,
    fit_mock_templates,
    large_scale_bias,
)
from bao_kernels.measure.damped_fit import default_terms
from bao_kernels.measure.standard import BIAS_K_MAX
from bao_service.jobs.compare.parts import data_of, run_mock
from bao_service.jobs.compare.plan import known_bias, reconstruction_settings
from bao_service.jobs.compare.templates import cached_templates
from bao_service.jobs.field_level.result import CONVENTIONS
from bao_service.jobs.job import Job
from bao_service.jobs.outputs import power_table, write_power
from bao_service.jobs.reconstruction import TABLES, recipe_of
from bao_service.jobs.spectrum import template_of
from bao_service.jobs.tracers import catalogue_of
from bao_service.readers import Catalogue
from bao_service.specs.compare import CompareSpec
from bao_service.store.folder import JobFolder
from bao_service.store.formats import DamagedError, encode_arrays, read_arrays

STAGES = ("pre_reconstruction", "post_reconstruction")
CURVES = "delta_chi2.txt"
FILES = (*TABLES.values(), CURVES)
_STORE = "fits.npz"


class Fits(NamedTuple):
    """The fit of each stage, and the settings that the job chose for itself."""

    stages: dict[str, BaoFit]
    chosen: dict[str, Any]


def run_fits(job: Job, spec: CompareSpec) -> Fits:
    """Return the stored fits, or else make and store them."""
    if spec.mock:
        run_mock(job, spec)
    if all((job.folder.path / name).exists() for name in FILES):
        with suppress(DamagedError):
            return read_fits(job.folder)

    spectrum = LinearSpectrum(job.prepared["k"], job.prepared["power"])
    catalogue, threads = catalogue_of(data_of(spec, job.folder)), job.runtime.executor.cores
    analysis = analysis_of(spec, catalogue, spectrum, threads)
    job.runtime.observer.note(
        f"Reconstructing with the bias {analysis.bias:.2f} and "
        f"R = {analysis.recipe.smoothing:.3g} Mpc/h."
    )
    measured = analysis.spectra(catalogue.positions, catalogue.weights, threads)
    del catalogue  # The templates need its memory.
    chosen = {"bias": analysis.bias, **asdict(analysis.recipe)}
    if spec.fit.template == "mocks":
        templates = cached_templates(job, spec, spectrum, analysis)
        fitted = dict(zip(STAGES, map(fit_mock_templates, measured, templates), strict=True))
    else:
        fitted, damped = damped_fits(spec, spectrum, analysis, measured)
        chosen |= damped
    for name, power in zip(TABLES.values(), measured, strict=True):
        write_power(job, name, power_table(power))
    _write(job, Fits(fitted, chosen))
    return read_fits(job.folder)


def read_fits(folder: JobFolder) -> Fits:
    """Return the stored fits. Raises DamagedError if there are none yet."""

    def fit_of(stage: str) -> BaoFit:
        arrays = read_arrays(folder.path / _STORE, f"{stage}/")
        fields: dict[str, Any] = {name: x if x.ndim else x.item() for name, x in arrays.items()}
        return BaoFit(**fields)

    chosen = read_arrays(folder.path / _STORE, "chosen/")
    return Fits({s: fit_of(s) for s in STAGES}, {name: x.item() for name, x in chosen.items()})


def analysis_of(
    spec: CompareSpec, catalogue: Catalogue, spectrum: LinearSpectrum, threads: int
) -> StandardAnalysis:
    """Return the bias, the recipe and the bins with which to measure a catalogue."""
    bias = known_bias(spec) or _measured_bias(catalogue, spectrum, threads)
    recipe = recipe_of(reconstruction_settings(spec, bias), catalogue.box)
    edges = fit_edges(spec.model.cutoff, spec.fit.k_min, spec.fit.bin_width)
    return StandardAnalysis(catalogue.box, bias, recipe, edges)


def damped_fits(
    spec: CompareSpec,
    spectrum: LinearSpectrum,
    analysis: StandardAnalysis,
    measured: tuple[PowerSpectrum, PowerSpectrum],
) -> Fits:
    """Fit damped wiggles to P(k) before and after reconstruction."""
    noise_power = float(measured[1].shot_noise[0]) / analysis.bias**2
    expected = {
        "damping_before": expected_damping(spectrum),
        "damping_after": expected_damping(spectrum, analysis.recipe.smoothing, noise_power),
    }
    chosen = expected | spec.fit.model_dump(include=set(expected), exclude_none=True)
    chosen["terms"] = spec.fit.terms or default_terms(measured[0].bins)
    fitted = {
        stage: _fit_damped(spec, spectrum, power, chosen[key])
        for stage, power, key in zip(STAGES, measured, expected, strict=True)
    }
    return Fits(fitted, chosen)


def _measured_bias(catalogue: Catalogue, spectrum: LinearSpectrum, threads: int) -> float:
    mesh = int(2 * BIAS_K_MAX * catalogue.box / np.pi) + 1  # Nyquist is at twice the last mode.
    field = Overdensity.from_catalogue(
        catalogue.positions, catalogue.box, mesh, catalogue.weights, threads=threads
    )
    return large_scale_bias(field, spectrum)


def _fit_damped(
    spec: CompareSpec, spectrum: LinearSpectrum, measured: PowerSpectrum, damping: float
) -> BaoFit:
    return fit_damped_wiggles(
        measured,
        template_of(spectrum, spec.model.wiggles, spec.model.wiggle_amplitude),
        damping=damping,
        damping_sd=spec.fit.damping_sd,
        terms=spec.fit.terms,
        bounds=(spec.priors.beta[0], spec.priors.beta[1]),
    )


def _write(job: Job, fits: Fits) -> None:
    before, after = fits.stages.values()
    record = {"baofield": version("baofield"), **job.folder.identity(), **CONVENTIONS}
    header = f"beta {' '.join(STAGES)}\n{json.dumps(record)}"
    text = io.BytesIO()
    curves = np.column_stack([before.beta_grid, before.delta_chi2, after.delta_chi2])
    np.savetxt(text, curves, "%.6f", header=header)
    job.fence.write(job.folder.path / CURVES, text.getvalue())
    groups = {stage: asdict(fit) for stage, fit in fits.stages.items()} | {"chosen": fits.chosen}
    arrays = {
        f"{g}/{key}": np.asarray(x) for g, group in groups.items() for key, x in group.items()
    }
    job.fence.write(job.folder.path / _STORE, encode_arrays(arrays))
