"""The job that measures β before reconstruction, after it, and at field level."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bao_service.specs.base import JobSpec, Section
from bao_service.specs.cosmology import Cosmology
from bao_service.specs.data import Data
from bao_service.specs.field_level import Model, Priors, Sampler
from bao_service.specs.mock import MockSettings
from bao_service.specs.power_spectrum import MAX_MESH
from bao_service.specs.reconstruction import RedshiftSpaceKeys

Damping = Annotated[float, Field(ge=0, le=30)]
Dampings = Annotated[list[Damping], Field(min_length=2, max_length=2)]


class CompareReconstruction(RedshiftSpaceKeys):
    """How to reconstruct. A key that is given replaces the preset's value."""

    bias: float | None = Field(default=None, gt=0, le=100)
    """The linear bias. By default it is measured, but the paper's methods use a mock's own."""
    preset: Literal["paper"] | None = None
    """The field-level paper's settings: R = 1 / cutoff, and NGP that is not deconvolved."""
    smoothing: float | None = Field(default=None, ge=0.5, le=200)
    """R of the filter exp(-k²R²/2), in Mpc/h. By default 15."""
    mesh: int | None = Field(default=None, ge=2, le=MAX_MESH)
    """Nodes per side of the mesh and the lattice. By default cells are R / 2 or less."""


class Fit(Section):
    """How β is fitted to P(k), up to model.cutoff."""

    template: Literal["damped", "mocks"] = "damped"
    """Damped wiggles on a free broad band, or the paper's mean of mocks, which needs [mock]."""
    k_min: float = Field(default=0.02, ge=0)
    """Where the bins start, in h/Mpc."""
    bin_width: float = Field(default=0.005, ge=0.0005, le=0.02)
    """The width of the bins in h/Mpc, rounded so that they end at the cutoff."""
    terms: int | None = Field(default=None, ge=1, le=8)
    """Damped: the terms of the broad band's polynomial. By default one a wiggle, at least 3."""
    damping_before: Damping | Dampings | None = None
    """Damped: the centre of the prior on Σ in Mpc/h, or [Σ∥, Σ⊥]. By default linear theory's."""
    damping_after: Damping | Dampings | None = None
    """Damped: the same after reconstruction."""
    damping_sd: float = Field(default=2.0, ge=0, le=5)
    """Damped: the width of those priors, in Mpc/h. 0 fixes Σ."""
    hexadecapole: bool = True
    """Redshift space: fit P₄ as well as P₀ and P₂."""
    pairs: int = Field(default=64, ge=2, le=10_000)
    """Mocks: the pairs that set the templates' level, at the true β."""
    shape_pairs: int = Field(default=4, ge=2, le=1000)
    """Mocks: the pairs that set their change with β, each run at about ten values."""

    @model_validator(mode="after")
    def _keys_of_one_template(self) -> Self:
        if self.template == "damped":
            self.refuse_unused(("pairs", "shape_pairs"), "needs template = 'mocks'")
        else:
            unused = "terms", "damping_before", "damping_after", "damping_sd"
            self.refuse_unused(unused, "needs template = 'damped'")
        return self

    def require_space(self, line_of_sight: str | None) -> None:
        """Refuse what belongs to the other of real and redshift space."""
        if line_of_sight and self.template == "mocks":
            raise ValueError("fit.template = 'mocks' has one BAO scale, so it needs real space")
        if not (line_of_sight or self.hexadecapole):
            raise ValueError("fit.hexadecapole has no effect without a line_of_sight")
        for key in "damping_before", "damping_after":
            given = getattr(self, key)
            if given is not None and isinstance(given, list) != bool(line_of_sight):
                wanted = "[Σ∥, Σ⊥] in redshift space" if line_of_sight else "one Σ in real space"
                raise ValueError(f"fit.{key} must be {wanted}")


class CompareSpec(JobSpec):
    """Measure β from P(k) before and after reconstruction, and at field level, with one k_max."""

    kind: Literal["compare"] = "compare"
    """What the job computes."""
    field_level: Literal["catalog", "grid", "none"] = "catalog"
    """What field level reads: the catalogue, a mock's grid as in the paper, or nothing."""
    data: Data | None = None
    """A catalogue. With a line of sight, all three methods measure β∥ and β⊥."""
    mock: MockSettings | None = None
    """A mock to draw with its Poisson catalogue, in place of [data]."""
    cosmology: Cosmology
    """The fiducial cosmology, whose BAO scale is β = 1."""
    model: Model
    """The forward model. Its cutoff and its wiggles also serve the fits to P(k)."""
    priors: Priors = Priors()
    """The priors. That on β holds for all three methods."""
    sampler: Sampler = Sampler()
    """The field-level sampler."""
    reconstruction: CompareReconstruction = CompareReconstruction()
    """The reconstruction."""
    fit: Fit = Fit()
    """The fits to P(k)."""

    @property
    def source(self) -> Data | MockSettings:
        """Whichever table gives the box and the redshift."""
        source = self.data or self.mock
        assert source
        return source

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.data is None) == (self.mock is None):
            raise ValueError("give either [data] or [mock]")
        if self.data and self.data.grid:
            raise ValueError("reconstruction moves tracers, so it needs data.catalog, not a grid")
        if self.data and self.field_level == "grid":
            raise ValueError("field_level = 'grid' needs [mock], which makes that grid")
        if self.data and self.fit.template == "mocks":
            raise ValueError("fit.template = 'mocks' needs [mock], whose true parameters it uses")
        if self.mock and self.mock.noise_power == 0:
            raise ValueError("the catalogue's density is 1 / mock.noise_power, which must not be 0")
        if self.mock and self.mock.wiggle_amplitude != self.model.wiggle_amplitude:
            raise ValueError("model.wiggle_amplitude must equal mock.wiggle_amplitude")
        self.reconstruction.require_redshift_space(self.source.line_of_sight)
        self.fit.require_space(self.source.line_of_sight)
        sampled, on_tracers = self.field_level != "none", self.field_level != "grid"
        self.priors.require_usable(sampled=sampled, on_tracers=on_tracers)
        if self.mock and on_tracers:
            self.mock.require_white_noise()
        if not sampled:
            self.refuse_unused(("sampler",), "has no effect with field_level = 'none'")
        return self
