"""The job that undoes the large-scale displacements of a catalogue."""

from typing import Literal, Self

from pydantic import Field, model_validator

from bao_service.specs.base import JobSpec, Section
from bao_service.specs.cosmology import Cosmology
from bao_service.specs.data import Tracers
from bao_service.specs.power_spectrum import MAX_MESH


class RedshiftSpaceKeys(Section):
    """What [reconstruction] takes in redshift space."""

    convention: Literal["recsym", "reciso"] = "recsym"
    """Redshift space: RecSym keeps the Kaiser effect, and RecIso removes it on large scales."""
    f: float | None = Field(default=None, ge=0, le=2)
    """Redshift space: the growth rate to assume. By default that of [cosmology]."""

    def require_redshift_space(self, line_of_sight: str | None) -> None:
        """Refuse these keys in real space."""
        for key in RedshiftSpaceKeys.model_fields:
            if not line_of_sight and getattr(self, key) != getattr(RedshiftSpaceKeys(), key):
                raise ValueError(f"reconstruction.{key} has no effect without a line_of_sight")


class ReconstructionSettings(RedshiftSpaceKeys):
    """How to reconstruct. A key that is given replaces the preset's value."""

    bias: float = Field(gt=0, le=100)
    """The linear bias of the tracers."""
    preset: Literal["paper"] | None = None
    """The field-level paper's settings: R = 1 / k_max, and NGP that is not deconvolved."""
    k_max: float | None = Field(default=None, gt=0)
    """Where the spectra end, in h/Mpc: the paper's Λ. By default the Nyquist frequency."""
    smoothing: float | None = Field(default=None, ge=0.5, le=200)
    """R of the filter exp(-k²R²/2), in Mpc/h. By default 15."""
    mesh: int | None = Field(default=None, ge=2, le=MAX_MESH)
    """Nodes per side of the mesh and the lattice. By default cells are R / 2 or less."""
    window: Literal["ngp", "cic", "tsc", "pcs"] | None = None
    """The assignment from which the shifts are found. By default TSC."""
    save_lattice: bool = False
    """Also write the shifted lattice."""

    @model_validator(mode="after")
    def _paper_has_cutoff(self) -> Self:
        if self.preset and self.k_max is None:
            raise ValueError("the preset needs 'k_max', the paper's cutoff Λ")
        return self


class ReconstructionSpec(JobSpec):
    """Shift a catalogue back along its displacement, and measure P(k) on both sides."""

    kind: Literal["reconstruction"] = "reconstruction"
    """What the job computes."""
    data: Tracers
    """The catalogue."""
    reconstruction: ReconstructionSettings
    """The bias and the recipe."""
    cosmology: Cosmology | None = None
    """Redshift space: gives f at data.redshift, in place of reconstruction.f."""

    @model_validator(mode="after")
    def _has_tracers_to_move(self) -> Self:
        if self.data.grid:
            raise ValueError(
                "reconstruction moves tracers, so it needs data.catalog; "
                "a mock writes one with catalog = true"
            )
        return self

    @model_validator(mode="after")
    def _one_growth_rate(self) -> Self:
        self.reconstruction.require_redshift_space(self.data.line_of_sight)
        if not self.data.line_of_sight or self.reconstruction.f is not None:
            if self.cosmology:
                raise ValueError(
                    "[cosmology] only gives f, so it has no effect without data.line_of_sight, "
                    "or beside reconstruction.f"
                )
        elif not self.cosmology or self.data.redshift is None:
            raise ValueError(
                "in redshift space give reconstruction.f, or else [cosmology] and data.redshift"
            )
        return self
