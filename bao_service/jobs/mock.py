"""The runner of mock jobs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bao_kernels.errors import InputError
from bao_service.executors.base import Executor
from bao_service.jobs.estimates import MIN_BYTES_PER_CELL, Estimate, require_memory
from bao_service.jobs.job import Job, Runtime
from bao_service.jobs.outputs import CONVENTIONS, write_array
from bao_service.specs.cosmology import Cosmology
from bao_service.specs.mock import PRESET_KEYS, MockSettings, MockSpec
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bao_kernels.cosmology import WiggleTemplate
    from bao_kernels.forward import ForwardModel
    from bao_kernels.forward.initial import Scales
    from bao_kernels.mocks import Mock, Preset

GRIDS = {"grid": "grid.npy", "noiseless": "noiseless.npy", "initial": "initial.npy"}
CATALOGUE = "catalog.npy"
_SECONDS_PER_PARTICLE, _SECONDS_PER_TRACER = 1e-7, 5e-8
_CONVENTIONS = {
    "beta": "r_s / r_fid",
    "initial": "the linear overdensity at the mock's redshift, drawn with its beta",
    "catalog": "Poisson counts of max(1 + noiseless, 0), rescaled to the density 1 / noise_power, "
    "placed evenly in the cell around each node",
}


def truth_of(settings: MockSettings) -> Preset:
    """Return the values that a [mock] table gives, or takes from its preset."""
    from bao_kernels.mocks import MOCK_A, MOCK_B, Preset

    given = settings.model_dump(include=set(PRESET_KEYS), exclude_none=True)
    if settings.preset:
        truth = {"A": MOCK_A, "B": MOCK_B}[settings.preset]._replace(**given)
    else:
        truth = Preset(**{"basis": "lagrangian", "beta": 1.0, **given})
    if settings.line_of_sight:
        assert not isinstance(truth.beta, tuple)
        scales = settings.beta_parallel or truth.beta, settings.beta_perp or truth.beta
        return truth._replace(beta=scales)
    return truth


def growth_rate_of(settings: MockSettings, cosmology: Cosmology) -> float | None:
    """Return the f of a mock in redshift space."""
    from bao_kernels.cosmology import growth_rate

    if settings.line_of_sight and settings.f is None:
        return growth_rate(cosmology.Omega_m, settings.redshift)
    return settings.f


def draw_mock(
    settings: MockSettings, cosmology: Cosmology, model: ForwardModel,
    template: WiggleTemplate, seed: int, beta: Scales | None = None,
) -> Mock:  # fmt: skip
    """Draw the fields of a [mock] table, with its own BAO scale unless another is given."""
    from bao_kernels.mocks import make_mock

    truth = truth_of(settings)
    return make_mock(
        model, template, beta=beta or truth.beta, bias=truth.bias, noise_power=truth.noise_power,
        seed=seed, growth_rate=growth_rate_of(settings, cosmology),
        noise_slopes=(settings.sigma_eps2, settings.sigma_eps_mu),
    )  # fmt: skip


def model_of(settings: MockSettings, threads: int = 1) -> ForwardModel:
    """Return the forward model of a [mock] table."""
    from bao_kernels.forward import ForwardModel

    truth = truth_of(settings)
    return ForwardModel(
        settings.box, truth.cutoff, truth.basis, settings.oversampling, settings.lpt_order,
        threads=threads, bias_order=settings.bias_order, line_of_sight=settings.line_of_sight,
    )  # fmt: skip


def prepare(spec: MockSpec, runtime: Runtime) -> Arrays:
    """Check the settings, and find the spectrum at the mock's redshift."""
    from bao_kernels.forward.initial import linear_variance
    from bao_service.jobs.spectrum import fiducial_spectrum, template_of

    settings, truth = spec.mock, truth_of(spec.mock)
    steepest = settings.sigma_eps2 + min(settings.sigma_eps_mu, 0)
    if 1 + steepest * truth.cutoff**2 <= 0:
        raise InputError("mock.sigma_eps2 and sigma_eps_mu make the noise vanish below the cutoff.")
    cells = (truth.cutoff * settings.box / np.pi) ** 3
    require_memory(MIN_BYTES_PER_CELL * cells, runtime.executor, "Lower mock.cutoff or mock.box.")
    model = model_of(settings)
    model.coefficients(truth.bias)  # It refuses unknown operators.
    spectrum = fiducial_spectrum(spec.cosmology, settings.redshift, runtime.observer)
    template = template_of(spectrum, settings.wiggles, settings.wiggle_amplitude)
    linear_variance(template, model.modes, truth.beta)  # It can refuse, and should do so now.
    facts = {
        "size": model.modes.grid_size,
        "particles": model.particles,
        "memory_bytes": model.memory_bytes,
        "tracers": settings.box**3 / truth.noise_power if settings.catalog else 0,
    }
    return {"k": spectrum.k, "power": spectrum.power} | {n: np.array(v) for n, v in facts.items()}


def estimate(spec: MockSpec, prepared: Arrays, executor: Executor) -> Estimate:
    """Count the particles of the model and the tracers."""
    size, tracers = int(prepared["size"]), float(prepared["tracers"])
    seconds_per_particle = _SECONDS_PER_PARTICLE * spec.mock.cost_per_particle
    return Estimate(
        seconds=seconds_per_particle * int(prepared["particles"]) + _SECONDS_PER_TRACER * tracers,
        memory_bytes=int(prepared["memory_bytes"]) + int(24 * tracers),
        disk_bytes=int(12 * (size**3 + tracers)),
        layout=f"a {size}³ grid" + f" and about {tracers:,.0f} tracers" * spec.mock.catalog,
    )


def run(job: Job) -> dict[str, Any]:
    """Draw the mock and write its files."""
    from bao_kernels.cosmology import LinearSpectrum, named_scales
    from bao_kernels.mocks import empty_fraction, poisson_catalogue
    from bao_service.jobs.spectrum import template_of

    assert isinstance(job.spec, MockSpec)
    settings, truth = job.spec.mock, truth_of(job.spec.mock)
    spectrum = LinearSpectrum(job.prepared["k"], job.prepared["power"])
    model = model_of(settings, job.runtime.executor.cores)
    template = template_of(spectrum, settings.wiggles, settings.wiggle_amplitude)
    mock = draw_mock(settings, job.spec.cosmology, model, template, job.spec.seed)
    for field, name in GRIDS.items():
        write_array(job, name, getattr(mock, field))
    facts = {"box": settings.box, "redshift": settings.redshift, "origin": 0.0}
    values = truth._asdict()
    values |= named_scales(*np.atleast_1d(values.pop("beta")).tolist())
    if axis := settings.line_of_sight:
        values |= {"line_of_sight": axis, "f": growth_rate_of(settings, job.spec.cosmology)}
    result = {
        "mock": values | facts | {"grid_size": len(mock.grid)},
        "files": [*GRIDS.values(), *[CATALOGUE] * settings.catalog],
        "conventions": CONVENTIONS | _CONVENTIONS,
    }
    if settings.catalog:
        rng = np.random.default_rng([job.spec.seed, 1])  # Not the stream of the fields.
        positions = poisson_catalogue(mock.noiseless, settings.box, 1 / truth.noise_power, rng)
        write_array(job, CATALOGUE, positions)
        result["catalog"] = {
            "tracers": len(positions),
            "empty_fraction": empty_fraction(mock.noiseless),
        }
    return result


def summary(result: dict[str, Any]) -> list[str]:
    """State the truth, and how much of the field the catalogue could not follow."""
    mock = result["mock"]
    bias = ", ".join(f"{name} {value:g}" for name, value in mock["bias"].items())
    if axis := mock.get("line_of_sight"):
        scales = f"β∥ = {mock['beta_parallel']:g}, β⊥ = {mock['beta_perp']:g} and "
        scales += f"f = {mock['f']:.3f} along {axis},"
    else:
        scales = f"β = {mock['beta']:g}"
    lines = [
        f"{scales} in a box of {mock['box']:g} Mpc/h at z = {mock['redshift']:g}, "
        f"with the cutoff {mock['cutoff']:g} h/Mpc, on {mock['grid_size']}³ nodes.",
        f"{mock['basis'].capitalize()} bias: {bias}. Noise: {mock['noise_power']:g} (Mpc/h)³.",
    ]
    if catalogue := result.get("catalog"):
        lines.append(
            f"The catalogue has {catalogue['tracers']:,} tracers. It leaves empty the "
            f"{catalogue['empty_fraction']:.1%} of the cells where 1 + δ < 0."
        )
    return [*lines, f"Files: {', '.join(result['files'])}."]


def figures(folder: JobFolder) -> dict[str, Figure]:
    """Draw a slice of the grid and of the initial field."""
    from bao_kernels.mesh import Modes
    from bao_service.report.fields import slices

    if not (mock := folder.result().get("mock")):
        return {}
    modes = Modes.sphere(mock["box"], mock["cutoff"])
    grid, initial = (
        modes.from_grid(np.load(folder.path / GRIDS[field])) for field in ("grid", "initial")
    )
    return {"slices": slices(modes, grid, {"Initial field": initial})}
