"""A plane-parallel line of sight, and what linear theory expects along it."""

from dataclasses import dataclass

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.mesh import Modes
from bao_kernels.mesh.modes import axis_of

# The rows are (2l + 1) L_l(mu) for l = 0, 2 and 4, as coefficients of 1, mu^2 and mu^4.
MULTIPOLE_WEIGHTS = np.array([[8, 0, 0], [-20, 60, 0], [27, -270, 315]]) / 8


@dataclass(frozen=True)
class RedshiftSpace:
    """How velocities displace the tracers, and how reconstruction treats that.

    Attributes
    ----------
    line_of_sight : {"x", "y", "z"}
    growth_rate : float
        f = d ln D / d ln a, at the redshift of the data.
    convention : {"recsym", "reciso"}
        RecSym shifts the lattice as it does the tracers, which keeps the Kaiser effect. RecIso
        leaves out the lattice's extra shift along the line of sight, which removes that effect on
        large scales.
    """

    line_of_sight: str
    growth_rate: float
    convention: str = "recsym"

    def __post_init__(self) -> None:
        axis_of(self.line_of_sight)
        if not 0 <= self.growth_rate < np.inf:
            raise InputError(f"The growth rate must not be negative, as {self.growth_rate} is.")
        if self.convention not in ("recsym", "reciso"):
            raise InputError(f"The convention is 'recsym' or 'reciso', not {self.convention!r}.")

    def kaiser(
        self, k: np.ndarray, mu2: np.ndarray, bias: float, smoothing: float | None = None
    ) -> np.ndarray:
        """Return the linear P(k, mu) over P(k, 0), before reconstruction or after `smoothing`."""
        left = 1.0
        if smoothing is not None and self.convention == "reciso":
            left = -np.expm1(-((k * smoothing) ** 2) / 2)
        return (1 + self.growth_rate / bias * mu2 * left) ** 2


def squares_along(modes: Modes, line_of_sight: str) -> np.ndarray:
    """Return the square of every mode's integer wavenumber along the line of sight."""
    return np.square(modes.wavenumbers()[axis_of(line_of_sight)], dtype=np.float32)
