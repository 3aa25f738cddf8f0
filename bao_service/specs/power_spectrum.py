"""The job that measures an auto or cross power spectrum."""

from itertools import pairwise
from typing import Literal, Self

from pydantic import Field, model_validator

from bao_service.specs.base import JobSpec, Section
from bao_service.specs.data import Tracers

MAX_MESH = 4096


class PlacedTracers(Tracers):
    """The tracers, as a catalogue or on a grid."""

    origin: float | None = None
    """Grid: where its first node lies, in the coordinates of what it is crossed with."""

    @model_validator(mode="after")
    def _origin_of_a_grid(self) -> Self:
        if self.catalog:
            self.refuse_unused(("origin",), "applies to a grid, not to a catalogue")
        return self


class Power(Section):
    """The mesh and the bins."""

    mesh: int = Field(default=256, ge=2, le=MAX_MESH)
    """Nodes per side for a catalogue, rounded up to an even 16 or more. A grid keeps its own."""
    window: Literal["ngp", "cic", "tsc", "pcs"] = "pcs"
    """How a catalogue is assigned to the mesh. The window is deconvolved."""
    interlace: bool = True
    """Cancel the leading aliases with a second mesh."""
    k_max: float | None = Field(default=None, gt=0)
    """Keep the bins that end below this, in h/Mpc. By default the Nyquist frequency."""
    k_min: float | None = Field(default=None, ge=0)
    """The first edge, in h/Mpc. By default π/L."""
    dk: float | None = Field(default=None, ge=1e-6)
    """The width of the bins, in h/Mpc. By default 2π/L."""
    edges: list[float] | None = Field(default=None, min_length=2, max_length=100_000)
    """All edges, in h/Mpc, in place of `k_min`, `dk` and `k_max`."""

    @model_validator(mode="after")
    def _one_way_to_bin(self) -> Self:
        if self.edges:
            self.refuse_unused(("k_min", "dk", "k_max"), "has no effect beside 'edges'")
            if self.edges[0] < 0 or any(low >= high for low, high in pairwise(self.edges)):
                raise ValueError("'edges' must rise, and none may be negative")
        return self


class PowerSpectrumSpec(JobSpec):
    """Measure the power spectrum of a catalogue or a grid, or the cross spectrum of two."""

    kind: Literal["power_spectrum"] = "power_spectrum"
    """What the job computes."""
    data: PlacedTracers
    """The tracers. A line of sight adds the quadrupole and the hexadecapole."""
    cross: PlacedTracers | None = None
    """A second field in the same box, which shares no tracer with the first."""
    power: Power = Power()
    """How the spectrum is measured."""

    @property
    def line_of_sight(self) -> str | None:
        """The axis of the multipoles, if either field is in redshift space."""
        return self.data.line_of_sight or (self.cross.line_of_sight if self.cross else None)

    @model_validator(mode="after")
    def _one_box(self) -> Self:
        if self.cross and self.cross.box != self.data.box:
            raise ValueError("cross.box must equal data.box")
        if self.cross and self.cross.line_of_sight not in (None, self.line_of_sight):
            raise ValueError("cross.line_of_sight must equal data.line_of_sight, or be left out")
        return self
