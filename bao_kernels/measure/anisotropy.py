"""Tell data in redshift space by their quadrupole, before a real-space model is fitted to them."""

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.measure.overdensity import Overdensity
from bao_kernels.mesh import Modes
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


def require_real_space(field: Overdensity) -> None:
    """Refuse data with a clear quadrupole, which would bias a real-space analysis."""
    ratios, error = quadrupole(field)
    axis = np.abs(ratios).argmax()
    if abs(ratios[axis]) > max(_CLEAR * error, _NEGLIGIBLE):
        raise InputError(
            f"The data have a quadrupole about the {'xyz'[axis]} axis, P2/P0 = "
            f"{ratios[axis]:.2f} ± {error:.2f}, so they seem to be in redshift space.\n"
            "This analysis models real space: give positions without peculiar velocities."
        )


def require_real_space_catalogue(
    positions: np.ndarray, box: float, weights: np.ndarray | None = None, *, threads: int = 1
) -> None:
    """Apply `require_real_space` to tracers, on a mesh that is just fine enough."""
    mesh = fast_size(1.5 * QUADRUPOLE_K_MAX * box / np.pi)
    require_real_space(
        Overdensity.from_catalogue(positions, box, mesh, weights, interlace=False, threads=threads)
    )
