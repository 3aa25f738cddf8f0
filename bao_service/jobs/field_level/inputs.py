"""Read and check all that a field-level job names, and reduce it to what its chains need."""

from collections.abc import Callable

import numpy as np

from bao_kernels.inference.checks import looks_counted
from bao_kernels.mesh import Modes, catalogue_modes, grid_modes
from bao_service.jobs.estimates import require_memory
from bao_service.jobs.field_level.chains import chain_maker, forward_model, wiggle_template
from bao_service.jobs.job import Runtime
from bao_service.jobs.progress import Observer
from bao_service.jobs.spectrum import fiducial_spectrum, growth_between
from bao_service.readers import read_catalogue, read_grid
from bao_service.specs.data import Data
from bao_service.specs.field_level import FieldLevelSpec
from bao_service.store.formats import Arrays

# Listing the kept modes takes about this much for each cell of the cutoff grid.
_MIN_BYTES_PER_CELL = 100


def read_inputs(spec: FieldLevelSpec, runtime: Runtime) -> Arrays:
    """Return the arrays from which any worker can build the posterior."""
    remedy = "Lower model.cutoff or model.oversampling."
    require_memory(_MIN_BYTES_PER_CELL * spec.cutoff_grid**3, runtime.executor, remedy)
    model = forward_model(spec, threads=1)
    require_memory(model.memory_bytes, runtime.executor, remedy)

    compute_data_modes, prepared = _read_data(spec.data, model.modes, runtime.observer)
    if initial := spec.initial_field:
        field = read_grid(initial.grid, dataset=initial.dataset, quantity="delta").delta
        growth = growth_between(spec.cosmology, initial.redshift, spec.data.redshift)
        prepared["initial_modes"] = growth * model.modes.from_grid(field)
    spectrum = fiducial_spectrum(spec.cosmology, spec.data.redshift, runtime.observer)
    wiggle_template(spec, spectrum)  # It can refuse, and should before the slow step.

    prepared |= {"k": spectrum.k, "power": spectrum.power, "data_modes": compute_data_modes()}
    facts = {
        "warmup": chain_maker(spec, prepared, model)(0).chain.warmup,
        "grid_size": model.modes.grid_size,
        "particles": model.particles,
        "memory_bytes": model.memory_bytes,
        "sigma8": spectrum.sigma8,
        "bao_scale": spectrum.bao_scale,
    }
    return prepared | {name: np.array(value) for name, value in facts.items()}


def _read_data(
    data: Data, modes: Modes, observer: Observer
) -> tuple[Callable[[], np.ndarray], Arrays]:
    """Return a function that computes the data's modes, and what is known of their noise."""
    if data.catalog:
        options = {"dataset", "columns", "scale", "weights", "mass", "min_mass", "top"}
        catalogue = read_catalogue(data.catalog, data.box, **data.model_dump(include=options))
        observer.note(
            f"Catalogue of {len(catalogue.positions):,} objects, "
            f"with shot noise {catalogue.shot_noise:.4g} (Mpc/h)³."
        )
        return (lambda: catalogue_modes(catalogue.positions, modes, catalogue.weights)), {
            "shot_noise": np.array(catalogue.shot_noise)
        }

    assert data.grid
    grid = read_grid(data.grid, dataset=data.dataset, quantity=data.quantity)
    shot_noise = data.shot_noise
    if shot_noise is None and grid.mean_count is not None:
        shot_noise = data.box**3 / (grid.mean_count * grid.delta.size)
    data_modes = grid_modes(grid.delta, modes, data.window)
    noise = f"shot noise {shot_noise:.4g} (Mpc/h)³" if shot_noise else "no stated shot noise"
    observer.note(f"Grid of {len(grid.delta)}³ cells, with {noise}.")
    known = {"shot_noise": shot_noise} if shot_noise else {"counted": looks_counted(grid.delta)}
    return (lambda: data_modes), {name: np.array(value) for name, value in known.items()}
