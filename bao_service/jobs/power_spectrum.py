"""The runner of power-spectrum jobs. Measuring is quick, so `prepare` does it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bao_kernels.errors import InputError
from bao_service.executors.base import Executor
from bao_service.jobs.estimates import Estimate, require_memory
from bao_service.jobs.job import Job, Runtime
from bao_service.jobs.power_tables import power_conventions, power_table, read_power, write_power
from bao_service.jobs.tracers import overdensity_of, read_tracers
from bao_service.readers import Catalogue, GridData
from bao_service.specs.power_spectrum import PlacedTracers, Power, PowerSpectrumSpec
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLE = "power.txt"
_BYTES_PER_NODE = 36  # The mesh, its modes, and a piece of the sorted catalogue.


def prepare(spec: PowerSpectrumSpec, runtime: Runtime) -> Arrays:
    """Read the fields and measure their spectrum."""
    from bao_kernels.measure import power_spectrum
    from bao_kernels.measure.overdensity import usable_mesh

    power, mesh = spec.power, usable_mesh(spec.power.mesh)
    sources = [(spec.data, read_tracers(spec.data, runtime.observer))]
    if spec.cross:
        sources.append((spec.cross, _read_cross(spec.cross, runtime)))
    _require_common_origin(sources)
    sizes = [len(t.delta) if isinstance(t, GridData) else mesh for _, t in sources]
    require_memory(_BYTES_PER_NODE * max(sizes) ** 3, runtime.executor, "Lower power.mesh.")
    if "mesh" in power.model_fields_set and power.mesh not in sizes:
        reason = "rounded up" if any(data.catalog for data, _ in sources) else "the grid's own"
        runtime.observer.note(f"The mesh is {min(sizes)}³, {reason}, and not {power.mesh}³.")

    k_max = power.edges[-1] if power.edges else power.k_max
    fields = [
        overdensity_of(
            tracers, data, mesh, k_max=k_max, origin=data.origin or 0.0, window=power.window,
            interlace=power.interlace, threads=runtime.executor.cores,
        )
        for data, tracers in sources
    ]  # fmt: skip
    edges = power.edges or _edges(power, spec.data.box, np.pi * min(sizes) / spec.data.box)
    table = power_table(power_spectrum(*fields, edges=edges, line_of_sight=spec.line_of_sight))
    if empty := len(edges) - 1 - len(table):
        runtime.observer.note(f"{empty} bins hold no mode, and are left out.")
    return {"table": table, "mesh": np.array(min(sizes))}


def estimate(spec: PowerSpectrumSpec, prepared: Arrays, executor: Executor) -> Estimate:
    """Only the table is left to write."""
    return Estimate(0, 0, 4 * prepared["table"].nbytes, f"{len(prepared['table'])} bins")


def run(job: Job) -> dict[str, Any]:
    """Write power.txt."""
    assert isinstance(job.spec, PowerSpectrumSpec)
    table, axis = job.prepared["table"], job.spec.line_of_sight
    write_power(job, TABLE, table, axis)
    facts = {"mesh": job.prepared["mesh"], "bins": len(table), "k_max": table[-1, 1]}
    if axis:
        facts["line_of_sight"] = axis
    return {"power": facts, "files": [TABLE], "conventions": power_conventions(axis)}


def summary(result: dict[str, Any]) -> list[str]:
    """Say what the table holds."""
    facts = result["power"]
    what = "cross" if result["provenance"]["spec"]["cross"] else "auto"
    poles = f"'s multipoles 0, 2 and 4 about {axis}" if (axis := facts.get("line_of_sight")) else ""
    return [
        f"{TABLE} has the {what} spectrum{poles} in {facts['bins']} bins up to "
        f"k = {facts['k_max']:.4g} h/Mpc, from a {facts['mesh']}³ mesh."
    ]


def figures(folder: JobFolder) -> dict[str, Figure]:
    """Draw the spectrum."""
    from bao_service.report.power import spectra

    if not (folder.path / TABLE).exists():
        return {}
    is_auto = folder.identity()["spec"]["cross"] is None
    label = "auto spectrum" if is_auto else "cross spectrum"
    return {"power": spectra({label: read_power(folder.path / TABLE)}, errors=is_auto)}


def _read_cross(cross: PlacedTracers, runtime: Runtime) -> Catalogue | GridData:
    try:
        return read_tracers(cross, runtime.observer)
    except InputError as error:
        raise InputError(f"In [cross]: {error}".replace("[data]", "[cross]")) from error


def _require_common_origin(sources: list[tuple[PlacedTracers, Catalogue | GridData]]) -> None:
    """A slip of half a box leaves auto spectra as they are, and ruins a cross spectrum."""
    corner = min((t.origin for _, t in sources if isinstance(t, Catalogue)), default=0)
    if corner and any(data.grid and data.origin is None for data, _ in sources):
        raise InputError(
            f"The catalogue is centred on 0, so give the grid's origin: {corner:g} if its first "
            "node is at the box's low corner, or 0 if it is at the centre."
        )


def _edges(power: Power, box: float, nyquist: float) -> list[float]:
    first = np.pi / box if power.k_min is None else power.k_min
    width, last = power.dk or 2 * np.pi / box, power.k_max or nyquist
    count = int((last - first) / width + 1e-9)
    if count < 1:
        raise InputError(
            f"No bin of width {width:.4g} fits between k = {first:.4g} and {last:.4g}."
        )
    return np.minimum(first + width * np.arange(count + 1), last).tolist()
