"""Check the data's line of sight against their quadrupole, before a model is fitted to them."""

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.measure.overdensity import Overdensity
from bao_kernels.mesh import Modes
from bao_kernels.mesh.modes import axis_of
from bao_kernels.native.fft import fast_size

QUADRUPOLE_K_MAX = 0.15  # h/Mpc. Beyond it, fingers of God begin to cancel the Kaiser effect.
_CLEAR = 5  # Standard deviations.
_NEGLIGIBLE = 0.05  # Of the monopole. In a huge box, non-Gaussian scatter alone could be "clear".


def quadrupole(field: Overdensity) -> tuple[np.ndarray, float]:
    """Return P2 / P0 about x, y and z on large scales, and its Gaussian error if it is zero.

    Each mode is divided by the mean power of its shell, shot noise included.
    """
    if field.modes.fundamental * np.sqrt(field.modes.limit) > QUADRUPOLE_K_MAX:
        limit = int((QUADRUPOLE_K_MAX / field.modes.fundamental) ** 2)
        field = field.within(Modes(field.modes.box, max(limit, 1)))
    squares = field.modes.wavenumbers() ** 2
    radius = np.sqrt(squares.sum(axis=0))
    shell, power = np.rint(radius).astype(int) - 1, np.abs(field.packed.astype(complex)) ** 2
    mean = (np.bincount(shell, power) / np.bincount(shell))[shell]
    relative = np.divide(power, mean, out=np.zeros_like(power), where=mean > 0)
    legendre = 1.5 * squares / radius**2 - 0.5
    return 5 * legendre @ relative / len(power), float(np.sqrt(5 / len(power)))


def require_line_of_sight(field: Overdensity, line_of_sight: str | None) -> None:
    """Refuse data with a clear quadrupole that is not about this axis, or any if it is None."""
    ratios, error = quadrupole(field)
    if line_of_sight is None:
        excess = np.abs(ratios).max()
    else:
        # Symmetry about the line of sight makes the other two equal, whatever its quadrupole.
        excess = np.ptp(np.delete(ratios, axis_of(line_of_sight))) / np.sqrt(3)
    if excess <= max(_CLEAR * error, _NEGLIGIBLE):
        return
    strongest = np.abs(ratios).argmax()
    axis, measured = "xyz"[strongest], f"P2/P0 = {ratios[strongest]:.2f} ± {error:.2f}"
    if line_of_sight is None:
        raise InputError(
            f"The data have a quadrupole about the {axis} axis, {measured}, so they seem to be in "
            f'redshift space.\nSet [data] line_of_sight = "{axis}", or give real-space positions.'
        )
    raise InputError(
        f"The data are not symmetric about the {line_of_sight} axis: their strongest quadrupole "
        f"is about {axis}, {measured}.\nCheck [data] line_of_sight and the order of the columns."
    )


def require_catalogue_line_of_sight(
    positions: np.ndarray, box: float, line_of_sight: str | None,
    weights: np.ndarray | None = None, *, threads: int = 1,
) -> None:  # fmt: skip
    """Apply `require_line_of_sight` to tracers, on a mesh that is just fine enough."""
    mesh = fast_size(1.5 * QUADRUPOLE_K_MAX * box / np.pi)
    require_line_of_sight(
        Overdensity.from_catalogue(positions, box, mesh, weights, interlace=False, threads=threads),
        line_of_sight,
    )
