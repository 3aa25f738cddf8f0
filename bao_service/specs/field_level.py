"""The job that infers the BAO scale at field level."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bao_service.specs.base import EXTENDABLE, InputFile, JobSpec, Section
from bao_service.specs.cosmology import Cosmology
from bao_service.specs.data import Data, Redshift
from bao_service.specs.expansion import Expansion
from bao_service.specs.mock import Scale

# Modes across the cutoff sphere. Fewer cannot resolve a wiggle; more overflow any one machine.
MIN_GRID, MAX_GRID = 4, 1024

NO_SIGMA8_FROM_TRACERS = (
    "priors.sigma8 is refused for discrete tracers: their skewed noise and the bias that the model "
    "lacks mimic a higher amplitude, by many times its error."
)

Pair = Annotated[list[float], Field(min_length=2, max_length=2)]


class Model(Expansion):
    """The forward model and the wiggle template."""

    cutoff: float = Field(gt=0, le=1)
    """Λ in h/Mpc: the largest wavenumber of the initial field and of the data that is used."""
    bias: Literal["lagrangian", "eulerian", "linear"] = "lagrangian"
    """The basis of bias operators."""
    assignment: Literal["nufft", "cic", "tsc", "pcs", "ngp"] = "nufft"
    """How displaced particles become a field. NGP has no gradient and cannot be sampled."""
    tolerance: float | None = Field(default=None, ge=1e-12, le=0.1)
    """The accuracy asked of the NUFFT, in place of the default."""
    precision: Literal["single", "double"] = "single"
    """The floating-point precision of the fields."""
    wiggles: Literal["dilated", "damped_sine"] = "dilated"
    """P(k, β): the table's own wiggles dilated by β, or the paper's fitted damped sine."""
    wiggle_amplitude: float = Field(default=1.0, gt=0, le=10)
    """Multiplies the wiggles. Only for mocks that were made with the same factor."""

    @model_validator(mode="after")
    def _has_gradient(self) -> Self:
        if self.assignment == "ngp":
            raise ValueError("NGP assignment has no gradient to sample with; use 'nufft'")
        return self

    @model_validator(mode="after")
    def _has_an_expansion(self) -> Self:
        if self.bias == "linear":
            self.refuse_unused(("bias_order",), "has no effect with the linear basis")
        return self


class Priors(Section):
    """The priors that can be changed."""

    beta: list[float] = Field(default=[0.8, 1.2], min_length=2, max_length=2)
    """The bounds of the flat prior on β, or on each of β∥ and β⊥, within 0.5 to 1.5."""
    f: float | Pair | None = None
    """Redshift space: the bounds of the flat prior on the growth rate, by default [0, 2], or one
    value at which to hold it."""
    sigma8: bool = False
    """Sample σ8 at redshift 0, with the shape of the spectrum fixed, in place of `rescale`. Not for
    discrete tracers."""
    bias: Literal["gaussian", "flat"] = "gaussian"
    """The prior on the bias coefficients."""
    rescale: bool | Literal["tracers"] | None = None
    """Marginalise a smooth rescaling of the spectrum, so that only the wiggles inform β. By default
    `true`, unless σ8 is sampled. With `"tracers"`, only if there is shot noise."""
    stabilise_noise: bool | None = None
    """Transform data with shot noise, so that it no longer grows with the density. By default,
    unless the tracers are weighted, the phases are fixed or the model is linear."""
    hold_rare_bias: bool | None = None
    """With fewer tracers than modes, take b_δ from the power spectrum and fit no bias. By default
    `true`. It acts only on stabilised tracers with a low noise floor, in real space, with sampled
    phases, the default basis and the default priors on bias and spectrum."""
    free_wiggles: bool | None = None
    """Marginalise the strength of the wiggles. By default, if the tracers are fewer than the modes
    and the phases are sampled."""
    noise_power: Pair | None = None
    """Bounds on the noise power at every k, in (Mpc/h)³. The floor from shot noise still holds."""
    coefficients: dict[str, Pair] | None = None
    """[mean, sd] of a normal prior by operator, in place of `bias`: `{delta = [1.5, 0.1]}`."""

    @model_validator(mode="after")
    def _ordered_bounds(self) -> Self:
        if not 0.5 <= self.beta[0] < self.beta[1] <= 1.5:
            raise ValueError("'beta' must be [low, high] with 0.5 <= low < high <= 1.5")
        if self.sigma8 and self.rescale is True:
            raise ValueError("'rescale' would absorb 'sigma8', so only one can be sampled")
        if self.noise_power and not 0 < self.noise_power[0] < self.noise_power[1]:
            raise ValueError("'noise_power' must be [low, high] with 0 < low < high")
        for name, (_, sd) in (self.coefficients or {}).items():
            if sd <= 0:
                raise ValueError(f"'coefficients': {name!r} must be [mean, sd] with sd > 0")
        return self

    def require_usable(self, *, sampled: bool, on_tracers: bool) -> None:
        """Refuse f and σ8 where field level is not run, and σ8 where it reads tracers."""
        if not sampled and self.f is not None:
            raise ValueError("priors.f is for field level alone; the fits take reconstruction.f")
        if not sampled and self.sigma8:
            raise ValueError("priors.sigma8 has no effect without field level")
        if on_tracers and self.sigma8:
            raise ValueError(NO_SIGMA8_FROM_TRACERS)


class Sampler(Section):
    """How to sample, and when to stop."""

    chains: int = Field(default=2, ge=1, le=256)
    """Independent chains."""
    target_ess: float = Field(default=100, gt=0, le=1e6, json_schema_extra=EXTENDABLE)
    """Stop once each BAO scale has this bulk effective sample size, and R-hat below 1.05."""
    max_draws: int = Field(default=2000, ge=4, le=10**6, json_schema_extra=EXTENDABLE)
    """Otherwise stop at this many draws per chain, after warm-up."""
    warmup: int | None = Field(default=None, ge=40, le=10**5)
    """Tuning iterations per chain, in place of the scheme's default."""
    scheme: Literal["joint", "paper"] = "joint"
    """β inside the HMC trajectory, or the paper's HMC on the field with slice updates."""
    marginalise_bias: bool = True
    """Integrate the bias coefficients out. Draws of them are stored either way."""
    save_field_every: int | None = Field(default=None, ge=1)
    """Also store the initial field of one in this many draws."""


class InitialField(Section):
    """A known linear field, to start from or to hold fixed."""

    grid: InputFile
    """The linear δ or 1 + δ, on a cubic grid whose nodes lie at origin + i L / n."""
    dataset: str | None = None
    """The array to read from a file that holds several."""
    origin: float = 0.0
    """Where its first node lies, in the coordinates of the data: often -L/2 for a centred box."""
    redshift: Redshift
    """The redshift to which that field is grown."""
    beta: Scale | Annotated[list[Scale], Field(min_length=2, max_length=2)] = 1.0
    """The BAO scale with which it was drawn, or in redshift space [β∥, β⊥]."""
    fixed: bool = False
    """Hold its phases fixed (the paper's FixedIC), instead of only starting there."""


class FieldLevelSpec(JobSpec):
    """Sample the BAO scale β together with the initial field, the bias and the noise."""

    kind: Literal["field_level"] = "field_level"
    """What the job computes."""
    data: Data
    """The tracers."""
    cosmology: Cosmology
    """The fiducial cosmology, whose BAO scale is β = 1."""
    model: Model
    """The forward model."""
    priors: Priors = Priors()
    """The priors."""
    sampler: Sampler = Sampler()
    """The sampler."""
    initial_field: InitialField | None = None
    """A known initial field. By default chains start from the data alone."""

    @property
    def cutoff_grid(self) -> float:
        """ΛL/π, the number of modes across the cutoff sphere."""
        return self.model.cutoff * self.data.box / math.pi

    @property
    def scales(self) -> tuple[str, ...]:
        """The names of the BAO scales that are sampled."""
        return ("beta_parallel", "beta_perp") if self.data.line_of_sight else ("beta",)

    @property
    def fixes_phases(self) -> bool:
        """Whether the phases of a known initial field are held."""
        return self.initial_field is not None and self.initial_field.fixed

    @property
    def may_hold_bias(self) -> bool:
        """Whether the bias of stabilised tracers is held, if they turn out to be rare."""
        model, priors = self.model, self.priors
        stated = priors.coefficients or priors.bias == "flat" or priors.rescale is False
        usual = model.bias == "lagrangian" and model.bias_order == 2 and not self.data.line_of_sight
        return priors.hold_rare_bias is not False and usual and not (stated or self.fixes_phases)

    @model_validator(mode="after")
    def _fits_the_space(self) -> Self:
        if self.data.line_of_sight:
            if self.model.bias == "eulerian":
                raise ValueError("a line_of_sight needs model.bias = 'lagrangian'")
        elif self.priors.f is not None:
            raise ValueError("priors.f has no effect without a line_of_sight")
        elif self.initial_field and isinstance(self.initial_field.beta, list):
            raise ValueError("two values of initial_field.beta need data.line_of_sight")
        return self

    @model_validator(mode="after")
    def _grid_within_limits(self) -> Self:
        if not MIN_GRID <= self.cutoff_grid <= MAX_GRID:
            raise ValueError(
                f"model.cutoff × data.box / π is {self.cutoff_grid:.4g} but must lie between "
                f"{MIN_GRID} and {MAX_GRID}; the units are h/Mpc and Mpc/h"
            )
        return self
