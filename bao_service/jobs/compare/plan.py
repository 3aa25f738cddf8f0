"""Check a comparison before any of it runs, and say what it will take."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bao_kernels.errors import InputError
from bao_service.executors.base import Executor
from bao_service.jobs import field_level, mock, reconstruction
from bao_service.jobs.compare.parts import data_of, field_level_spec, mock_spec
from bao_service.jobs.estimates import MIN_BYTES_PER_CELL, Estimate, require_memory
from bao_service.jobs.job import Runtime
from bao_service.specs.compare import CompareSpec
from bao_service.specs.field_level import Priors
from bao_service.specs.reconstruction import ReconstructionSettings, ReconstructionSpec
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays

if TYPE_CHECKING:
    from bao_kernels.cosmology import LinearSpectrum

_NOT_YET = JobFolder(Path())  # Checks and estimates read none of a mock's files.


def reconstruction_settings(spec: CompareSpec, bias: float = 1.0) -> ReconstructionSettings:
    """Return [reconstruction] as that kind of job has it. Only shifting needs the real bias."""
    given = spec.reconstruction.model_dump(exclude={"bias"})
    return ReconstructionSettings(bias=bias, k_max=spec.model.cutoff, **given)


def known_bias(spec: CompareSpec) -> float | None:
    """Return the bias for reconstruction, unless it is to be measured from the catalogue."""
    as_in_paper = spec.reconstruction.preset or spec.fit.template == "mocks"
    if spec.reconstruction.bias or not (spec.mock and as_in_paper):
        return spec.reconstruction.bias
    if (bias := mock.truth_of(spec.mock).bias.get("delta", 0.0)) <= 0:
        raise InputError("The mock has no positive bias of delta, so give reconstruction.bias.")
    return bias


def require_within_prior(true_betas: ArrayLike, priors: Priors) -> None:
    """Refuse a mock whose BAO scale no method could find."""
    low, high = priors.beta
    for beta in np.ravel(true_betas):
        if not low <= beta <= high:
            raise InputError(f"The mock's β = {beta:g} is outside priors.beta, {low} to {high}.")


def require_growth_within_prior(true_f: float | None, priors: Priors) -> None:
    """Refuse a mock whose growth rate the chains could not reach. A held one may be wrong."""
    from bao_kernels import inference

    bounds = inference.Priors.growth_rate if priors.f is None else priors.f
    if true_f is not None and isinstance(bounds, list | tuple):
        low, high = bounds
        if not low <= true_f <= high:
            raise InputError(f"The mock's f = {true_f:.3g} is outside priors.f, {low} to {high}.")


def prepare(spec: CompareSpec, runtime: Runtime) -> Arrays:
    """Put every part through its checks, and keep the spectrum and the sizes of the parts."""
    from bao_kernels.cosmology import LinearSpectrum
    from bao_kernels.measure import Bins, fit_edges
    from bao_kernels.measure.damped_fit import default_terms, require_bins
    from bao_service.jobs.spectrum import fiducial_spectrum, template_of

    if spec.mock:
        parts = _prepare_mock(spec, runtime)
        spectrum = LinearSpectrum(parts["mock"].pop("k"), parts["mock"].pop("power"))
    else:
        parts = {"reconstruction": reconstruction.prepare(reconstruction_spec(spec), runtime)}
        spectrum = fiducial_spectrum(spec.cosmology, spec.source.redshift, runtime.observer)
    template_of(spectrum, spec.model.wiggles, spec.model.wiggle_amplitude)  # It can refuse.
    bins = Bins(spec.source.box, fit_edges(spec.model.cutoff, spec.fit.k_min, spec.fit.bin_width))
    require_bins(len(bins), spec.fit.terms or default_terms(bins))
    if spec.field_level != "none":
        parts["field_level"] = _prepare_field_level(spec, spectrum, runtime)
    sizes = {f"{part}/{key}": x for part, arrays in parts.items() for key, x in arrays.items()}
    return {"k": spectrum.k, "power": spectrum.power, **sizes}


def estimate(spec: CompareSpec, prepared: Arrays, executor: Executor) -> Estimate:
    """Add up the parts, which run one after another. Cached templates take no time."""

    def sizes(part: str) -> Arrays:
        return {key.partition("/")[2]: x for key, x in prepared.items() if key.startswith(part)}

    parts = [reconstruction.estimate(reconstruction_spec(spec), sizes("reconstruction"), executor)]
    layout = parts[0].layout
    if spec.mock:
        parts.append(mock.estimate(mock_spec(spec), sizes("mock"), executor))
    if spec.fit.template == "mocks":
        varied = len(prepared["mock/betas"]) + 1
        count = 2 * (spec.fit.pairs + spec.fit.shape_pairs * varied)
        memory = sum(part.memory_bytes for part in parts) + 12 * varied * sizes("mock")["size"] ** 3
        parts.append(Estimate(count * sum(part.seconds for part in parts), int(memory), 0, ""))
        layout += f", {count} template mocks"
    if spec.field_level != "none":
        chains = field_level_spec(spec, _NOT_YET)
        parts.append(field_level.estimate(chains, sizes("field_level"), executor))
        layout += f", then {parts[-1].layout}"
    return Estimate(
        seconds=sum(part.seconds for part in parts),
        memory_bytes=max(part.memory_bytes for part in parts),
        disk_bytes=sum(part.disk_bytes for part in parts[1:]),  # No shifted positions are kept.
        layout=layout,
    )


def reconstruction_spec(spec: CompareSpec) -> ReconstructionSpec:
    """Return the job that would reconstruct the catalogue, but for its bias."""
    data, settings = data_of(spec, _NOT_YET), reconstruction_settings(spec)
    cosmology = spec.cosmology if data.line_of_sight and settings.f is None else None
    return ReconstructionSpec(data=data, reconstruction=settings, cosmology=cosmology)


def _prepare_mock(spec: CompareSpec, runtime: Runtime) -> dict[str, Arrays]:
    from bao_kernels.cosmology import LinearSpectrum
    from bao_kernels.measure.overdensity import modes_below
    from bao_kernels.mocks.templates import template_betas

    assert spec.mock
    truth, box, k_max = mock.truth_of(spec.mock), spec.mock.box, spec.model.cutoff
    low, high = spec.priors.beta
    if k_max > truth.cutoff:
        raise InputError(f"model.cutoff is {k_max:g}, but the mock ends at {truth.cutoff:g} h/Mpc.")
    require_within_prior(truth.beta, spec.priors)
    if spec.field_level != "none":
        require_growth_within_prior(mock.growth_rate_of(spec.mock, spec.cosmology), spec.priors)
    known_bias(spec)  # It can refuse.
    drawn = mock.prepare(mock_spec(spec), runtime)
    bao_scale = LinearSpectrum(drawn["k"], drawn["power"]).bao_scale
    drawn["betas"] = template_betas((low, high), k_max, bao_scale)
    mesh = reconstruction.recipe_of(reconstruction_settings(spec), box).mesh_for(box)
    modes_below(box, mesh, k_max)  # It refuses a mesh that is too coarse.
    shifted = {"mesh": np.array(mesh), "tracers": drawn["tracers"], "bytes": 12 * drawn["tracers"]}
    return {"mock": drawn, "reconstruction": shifted}


def _prepare_field_level(spec: CompareSpec, spectrum: LinearSpectrum, runtime: Runtime) -> Arrays:
    """Build a chain on stand-in data, which checks the settings and tells its sizes."""
    from bao_service.jobs.field_level.chains import chain_maker, forward_model

    chains = field_level_spec(spec, _NOT_YET)
    least = MIN_BYTES_PER_CELL * chains.cutoff_grid**3
    require_memory(least, runtime.executor, "Lower model.cutoff.")
    model = forward_model(chains, threads=1)
    stand_in = {"k": spectrum.k, "power": spectrum.power, "data_modes": np.ones(len(model.modes))}
    stand_in["sigma8"] = np.array(spectrum.sigma8)
    sizes = {
        "warmup": chain_maker(chains, stand_in, model)(0).chain.warmup,
        "grid_size": model.modes.grid_size,
        "particles": model.particles,
        "memory_bytes": model.memory_bytes,
    }
    return {name: np.array(value) for name, value in sizes.items()}
