"""Read and check all that a field-level job names, and reduce it to what its chains need."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.errors import InputError
from bao_kernels.inference.checks import looks_counted
from bao_kernels.inference.rare import are_rare, stabilise_rare
from bao_kernels.inference.tracers import stabilise
from bao_kernels.measure import Overdensity, require_line_of_sight
from bao_kernels.mesh import Modes, catalogue_modes, grid_modes
from bao_service.jobs.estimates import MIN_BYTES_PER_CELL, require_memory
from bao_service.jobs.field_level.chains import chain_maker, forward_model, wiggle_template
from bao_service.jobs.field_level.result import are_tracers
from bao_service.jobs.job import Runtime
from bao_service.jobs.progress import Observer
from bao_service.jobs.spectrum import fiducial_spectrum, growth_between
from bao_service.jobs.tracers import read_tracers, shot_noise_of
from bao_service.readers import Catalogue, read_grid
from bao_service.specs.data import Data
from bao_service.specs.field_level import NO_SIGMA8_FROM_TRACERS, FieldLevelSpec, InitialField
from bao_service.store.formats import Arrays

_STABILISING_BYTES_PER_CELL = 360


def read_inputs(spec: FieldLevelSpec, runtime: Runtime) -> Arrays:
    """Return the arrays from which any worker can build the posterior."""
    remedy = "Lower model.cutoff or model.oversampling."
    require_memory(MIN_BYTES_PER_CELL * spec.cutoff_grid**3, runtime.executor, remedy)
    model = forward_model(spec, threads=1)
    require_memory(model.memory_bytes, runtime.executor, remedy)

    compute_data_modes, prepared = _read_data(spec.data, model.modes, runtime.observer)
    if spec.priors.sigma8 and are_tracers(prepared):
        raise InputError(NO_SIGMA8_FROM_TRACERS)
    if initial := spec.initial_field:
        growth = growth_between(spec.cosmology, initial.redshift, spec.data.redshift)
        prepared["initial_modes"] = growth * _read_initial_field(initial, model.modes)
    spectrum = fiducial_spectrum(spec.cosmology, spec.data.redshift, runtime.observer)
    wiggle_template(spec, spectrum)  # It can refuse, and should before the slow step.

    prepared |= {"k": spectrum.k, "power": spectrum.power, "sigma8": np.array(spectrum.sigma8)}
    prepared["data_modes"] = compute_data_modes()
    require_line_of_sight(Overdensity(model.modes, prepared["data_modes"]), spec.data.line_of_sight)
    if "shot_noise" in prepared:
        prepared["noise_floor"] = prepared["shot_noise"]
        if _stabilises(spec):
            require_memory(
                _STABILISING_BYTES_PER_CELL * spec.cutoff_grid**3, runtime.executor, remedy
            )
            prepared |= _stabilised(spec, prepared, model.modes, spectrum)
    facts = {
        "warmup": chain_maker(spec, prepared, model)(0).chain.warmup,
        "grid_size": model.modes.grid_size,
        "particles": model.particles,
        "memory_bytes": model.memory_bytes,
        "bao_scale": spectrum.bao_scale,
    }
    return prepared | {name: np.array(value) for name, value in facts.items()}


def _stabilises(spec: FieldLevelSpec) -> bool:
    asked, weighted = spec.priors.stabilise_noise, spec.data.weights is not None
    if asked and weighted:
        raise InputError("priors.stabilise_noise needs equal tracers, and data.weights is given.")
    by_default = not (weighted or spec.fixes_phases or spec.model.bias == "linear")
    return by_default if asked is None else asked


def _stabilised(
    spec: FieldLevelSpec, prepared: Arrays, modes: Modes, spectrum: LinearSpectrum
) -> Arrays:
    tracers = modes, prepared["data_modes"], float(prepared["shot_noise"])
    holds = spec.may_hold_bias and are_rare(modes, tracers[-1])
    stabilised = stabilise_rare(*tracers, spectrum) if holds else stabilise(*tracers)
    names = "data_modes", "noise_floor", "stabilising_exponent", "held_bias"
    return {
        name: np.asarray(x) for name, x in zip(names, stabilised, strict=False) if x is not None
    }


def _read_initial_field(initial: InitialField, modes: Modes) -> np.ndarray:
    try:
        grid = read_grid(initial.grid, dataset=initial.dataset)
        packed = modes.from_grid(grid.delta)
    except InputError as error:  # The reader's advice names keys of [data].
        cause = str(error).partition(" Set [data] quantity")[0].replace("[data]", "[initial_field]")
        raise InputError(f"initial_field.grid: {cause}") from error
    shift = modes.fundamental * initial.origin * modes.wavenumbers().sum(axis=0)
    return packed * np.exp(-1j * shift)


def _read_data(
    data: Data, modes: Modes, observer: Observer
) -> tuple[Callable[[], np.ndarray], Arrays]:
    """Return a function that computes the data's modes, and what is known of their noise."""
    tracers = read_tracers(data, observer)
    shot_noise = shot_noise_of(tracers, data)
    noise = {"shot_noise": np.array(shot_noise)} if shot_noise else {}
    if isinstance(tracers, Catalogue):
        return partial(catalogue_modes, tracers.positions, modes, tracers.weights), noise
    data_modes = grid_modes(tracers.delta, modes, data.window)
    return (lambda: data_modes), noise | {"counted": np.array(looks_counted(tracers.delta))}
