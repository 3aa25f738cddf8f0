"""Check a coverage job before any of it runs, and say what it will take."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bao_kernels.errors import InputError
from bao_service.executors.base import Executor
from bao_service.executors.local import LocalExecutor
from bao_service.jobs import compare, field_level, mock
from bao_service.jobs.compare.plan import require_growth_within_prior, require_within_prior
from bao_service.jobs.coverage.parts import compare_spec, field_level_spec, mock_settings
from bao_service.jobs.estimates import (
    INTERPRETER_BYTES,
    MIN_BYTES_PER_CELL,
    Estimate,
    require_memory,
)
from bao_service.jobs.job import Runtime
from bao_service.jobs.pool import Layout
from bao_service.specs.base import nearest
from bao_service.specs.coverage import CoverageSpec
from bao_service.specs.mock import MockSpec
from bao_service.store.formats import Arrays

if TYPE_CHECKING:
    from bao_kernels.cosmology import LinearSpectrum

_RECORD_BYTES = 20_000
_MOST_WORKERS = 256  # As many as a job may have chains. A cluster sets no other limit.


def prepare(spec: CoverageSpec, runtime: Runtime) -> Arrays:
    """Put every part through its checks, and keep the spectrum and what one mock takes."""
    from bao_kernels.cosmology import LinearSpectrum
    from bao_service.jobs.spectrum import fiducial_spectrum

    one_core, parts, warmup = LocalExecutor(threads=1), [], 0
    if spec.mock.from_priors:
        spectrum = fiducial_spectrum(spec.cosmology, spec.mock.redshift, runtime.observer)
    else:
        _require_within_analysis(spec)
        if spec.fitted:
            sizes = compare.prepare(fits := compare_spec(spec), runtime)
            parts.append(compare.estimate(fits, sizes, one_core))
        else:
            one = MockSpec(mock=mock_settings(spec), cosmology=spec.cosmology)
            sizes = mock.prepare(one, runtime)
            parts.append(mock.estimate(one, sizes, one_core))
        spectrum = LinearSpectrum(sizes["k"], sizes["power"])
        require_memory(parts[0].memory_bytes, runtime.executor, "Lower mock.cutoff or mock.box.")
    if spec.sampled:
        sizes = _try_field_level(spec, spectrum, runtime)
        parts.append(field_level.estimate(field_level_spec(spec), sizes, one_core))
        warmup = int(sizes["warmup"])
    facts = {
        "seconds": sum(part.seconds for part in parts),
        "memory_bytes": sum(part.memory_bytes for part in parts)
        + INTERPRETER_BYTES * (not spec.sampled),
        "disk_bytes": sum(part.disk_bytes for part in parts),
        "warmup": warmup,
    }
    return {"k": spectrum.k, "power": spectrum.power} | {n: np.array(v) for n, v in facts.items()}


def layout_of(mocks: int, prepared: Arrays, executor: Executor) -> Layout:
    """Return how workers share some mocks."""
    return Layout.fit(mocks, int(prepared["memory_bytes"]), executor, max_workers=_MOST_WORKERS)


def estimate(spec: CoverageSpec, prepared: Arrays, executor: Executor) -> Estimate:
    """Multiply up what one mock takes. Only the mocks in hand need more than a record."""
    layout = layout_of(spec.mocks, prepared, executor)
    return Estimate(
        seconds=spec.mocks * float(prepared["seconds"]) / (layout.workers * layout.threads),
        memory_bytes=layout.workers * int(prepared["memory_bytes"]),
        disk_bytes=layout.workers * int(prepared["disk_bytes"]) + spec.mocks * _RECORD_BYTES,
        layout=layout.described("mock"),
    )


def _require_within_analysis(spec: CoverageSpec) -> None:
    truth, cutoff = mock.truth_of(spec.mock), spec.model.cutoff
    if cutoff > truth.cutoff:
        raise InputError(
            f"model.cutoff is {cutoff:g}, but the mocks end at {truth.cutoff:g} h/Mpc."
        )
    require_within_prior(spec.mock.beta_range or truth.beta, spec.priors)
    if spec.sampled:
        require_growth_within_prior(mock.growth_rate_of(spec.mock, spec.cosmology), spec.priors)


def _try_field_level(spec: CoverageSpec, spectrum: LinearSpectrum, runtime: Runtime) -> Arrays:
    """Take the first mock as far as its posterior, and return the sizes of its chains."""
    from bao_kernels.inference.start import starting_point
    from bao_service.jobs.coverage.ensemble import Ensemble
    from bao_service.jobs.field_level.chains import chain_maker, posterior_of

    least = MIN_BYTES_PER_CELL * field_level_spec(spec).cutoff_grid ** 3
    require_memory(least, runtime.executor, "Lower model.cutoff.")
    with tempfile.TemporaryDirectory() as scratch:
        ensemble = Ensemble(spec, spectrum, runtime.executor.cores, Path(scratch))
        model, stated = ensemble.model, spec.priors.coefficients or {}
        require_memory(model.memory_bytes, runtime.executor, "Lower model.cutoff.")
        if spec.mock.from_priors and (missing := set(model.operator_names) - stated.keys()):
            raise InputError(
                "mock.from_priors draws every bias coefficient, so priors.coefficients also "
                f"needs {', '.join(sorted(missing))}."
            )
        first = ensemble.draw(0)
        prepared = ensemble.prepared(first)
    posterior = posterior_of(first.job, prepared, model)
    names = list(posterior.report(starting_point(posterior, first.rng, None), first.rng))
    for name in spec.must_converge:
        if name == "wiggle_strength" and not spec.priors.free_wiggles:  # Mocks can differ in that.
            raise InputError(f"sampler.converge: {name!r} needs priors.free_wiggles = true.")
        if name not in names:
            raise InputError(
                f"sampler.converge: unknown parameter {name!r}; {nearest(name, names)}"
            )
    sizes = {
        "warmup": chain_maker(first.job, prepared, model)(0).chain.warmup,
        "grid_size": model.modes.grid_size,
        "particles": model.particles,
        "memory_bytes": model.memory_bytes,
    }
    return {name: np.array(value) for name, value in sizes.items()}
