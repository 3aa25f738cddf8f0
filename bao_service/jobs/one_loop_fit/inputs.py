"""Read and check all that a one-loop fit names, and reduce it to what its chains need."""

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.one_loop.bins import Quadrature
from bao_kernels.one_loop.optima import find_optima
from bao_kernels.one_loop.posterior import COSMOLOGY
from bao_kernels.one_loop.response import response_ratio
from bao_kernels.one_loop.straightened import Straightened
from bao_kernels.one_loop.theory import Ratio, term_weights
from bao_service.jobs.one_loop_fit.binning import require_reach, shells_of
from bao_service.jobs.one_loop_fit.model import (
    TABLE_PREFIX,
    fiducial_values,
    posterior_of,
    theory_of,
)
from bao_service.jobs.one_loop_fit.plan import sampled_parameters
from bao_service.jobs.one_loop_fit.refinement import fine_table
from bao_service.jobs.one_loop_fit.spectra import read_auto, read_spectra
from bao_service.jobs.one_loop_fit.tables import fiducial_amplitude, term_table
from bao_service.jobs.progress import Observer
from bao_service.readers import read_linear_power
from bao_service.readers.measured_power import read_ratio
from bao_service.specs.one_loop_fit import FlatPriors, OneLoopFitSpec, Template
from bao_service.store.formats import Arrays


def read_inputs(spec: OneLoopFitSpec, observer: Observer) -> Arrays:
    """Return the arrays from which any worker can build the posterior."""
    prepared = read_spectra(spec)
    _check_parameters(spec, prepared)
    observer.note(
        f"{len(prepared['k'])} bins up to k = {prepared['k'][-1]:.3f} h/Mpc, with the errors of an"
        f" effective volume of {prepared['effective_volume'] / prepared['rescaling']:.3g} (Gpc/h)³."
    )
    if spec.cosmology.linear_ratio:
        prepared["linear_ratio"] = np.array(read_ratio(spec.cosmology.linear_ratio))
    response = None
    if spec.template:
        response, sigma8 = _response(spec.template, spec.model.scan[-1])
        prepared["template_sigma8"] = np.array(sigma8)
    quadrature = Quadrature(prepared["nodes"], prepared["node_weights"])
    prepared["term_weights"] = term_weights(quadrature, response)

    theory = theory_of(spec, prepared)
    prepared["As_1e9"] = np.array(fiducial_amplitude(theory, spec.cosmology))
    fiducial = fiducial_values(spec, prepared)
    bounds = np.array(
        [
            getattr(spec.priors, name) if name in spec.free_cosmology else [fiducial[name]] * 2
            for name in COSMOLOGY
        ]
    )
    if not bounds[2, 0] <= fiducial["As_1e9"] <= bounds[2, 1]:
        raise InputError(f"[cosmology] has As_1e9 = {fiducial['As_1e9']:.3g}, outside its prior.")
    table = term_table(theory, bounds, float(quadrature.k.max()), observer)
    prepared |= {TABLE_PREFIX + name: array for name, array in table.items()}

    posterior = posterior_of(spec, prepared, interpolate=True)
    optima = find_optima(posterior, fiducial, np.random.default_rng(spec.seed))
    best = optima.positions[0]
    peaks, covariances = Straightened(posterior, best).optima(optima)
    prepared |= {"best_fit": best, "peaks": peaks, "peak_covariances": covariances}
    if not spec.model.interpolate:
        return prepared
    return prepared | fine_table(spec, prepared, bounds, observer)


def _check_parameters(spec: OneLoopFitSpec, prepared: Arrays) -> None:
    names = sampled_parameters(spec)
    for name, field in FlatPriors.model_fields.items():
        if name not in names and getattr(spec.priors, name) != field.default:
            raise InputError(f"priors.{name} has no effect: this model samples {', '.join(names)}.")
    k_max = spec.model.scan[0]
    if (points := prepared["power"][prepared["k"] <= k_max].size) <= len(names):
        raise InputError(
            f"There are {points} data points up to k_max = {k_max:g}, for {len(names)} parameters."
            " Raise model.k_max, or use narrower bins."
        )


def _response(template: Template, k_max: float) -> tuple[Ratio, float]:
    """Return the factor on gRPT, and the template's σ8."""
    try:
        linear, _ = read_linear_power(template.linear_power, redshift=template.redshift)
    except InputError as error:
        message = str(error).replace("[cosmology] linear_power_redshift", "template.redshift")
        raise InputError(f"template.linear_power: {message}") from None
    table, _ = read_auto(template.mm)
    require_reach(table, k_max)
    # One bin more than the data, to interpolate towards.
    bins = np.arange(min(int(np.searchsorted(table.k, k_max)) + 2, len(table.k)))
    quadrature = shells_of(table, template, bins).quadrature()
    measured = table.power.mean(axis=0)[bins]
    ratio = response_ratio(linear, quadrature, measured, template.perturbative_below)
    if not 0.8 < (typical := ratio(np.linspace(0.08, 0.12, 5)).mean()) < 1.2:
        raise InputError(
            f"{table.name} is {typical:.2f} times the prediction from template.linear_power near"
            " k = 0.1. They must be of one simulation and one redshift."
        )
    return ratio, linear.sigma8
