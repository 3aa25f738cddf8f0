"""Users' catalogues, grids and P(k) tables, read as they are and checked before any work starts."""

from bao_service.readers.catalogue import Catalogue, read_catalogue
from bao_service.readers.grid import GridData, read_grid
from bao_service.readers.linear_power import read_linear_power

__all__ = ["Catalogue", "GridData", "read_catalogue", "read_grid", "read_linear_power"]
