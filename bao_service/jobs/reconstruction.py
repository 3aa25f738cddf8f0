"""The runner of reconstruction jobs."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bao_service.executors.base import Executor
from bao_service.jobs.estimates import Estimate, require_memory
from bao_service.jobs.job import Job, Runtime
from bao_service.jobs.outputs import write_array
from bao_service.jobs.power_tables import power_conventions, power_table, read_power, write_power
from bao_service.jobs.tracers import catalogue_of, read_tracers
from bao_service.readers import Catalogue
from bao_service.specs.reconstruction import ReconstructionSettings, ReconstructionSpec
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bao_kernels.measure import Recipe, RedshiftSpace

POSITIONS, LATTICE = "positions.npy", "lattice.npy"
TABLES = {"before": "power_before.txt", "after": "power_after.txt"}
_BYTES_PER_NODE = 64  # Two meshes, their modes, and the lattice before and after its shift.
_SECONDS_PER_POINT = 2.5e-7  # On one core, for a tracer or a node of the lattice.
_SHIFT = "x - psi(x), psi_k = +i k exp(-k^2 R^2 / 2) delta_k / (b k^2), wrapped; in input order"
_REDSHIFT_SPACE_SHIFT = (
    "x - psi(x) - f psi_parallel(x), psi_k = +i k exp(-k^2 R^2 / 2) delta_k / ((b + f mu^2) k^2), "
    "wrapped; in input order. With RecIso the lattice moves by -psi alone"
)


def recipe_of(settings: ReconstructionSettings, box: float) -> Recipe:
    """Return the recipe that a [reconstruction] table asks for, with its mesh settled."""
    from bao_kernels.measure import Recipe
    from bao_kernels.mesh import Modes
    from bao_kernels.mocks import MOCK_A

    recipe = Recipe()
    if settings.preset:
        assert settings.k_max
        # The paper assigns to the grid of its mocks.
        size = Modes.sphere(box, max(MOCK_A.cutoff, settings.k_max)).grid_size
        recipe = Recipe.paper(settings.k_max, size)
    given = settings.model_dump(include={"smoothing", "mesh", "window"}, exclude_none=True)
    recipe = replace(recipe, **given)
    return replace(recipe, mesh=recipe.mesh_for(box))


def redshift_space_of(spec: ReconstructionSpec) -> RedshiftSpace | None:
    """Return the line of sight, the growth rate and the convention, or None in real space."""
    from bao_kernels.cosmology import growth_rate
    from bao_kernels.measure import RedshiftSpace

    data, f = spec.data, spec.reconstruction.f
    if not data.line_of_sight:
        return None
    if f is None:
        assert spec.cosmology and data.redshift is not None
        f = growth_rate(spec.cosmology.Omega_m, data.redshift)
    return RedshiftSpace(data.line_of_sight, f, spec.reconstruction.convention)


def described(space: dict[str, Any]) -> str:
    """Say how redshift space was treated, given the fields of a `RedshiftSpace`."""
    name = {"recsym": "RecSym", "reciso": "RecIso"}[space["convention"]]
    return f"{name} along {space['line_of_sight']}, with f = {space['growth_rate']:.3f}"


def prepare(spec: ReconstructionSpec, runtime: Runtime) -> Arrays:
    """Check the catalogue. It is too large to keep, so `run` reads it again."""
    from bao_kernels.measure import require_catalogue_line_of_sight
    from bao_kernels.measure.bins import Bins, default_edges
    from bao_kernels.measure.overdensity import modes_below

    settings, box = spec.reconstruction, spec.data.box
    mesh = recipe_of(settings, box).mesh_for(box)
    require_memory(_BYTES_PER_NODE * mesh**3, runtime.executor, "Lower reconstruction.mesh.")
    if settings.mesh not in (None, mesh):
        runtime.observer.note(f"The mesh is {mesh}³, rounded up, and not {settings.mesh}³.")
    Bins(box, default_edges(box, modes_below(box, mesh, settings.k_max).limit))  # It can refuse.
    catalogue = read_tracers(spec.data, runtime.observer)
    assert isinstance(catalogue, Catalogue)
    positions = catalogue.positions
    require_catalogue_line_of_sight(
        positions, box, spec.data.line_of_sight, catalogue.weights, threads=runtime.executor.cores
    )
    facts = {"mesh": mesh, "tracers": len(positions), "bytes": positions.nbytes}
    return {name: np.array(value) for name, value in facts.items()}


def estimate(spec: ReconstructionSpec, prepared: Arrays, executor: Executor) -> Estimate:
    """Count the catalogue twice, and the meshes."""
    tracers, mesh, size = (int(prepared[name]) for name in ("tracers", "mesh", "bytes"))
    return Estimate(
        seconds=_SECONDS_PER_POINT * (tracers + mesh**3),
        memory_bytes=2 * size + _BYTES_PER_NODE * mesh**3,
        disk_bytes=size + 12 * mesh**3 * spec.reconstruction.save_lattice,
        layout=f"{tracers:,} tracers on a {mesh}³ mesh",
    )


def run(job: Job) -> dict[str, Any]:
    """Write the shifted positions, and P(k) before and after."""
    from bao_kernels.measure import power_spectrum, reconstruct

    assert isinstance(job.spec, ReconstructionSpec)
    settings, catalogue = job.spec.reconstruction, catalogue_of(job.spec.data)
    recipe, origin = recipe_of(settings, catalogue.box), catalogue.origin
    space, axis = redshift_space_of(job.spec), job.spec.data.line_of_sight
    reconstruction = reconstruct(
        catalogue.positions, catalogue.box, settings.bias, recipe, catalogue.weights,
        origin=origin, threads=job.runtime.executor.cores, redshift_space=space,
    )  # fmt: skip
    for stage, name in TABLES.items():
        field = getattr(reconstruction, stage)(settings.k_max)
        write_power(job, name, power_table(power_spectrum(field, line_of_sight=axis)), axis)
    if settings.save_lattice:
        write_array(job, LATTICE, reconstruction.shifted_lattice())
    shifted, rms_shift = reconstruction.positions, reconstruction.rms_shift
    del catalogue, reconstruction  # Writing makes a copy, which takes the place of the input.
    write_array(job, POSITIONS, shifted)
    facts = {"tracers": len(shifted), "origin": origin, "rms_shift": rms_shift}
    return {
        "reconstruction": asdict(recipe) | facts | (asdict(space) if space else {}),
        "files": [POSITIONS, *TABLES.values(), *[LATTICE] * settings.save_lattice],
        "conventions": power_conventions(axis)
        | {"positions": _REDSHIFT_SPACE_SHIFT if axis else _SHIFT},
    }


def summary(result: dict[str, Any]) -> list[str]:
    """Say how far the tracers moved."""
    facts = result["reconstruction"]
    return [
        f"Moved {facts['tracers']:,} tracers, with R = {facts['smoothing']:.3g} Mpc/h and "
        f"{facts['window'].upper()} on {facts['mesh']}³. The displacement field has an rms of "
        f"{facts['rms_shift']:.2f} Mpc/h per axis.",
        *([f"In redshift space: {described(facts)}."] if "line_of_sight" in facts else []),
        f"Files: {', '.join(result['files'])}.",
    ]


def figures(folder: JobFolder) -> dict[str, Figure]:
    """Draw P(k) before and after."""
    from bao_service.report.power import spectra

    tables = {
        f"{stage} reconstruction": read_power(folder.path / name)
        for stage, name in TABLES.items()
        if (folder.path / name).exists()
    }
    return {"power": spectra(tables)} if tables else {}
