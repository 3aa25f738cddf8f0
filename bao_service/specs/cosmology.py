"""The [cosmology] table: where the fiducial linear spectrum comes from."""

from typing import Literal, Self

from pydantic import Field, model_validator

from bao_service.specs.base import InputFile, Section
from bao_service.specs.data import Redshift

_CAMB_KEYS = ("Omega_b", "h", "n_s", "sigma8")


class Cosmology(Section):
    """A flat fiducial cosmology, with its spectrum from a table, a preset or CAMB."""

    Omega_m: float = Field(gt=0.05, le=1)
    """The matter density today, which sets the growth to the data's redshift."""
    linear_power: InputFile | None = None
    """A CAMB or CLASS table of k in h/Mpc and P(k) in (Mpc/h)³."""
    linear_power_redshift: Redshift | None = None
    """The redshift of that table. Needed unless its header gives one."""
    preset: Literal["paper"] | None = None
    """Use the packaged spectrum of the field-level paper's cosmology (Omega_m = 0.3)."""
    Omega_b: float | None = Field(default=None, gt=0.005, le=0.3)
    """CAMB: the baryon density today."""
    h: float | None = Field(default=None, ge=0.3, le=1.2)
    """CAMB: the Hubble constant over 100 km/s/Mpc."""
    n_s: float | None = Field(default=None, ge=0.5, le=1.5)
    """CAMB: the primordial spectral index."""
    sigma8: float | None = Field(default=None, ge=0.1, le=2)
    """CAMB: the amplitude at redshift 0."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.linear_power:
            self.refuse_unused(("preset", *_CAMB_KEYS), "has no effect beside 'linear_power'")
            return self
        self.refuse_unused(("linear_power_redshift",), "needs 'linear_power'")
        if self.preset:
            self.refuse_unused(_CAMB_KEYS, "has no effect beside 'preset'")
        elif missing := [key for key in _CAMB_KEYS if getattr(self, key) is None]:
            raise ValueError(f"give 'linear_power', 'preset', or for CAMB {', '.join(missing)}")
        elif self.Omega_b and self.Omega_b >= self.Omega_m:
            raise ValueError("Omega_b must be below Omega_m")
        return self
