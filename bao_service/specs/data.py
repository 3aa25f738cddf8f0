"""The [data] table: a catalogue or a grid in a periodic cube."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bao_service.specs.base import InputFile, Section

Redshift = Annotated[float, Field(ge=0, le=1100)]
Column = str | int
Axis = Literal["x", "y", "z"]

_CATALOGUE_KEYS = ("columns", "scale", "weights", "mass", "min_mass", "top")
_GRID_KEYS = ("quantity", "window", "shot_noise")


class Tracers(Section):
    """The tracers, as a catalogue or on a grid."""

    catalog: InputFile | None = None
    """A file of positions."""
    grid: InputFile | None = None
    """A cubic grid whose nodes lie at i L / n."""
    box: float = Field(ge=10, le=20_000)
    """The side L of the periodic cube, in Mpc/h."""
    redshift: Redshift | None = None
    """The redshift of the data, for the record."""
    line_of_sight: Axis | None = None
    """The axis along which velocities displace the tracers. Leave it out in real space."""
    dataset: str | None = None
    """The array to read from a file that holds several."""
    columns: list[Column] | None = Field(default=None, min_length=1, max_length=3)
    """Catalogue: the names or numbers of the x, y and z columns, or one of width 3."""
    scale: float = Field(default=1.0, gt=0)
    """Catalogue: the factor that turns positions into Mpc/h."""
    weights: Column | None = None
    """Catalogue: the column of weights."""
    mass: Column | None = None
    """Catalogue: the column that `min_mass` and `top` select on."""
    min_mass: float | None = None
    """Catalogue: keep only the objects of at least this mass."""
    top: int | None = Field(default=None, ge=1)
    """Catalogue: keep only this many of the most massive objects."""
    quantity: Literal["delta", "1+delta", "counts"] | None = None
    """Grid: what its values are, if they leave any doubt. Counts imply the shot noise."""
    window: Literal["ngp", "cic", "tsc", "pcs"] | None = None
    """Grid: the assignment window to deconvolve. Leave it out if there is none."""
    shot_noise: float | None = Field(default=None, gt=0)
    """Grid: V/N of its tracers, in (Mpc/h)³. The grid is then treated as a catalogue."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.catalog is None) == (self.grid is None):
            raise ValueError("give either 'catalog' or 'grid'")
        if self.catalog:
            self.refuse_unused(_GRID_KEYS, "applies to a grid, not to a catalogue")
        else:
            self.refuse_unused(_CATALOGUE_KEYS, "applies to a catalogue, not to a grid")
        return self


class Data(Tracers):
    """The tracers, as a catalogue or on a grid, at a known redshift."""

    redshift: Redshift
    """The redshift of the data."""
