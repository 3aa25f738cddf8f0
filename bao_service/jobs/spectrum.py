"""The fiducial spectrum that a [cosmology] table asks for."""

from importlib.metadata import version
from inspect import getsource
from pathlib import Path

from bao_kernels.cosmology import (
    DampedSine,
    DilatedWiggles,
    LinearSpectrum,
    WiggleTemplate,
    camb_spectrum,
    growth_factor,
)
from bao_service.jobs.progress import Observer
from bao_service.readers import read_linear_power
from bao_service.specs.cosmology import Cosmology
from bao_service.store.cache import cached_arrays
from bao_service.store.formats import Arrays

PAPER_TABLE = Path(__file__).parents[1] / "data" / "fiducial_z0.txt"


def fiducial_spectrum(cosmology: Cosmology, redshift: float, observer: Observer) -> LinearSpectrum:
    """Return the spectrum grown to a redshift, and show the numbers that expose wrong units."""
    if cosmology.linear_power:
        source = cosmology.linear_power.name
        table, table_redshift = read_linear_power(
            cosmology.linear_power, redshift=cosmology.linear_power_redshift
        )
    elif cosmology.preset:
        source = "the paper's cosmology"
        table, table_redshift = read_linear_power(PAPER_TABLE, redshift=0.0)
    else:
        source, table, table_redshift = "CAMB", _cached_camb_spectrum(cosmology), 0.0
    observer.note(
        f"Linear spectrum from {source}: sigma8 = {table.sigma8:.3f} at z = {table_redshift:g}, "
        f"BAO scale {table.bao_scale:.1f} Mpc/h."
    )
    return table.scaled(growth_between(cosmology, table_redshift, redshift) ** 2)


def template_of(spectrum: LinearSpectrum, wiggles: str, amplitude: float) -> WiggleTemplate:
    """Return the P(k, β) that the settings `wiggles` and `wiggle_amplitude` name."""
    if wiggles == "damped_sine":
        return DampedSine.fit(spectrum, amplitude)
    return DilatedWiggles(spectrum, amplitude)


def growth_between(cosmology: Cosmology, start: float, end: float) -> float:
    """Return the factor by which a linear field grows from one redshift to another."""
    return growth_factor(cosmology.Omega_m, end) / growth_factor(cosmology.Omega_m, start)


def _cached_camb_spectrum(cosmology: Cosmology) -> LinearSpectrum:
    parameters = cosmology.model_dump(include={"Omega_m", "Omega_b", "h", "n_s", "sigma8"})
    arguments = {name.lower(): value for name, value in parameters.items()}

    def compute() -> Arrays:
        spectrum = camb_spectrum(**arguments)
        return {"k": spectrum.k, "power": spectrum.power}

    key = arguments, version("camb"), getsource(camb_spectrum)
    return LinearSpectrum(**cached_arrays("camb", key, compute))
