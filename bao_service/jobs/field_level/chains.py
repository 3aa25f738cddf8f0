"""Build the library's chains from a spec and its prepared inputs."""

from collections.abc import Callable

import numpy as np

from bao_kernels.cosmology import LinearSpectrum, WiggleTemplate
from bao_kernels.forward import ForwardModel
from bao_kernels.inference import FieldLevelChain, FieldLevelPosterior, InitialField, Priors
from bao_kernels.inference.rare import are_rare
from bao_service.jobs.spectrum import growth_between, template_of
from bao_service.jobs.worker import StoredChain
from bao_service.specs.field_level import FieldLevelSpec
from bao_service.store.formats import Arrays


def forward_model(spec: FieldLevelSpec, threads: int) -> ForwardModel:
    """Return the model that [model] describes."""
    settings = spec.model.model_dump(exclude={"wiggles", "wiggle_amplitude"})
    return ForwardModel(
        box=spec.data.box, threads=threads, line_of_sight=spec.data.line_of_sight, **settings
    )


def wiggle_template(spec: FieldLevelSpec, spectrum: LinearSpectrum) -> WiggleTemplate:
    """Return P(k, β) for a spectrum at the data's redshift."""
    return template_of(spectrum, spec.model.wiggles, spec.model.wiggle_amplitude)


def posterior_of(
    spec: FieldLevelSpec, prepared: Arrays, model: ForwardModel
) -> FieldLevelPosterior:
    """Return the posterior of the prepared data, under the priors that [priors] states."""
    noise, normals = spec.priors.noise_power, spec.priors.coefficients or {}
    rescale, free_wiggles = spec.priors.rescale, spec.priors.free_wiggles
    if free_wiggles is None:
        rare = "shot_noise" in prepared and are_rare(model.modes, float(prepared["shot_noise"]))
        free_wiggles = rare and not spec.fixes_phases
    growth = growth_between(spec.cosmology, spec.data.redshift, 0.0)
    priors = Priors(
        beta=(spec.priors.beta[0], spec.priors.beta[1]),
        bias=spec.priors.bias,
        shot_noise=float(prepared["noise_floor"]) if "noise_floor" in prepared else None,
        rescale="noise_floor" in prepared if rescale == "tracers" else rescale,
        counted=bool(prepared.get("counted", False)),
        noise_power=(noise[0], noise[1]) if noise else None,
        coefficients={name: (mean, sd) for name, (mean, sd) in normals.items()},
        growth_rate=Priors.growth_rate if spec.priors.f is None else _one_or_two(spec.priors.f),
        sigma8=float(prepared["sigma8"]) * growth if spec.priors.sigma8 else None,
        held_bias=float(prepared["held_bias"]) if "held_bias" in prepared else None,
        free_wiggles=free_wiggles,
    )
    template = wiggle_template(spec, LinearSpectrum(prepared["k"], prepared["power"]))
    return FieldLevelPosterior(
        model, prepared["data_modes"], template, priors, spec.sampler.marginalise_bias
    )


def chain_maker(
    spec: FieldLevelSpec, prepared: Arrays, model: ForwardModel, rescaled_fields: bool = False
) -> Callable[[int], StoredChain]:
    """Return the maker of chains by index. They share one posterior, and so its buffers."""
    posterior = posterior_of(spec, prepared, model)
    initial = None
    if known := spec.initial_field:
        initial = InitialField(prepared["initial_modes"], _one_or_two(known.beta), known.fixed)

    def make(index: int) -> StoredChain:
        chain = FieldLevelChain(
            posterior,
            seed=spec.seed,
            index=index,
            scheme=spec.sampler.scheme,
            warmup=spec.sampler.warmup,
            initial=initial,
            rescaled_fields=rescaled_fields,
        )

        def averages() -> Arrays:
            count, mean, variance = chain.moments()
            return {"count": np.array(count), "mean": mean, "variance": variance}

        return StoredChain(chain, averages, lambda: {"initial_field": chain.field()})

    return make


def _one_or_two(values: float | list[float]) -> float | tuple[float, float]:
    return (values[0], values[1]) if isinstance(values, list) else values
