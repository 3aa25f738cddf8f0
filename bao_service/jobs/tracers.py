"""Read what a [data] table names, and turn it into Fourier modes."""

from typing import TYPE_CHECKING, Any

from bao_service.jobs.progress import Observer
from bao_service.readers import Catalogue, GridData, read_catalogue, read_grid
from bao_service.specs.data import Tracers

if TYPE_CHECKING:
    from bao_kernels.measure import Overdensity

_CATALOGUE_OPTIONS = {"dataset", "columns", "scale", "weights", "mass", "min_mass", "top"}


def read_tracers(data: Tracers, observer: Observer) -> Catalogue | GridData:
    """Read and check the catalogue or the grid, and say what was found."""
    if data.catalog:
        catalogue = catalogue_of(data)
        observer.note(
            f"Catalogue of {len(catalogue.positions):,} objects, "
            f"with shot noise {catalogue.shot_noise:.4g} (Mpc/h)³."
        )
        return catalogue
    assert data.grid
    grid = read_grid(data.grid, dataset=data.dataset, quantity=data.quantity)
    shot_noise = shot_noise_of(grid, data)
    noise = f"shot noise {shot_noise:.4g} (Mpc/h)³" if shot_noise else "no stated shot noise"
    observer.note(f"Grid of {len(grid.delta)}³ cells, with {noise}.")
    return grid


def catalogue_of(data: Tracers) -> Catalogue:
    """Read and check the catalogue in silence."""
    assert data.catalog
    return read_catalogue(data.catalog, data.box, **data.model_dump(include=_CATALOGUE_OPTIONS))


def shot_noise_of(tracers: Catalogue | GridData, data: Tracers) -> float | None:
    """Return V/N, if it is known."""
    if isinstance(tracers, Catalogue):
        return tracers.shot_noise
    if data.shot_noise is None and tracers.mean_count is not None:
        return data.box**3 / (tracers.mean_count * tracers.delta.size)
    return data.shot_noise


def overdensity_of(
    tracers: Catalogue | GridData, data: Tracers, mesh: int, *, k_max: float | None = None,
    origin: float = 0.0, **assignment: Any,
) -> Overdensity:  # fmt: skip
    """Return the modes below `k_max`.

    `mesh` and the `assignment` options apply to a catalogue, and `origin` to a grid.
    """
    from bao_kernels.measure import Overdensity

    if isinstance(tracers, Catalogue):
        return Overdensity.from_catalogue(
            tracers.positions, data.box, mesh, tracers.weights, k_max=k_max, **assignment
        )
    shot_noise = shot_noise_of(tracers, data) or 0.0
    return Overdensity.from_grid(
        tracers.delta, data.box, window=data.window, shot_noise=shot_noise, k_max=k_max,
        origin=origin,
    )  # fmt: skip
