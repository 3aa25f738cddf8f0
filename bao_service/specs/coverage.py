"""The job that checks error bars on many mocks."""

from typing import Literal, Self

from pydantic import Field, model_validator

from bao_service.specs.base import EXTENDABLE, JobSpec
from bao_service.specs.compare import CompareReconstruction, Fit
from bao_service.specs.cosmology import Cosmology
from bao_service.specs.field_level import Model, Pair, Priors, Sampler
from bao_service.specs.mock import MockSettings

Method = Literal["pre_reconstruction", "post_reconstruction", "field_level"]

_CALIBRATED = ("noise_power", "b_delta")
_FROM_PRIORS_KEYS = {"box", "redshift", "line_of_sight", "from_priors"}


class CoverageMock(MockSettings):
    """The truth of every mock. A key that is given replaces the preset's value."""

    catalog: bool = False
    """Analyse Poisson catalogues of density 1 / P_ε, in place of grids with Gaussian noise."""
    beta_range: Pair | None = None
    """Draw each mock's β, or each of β∥ and β⊥, evenly from this range, in place of `beta`."""
    from_priors: bool = False
    """Draw the truth from [priors] and the data from [model]. Give only the box, the redshift
    and any line of sight."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.from_priors:
            unused = type(self).model_fields.keys() - _FROM_PRIORS_KEYS
            reason = "has no effect with from_priors, which draws from [priors] and [model]"
            self.refuse_unused(tuple(sorted(unused)), reason)
            return self
        if self.beta_range:
            scales = "beta", "beta_parallel", "beta_perp"
            self.refuse_unused(scales, "has no effect beside 'beta_range'")
            if self.beta_range[0] >= self.beta_range[1]:
                raise ValueError("'beta_range' must be [low, high] with low < high")
        return self.require_truth()


class CoverageSampler(Sampler):
    """How to sample each mock, and when to stop."""

    chains: int = Field(default=1, ge=1, le=256)
    """Independent chains for each mock."""
    target_ess: float = Field(default=30, gt=0, le=1e6)
    """Stop once all of `converge` have this bulk effective sample size, and R-hat below 1.05."""
    max_draws: int = Field(default=2000, ge=4, le=10**6)
    """Otherwise stop at this many draws per chain, and count the mock as unconverged."""
    converge: list[str] | None = Field(default=None, min_length=1)
    """Besides the BAO scales. By default `f` and `sigma8` if they are tested, and with
    `from_priors` also `noise_power` and `b_delta`."""

    @model_validator(mode="after")
    def _keeps_no_fields(self) -> Self:
        self.refuse_unused(("save_field_every",), "has no effect: a coverage job keeps no fields")
        return self


class CoverageSpec(JobSpec):
    """Analyse many mocks with a known truth, and test whether the error bars are right."""

    kind: Literal["coverage"] = "coverage"
    """What the job computes."""
    mocks: int = Field(default=100, ge=1, le=100_000, json_schema_extra=EXTENDABLE)
    """How many mocks to analyse."""
    methods: list[Method] | None = Field(default=None, min_length=1)
    """What to run on each. By default all three on catalogues, and field level on grids."""
    mock: CoverageMock
    """The mocks."""
    cosmology: Cosmology
    """The fiducial cosmology, whose BAO scale is β = 1."""
    model: Model
    """The forward model. Its cutoff and its wiggles also serve the fits to P(k)."""
    priors: Priors = Priors()
    """The priors. That on β holds for all three methods."""
    sampler: CoverageSampler = CoverageSampler()
    """The field-level sampler."""
    reconstruction: CompareReconstruction = CompareReconstruction()
    """The reconstruction."""
    fit: Fit = Fit()
    """The fits to P(k), with the damped template."""

    @property
    def fitted(self) -> list[str]:
        """The methods to run that fit P(k)."""
        stages = "pre_reconstruction", "post_reconstruction"
        return [s for s in stages if (s in self.methods if self.methods else self.mock.catalog)]

    @property
    def sampled(self) -> bool:
        """Whether to run field level."""
        return not self.methods or "field_level" in self.methods

    @property
    def scales(self) -> tuple[str, ...]:
        """The BAO scales whose errors are tested for every method. Those named β are sampled."""
        if self.mock.line_of_sight:
            return "beta_parallel", "beta_perp", "alpha_iso", "alpha_AP"
        return ("beta",)

    @property
    def must_converge(self) -> tuple[str, ...]:
        """The parameters that decide when a mock's chains stop."""
        default: tuple[str, ...] = _CALIBRATED if self.mock.from_priors else ()
        f_is_free = self.mock.line_of_sight and not isinstance(self.priors.f, float)
        by_default = not (self.mock.from_priors or self.priors.sigma8)
        rescaled = by_default if self.priors.rescale is None else self.priors.rescale is True
        if f_is_free and not (self.mock.catalog or rescaled):
            default += ("f",)
        default += ("sigma8",) * self.priors.sigma8
        return tuple(dict.fromkeys([*self.scales[:2], *(self.sampler.converge or default)]))

    def tested(self, growth_measured: bool) -> tuple[str, ...]:
        """Return the parameters of field level whose errors are tested."""
        drawn = self.must_converge if self.mock.from_priors else ()
        measured = ["f"] * growth_measured + ["sigma8"] * self.priors.sigma8
        return tuple(dict.fromkeys([*self.scales, *drawn, *measured]))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        mock, priors = self.mock, self.priors
        if self.fitted and not mock.catalog:
            raise ValueError("the fits to P(k) reconstruct tracers, so they need mock.catalog")
        if self.fit.template == "mocks":
            raise ValueError("a coverage job fits with fit.template = 'damped' only")
        self.reconstruction.require_redshift_space(mock.line_of_sight)
        self.fit.require_space(mock.line_of_sight)
        priors.require_usable(sampled=self.sampled, on_tracers=mock.catalog)
        if mock.catalog:
            mock.require_white_noise()
        if not self.fitted:
            self.refuse_unused(("reconstruction", "fit"), "has no effect without a fit to P(k)")
        if not self.sampled:
            self.refuse_unused(("sampler",), "has no effect without 'field_level' in methods")
        if mock.from_priors and not (priors.noise_power and priors.coefficients):
            raise ValueError(
                "mock.from_priors needs priors.noise_power and priors.coefficients, as the "
                "default priors are too wide to draw from"
            )
        if not mock.from_priors and mock.wiggle_amplitude != self.model.wiggle_amplitude:
            raise ValueError("model.wiggle_amplitude must equal mock.wiggle_amplitude")
        return self
