"""The job that draws a synthetic field, and tracers from it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bao_service.specs.base import JobSpec
from bao_service.specs.cosmology import Cosmology
from bao_service.specs.data import Axis, Redshift
from bao_service.specs.expansion import Expansion

PRESET_KEYS = ("cutoff", "basis", "bias", "beta", "noise_power")
Scale = Annotated[float, Field(ge=0.5, le=1.5)]


class MockSettings(Expansion):
    """The truth of a mock. A key that is given replaces the preset's value."""

    preset: Literal["A", "B"] | None = None
    """The paper's Mock A (Lagrangian bias) or Mock B (Eulerian bias)."""
    box: float = Field(default=2000.0, ge=10, le=20_000)
    """The side L of the periodic cube, in Mpc/h."""
    redshift: Redshift = 0.0
    """The redshift of the mock."""
    cutoff: float | None = Field(default=None, gt=0, le=1)
    """Λ₀ in h/Mpc: the largest wavenumber of the initial field and of the mock."""
    basis: Literal["lagrangian", "eulerian", "linear"] | None = None
    """The basis of bias operators. Lagrangian unless the preset says otherwise."""
    bias: dict[str, float] | None = None
    """The coefficients by operator, such as {delta = 1.2, sigma2 = -0.3}. Others are 0."""
    beta: Scale | None = None
    """The BAO scale over the fiducial one. 1 unless the preset says otherwise."""
    noise_power: float | None = Field(default=None, ge=0)
    """P_ε of the grid's Gaussian noise, in (Mpc/h)³."""
    catalog: bool = False
    """Also draw a Poisson catalogue from the noiseless field, with density 1 / P_ε."""
    line_of_sight: Axis | None = None
    """Draw the mock in redshift space, along this axis."""
    beta_parallel: Scale | None = None
    """Redshift space: the BAO scale along the line of sight, in place of `beta`."""
    beta_perp: Scale | None = None
    """Redshift space: the BAO scale across it, in place of `beta`."""
    f: float | None = Field(default=None, ge=0, le=3)
    """Redshift space: the growth rate. By default that of the cosmology."""
    sigma_eps2: float = 0.0
    """In (Mpc/h)². The grid's noise is P_ε (1 + σ_ε2 k² + σ_εμ k²μ²)²."""
    sigma_eps_mu: float = 0.0
    """Redshift space: σ_εμ, in (Mpc/h)²."""
    wiggles: Literal["dilated", "damped_sine"] = "dilated"
    """P(k, β): the table's own wiggles dilated by β, or the paper's fitted damped sine."""
    wiggle_amplitude: float = Field(default=1.0, gt=0, le=10)
    """Multiplies the wiggles, so that a small box can constrain β in a test."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        return self.require_truth()

    def require_truth(self) -> Self:
        """Refuse settings from which no mock can be drawn."""
        missing = [key for key in ("cutoff", "bias", "noise_power") if getattr(self, key) is None]
        if missing and not self.preset:
            raise ValueError(f"give 'preset', or {', '.join(missing)}")
        if self.bias is not None and not any(self.bias.values()):
            raise ValueError("'bias' needs a coefficient that is not 0, such as {delta = 1.2}")
        if not self.line_of_sight:
            anisotropic = "beta_parallel", "beta_perp", "f", "sigma_eps_mu"
            self.refuse_unused(anisotropic, "has no effect without 'line_of_sight'")
        elif self.beta_parallel and self.beta_perp:
            self.refuse_unused(("beta",), "has no effect beside 'beta_parallel' and 'beta_perp'")
        if self.basis == "linear":
            self.refuse_unused(("bias_order",), "has no effect with the linear basis")
        if self.catalog and self.noise_power == 0:
            raise ValueError("a catalogue has the density 1 / noise_power, which must not be 0")
        return self

    def require_white_noise(self) -> None:
        """Refuse the shape of the grid's noise, where only the catalogue is analysed."""
        reason = "of [mock] has no effect on a catalogue, whose noise is Poisson"
        self.refuse_unused(("sigma_eps2", "sigma_eps_mu"), reason)


class MockSpec(JobSpec):
    """Draw a biased field with a known β, its initial field and, on request, a catalogue."""

    kind: Literal["mock"] = "mock"
    """What the job computes."""
    mock: MockSettings
    """The truth."""
    cosmology: Cosmology = Cosmology(Omega_m=0.3, preset="paper")
    """The fiducial cosmology, whose BAO scale is β = 1. By default the paper's."""
