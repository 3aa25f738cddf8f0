"""The standard analysis of a comparison: reconstruct, measure P(k), and fit β to it."""

import io
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.measure import (
    AnisotropicFit,
    BaoFit,
    Overdensity,
    PowerSpectrum,
    RedshiftSpace,
    StandardAnalysis,
    fit_damped_wiggles,
    fit_edges,
    fit_mock_templates,
    large_scale_bias,
)
from bao_kernels.measure.damped_fit import default_terms
from bao_kernels.measure.standard import BIAS_K_MAX
from bao_service.jobs.compare.parts import data_of, run_mock
from bao_service.jobs.compare.plan import known_bias, reconstruction_settings, reconstruction_spec
from bao_service.jobs.compare.templates import cached_templates
from bao_service.jobs.field_level.result import CONVENTIONS
from bao_service.jobs.job import Job
from bao_service.jobs.power_tables import power_table, write_power
from bao_service.jobs.reconstruction import TABLES, recipe_of, redshift_space_of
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
_TABLE_STRIDES = {1: 1, 2: 2}  # By the number of scales. All of a plane would take 6 MB.


class Fits(NamedTuple):
    """The fit of each stage, and the settings that the job chose for itself."""

    stages: Mapping[str, BaoFit | AnisotropicFit]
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
    if analysis.redshift_space:
        chosen |= asdict(analysis.redshift_space)
    fitted: Mapping[str, BaoFit | AnisotropicFit]
    if spec.fit.template == "mocks":
        templates = cached_templates(job, spec, spectrum, analysis)
        fits = map(fit_mock_templates, measured, templates, strict=True)
        fitted = dict(zip(STAGES, fits, strict=True))
    else:
        fitted, damped = damped_fits(spec, spectrum, analysis, measured)
        chosen |= damped
    for name, power in zip(TABLES.values(), measured, strict=True):
        write_power(job, name, power_table(power), spec.source.line_of_sight)
    _write(job, Fits(fitted, chosen))
    return read_fits(job.folder)


def read_fits(folder: JobFolder) -> Fits:
    """Return the stored fits. Raises DamagedError if there are none yet."""

    def fit_of(stage: str) -> BaoFit | AnisotropicFit:
        arrays = read_arrays(folder.path / _STORE, f"{stage}/")
        fields: dict[str, Any] = {name: x if x.ndim else x.item() for name, x in arrays.items()}
        return BaoFit(**fields) if "beta" in fields else AnisotropicFit(**fields)

    chosen = read_arrays(folder.path / _STORE, "chosen/")
    return Fits({s: fit_of(s) for s in STAGES}, {name: x.tolist() for name, x in chosen.items()})


def analysis_of(
    spec: CompareSpec, catalogue: Catalogue, spectrum: LinearSpectrum, threads: int
) -> StandardAnalysis:
    """Return the bias, the recipe and the bins with which to measure a catalogue."""
    space = redshift_space_of(reconstruction_spec(spec))
    bias = known_bias(spec) or _measured_bias(catalogue, spectrum, space, threads)
    recipe = recipe_of(reconstruction_settings(spec, bias), catalogue.box)
    edges = fit_edges(spec.model.cutoff, spec.fit.k_min, spec.fit.bin_width)
    return StandardAnalysis(catalogue.box, bias, recipe, edges, space)


def damped_fits(
    spec: CompareSpec,
    spectrum: LinearSpectrum,
    analysis: StandardAnalysis,
    measured: tuple[PowerSpectrum, PowerSpectrum],
) -> Fits:
    """Fit damped wiggles to P(k) before and after reconstruction."""
    settings, shot_noise = spec.fit, float(measured[1].shot_noise[0])
    template = template_of(spectrum, spec.model.wiggles, spec.model.wiggle_amplitude)
    fitted, chosen = {}, {}
    for stage, power, key in zip(
        STAGES, measured, ("damping_before", "damping_after"), strict=True
    ):
        after, given = stage == STAGES[1], getattr(settings, key)
        chosen[key] = (
            analysis.damping(spectrum, shot_noise, after=after) if given is None else given
        )
        fitted[stage] = fit_damped_wiggles(
            power,
            template,
            damping=chosen[key],
            damping_sd=settings.damping_sd,
            terms=settings.terms,
            bounds=(spec.priors.beta[0], spec.priors.beta[1]),
            anisotropy=analysis.anisotropy(after=after),
            hexadecapole=settings.hexadecapole,
        )
    return Fits(fitted, chosen | {"terms": settings.terms or default_terms(measured[0].bins)})


def _measured_bias(
    catalogue: Catalogue, spectrum: LinearSpectrum, space: RedshiftSpace | None, threads: int
) -> float:
    mesh = int(2 * BIAS_K_MAX * catalogue.box / np.pi) + 1  # Nyquist is at twice the last mode.
    field = Overdensity.from_catalogue(
        catalogue.positions, catalogue.box, mesh, catalogue.weights, threads=threads
    )
    return large_scale_bias(field, spectrum, space.growth_rate if space else 0.0)


def _write(job: Job, fits: Fits) -> None:
    before, after = fits.stages.values()
    record = {"baofield": version("baofield"), **job.folder.identity(), **CONVENTIONS}
    scales = {"beta": before.beta_grid}
    if isinstance(before, AnisotropicFit):
        scales = {name: before.scales[name] for name in ("beta_parallel", "beta_perp")}
    header = f"{' '.join([*scales, *STAGES])}\n{json.dumps(record)}"
    text = io.BytesIO()
    kept = (slice(None, None, _TABLE_STRIDES[len(scales)]),) * len(scales)
    columns = [x[kept].ravel() for x in (*scales.values(), before.delta_chi2, after.delta_chi2)]
    np.savetxt(text, np.column_stack(columns), "%.6f", header=header)
    job.fence.write(job.folder.path / CURVES, text.getvalue())
    groups = {stage: asdict(fit) for stage, fit in fits.stages.items()} | {"chosen": fits.chosen}
    arrays = {
        f"{g}/{key}": np.asarray(x) for g, group in groups.items() for key, x in group.items()
    }
    job.fence.write(job.folder.path / _STORE, encode_arrays(arrays))
