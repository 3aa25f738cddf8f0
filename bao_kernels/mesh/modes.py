"""The independent Fourier modes inside a sphere, packed in one vector.

Conventions, stated here once. Lengths are in Mpc/h and wavenumbers in h/Mpc. A real field is

    f(x) = sum_k f_k exp(+i k.x),    <|f_k|^2> = P(k) / V,    k = 2 pi n / L.

Of each pair (k, -k) one is stored, and k = 0 is not, so a sum over all modes is twice the sum
over the packed ones. A cotangent G of packed modes means dU = sum_packed Re(conj(G) df).
"""

from functools import cached_property
from typing import Self

import numpy as np
from scipy import fft

from bao_kernels.errors import InputError


def axis_of(line_of_sight: str) -> int:
    """Return the number of an axis."""
    if line_of_sight not in ("x", "y", "z"):
        raise InputError(f"line_of_sight must be 'x', 'y' or 'z', not {line_of_sight!r}.")
    return "xyz".index(line_of_sight)


class Modes:
    """The modes with 0 < |n|^2 <= `limit`, ordered by n_z, then n_y, then n_x.

    With the `axis` of a line of sight (0, 1 or 2), shells split into rings of equal mu^2.
    """

    def __init__(self, box: float, limit: int, axis: int | None = None) -> None:
        self.box, self.limit, self.axis = box, limit, axis
        self.fundamental = 2 * np.pi / box
        self.reach = int(np.sqrt(limit))
        n_z, n_y = np.ogrid[: self.reach + 1, -self.reach : self.reach + 1]
        room = limit - n_z**2 - n_y**2
        present = (room >= 0) & ((n_z > 0) | (n_y >= 0))
        high = np.where(present, np.sqrt(np.maximum(room, 0)).astype(int), -1)
        low = np.where(present, -high, 0)
        low[0, self.reach] = 1
        lengths = high - low + 1
        starts = np.cumsum(lengths).reshape(lengths.shape) - lengths
        self.runs = np.stack([starts - low, low, high], axis=-1)
        self._lengths = lengths.ravel()

    @classmethod
    def sphere(cls, box: float, cutoff: float, line_of_sight: str | None = None) -> Self:
        """Keep the modes with 0 < |k| < `cutoff`."""
        if not (0 < box < np.inf and 0 < cutoff < np.inf):
            raise InputError(f"box and cutoff must be positive, not {box} and {cutoff}.")
        # A mode that is on the sphere but for rounding is outside it.
        limit = int(np.ceil((cutoff * box / (2 * np.pi)) ** 2 * (1 - 1e-12))) - 1
        if limit < 1:
            raise InputError(
                f"A box of {box:g} Mpc/h has no mode below a cutoff of {cutoff:g} h/Mpc. "
                "Check the units of both."
            )
        return cls(box, limit, None if line_of_sight is None else axis_of(line_of_sight))

    def __len__(self) -> int:
        return int(self._lengths.sum())

    @property
    def volume(self) -> float:
        return self.box**3

    @property
    def grid_size(self) -> int:
        """The smallest even grid that holds the modes below its Nyquist planes."""
        return 2 * self.reach + 2

    def wavenumbers(self) -> np.ndarray:
        """Return the integers (n_x, n_y, n_z) of every mode, with shape (3, modes)."""
        n_z, n_y = np.indices(self.runs.shape[:2], np.int32).reshape(2, -1)
        zero = np.repeat(self.runs[..., 0].ravel(), self._lengths)
        n_x = (np.arange(len(self)) - zero).astype(np.int32)
        return np.array([n_x, *(np.repeat(n, self._lengths) for n in (n_y - self.reach, n_z))])

    def squared_wavenumbers(self) -> np.ndarray:
        """Return the integer |n|^2 of every mode."""
        return np.square(self.wavenumbers()).sum(axis=0, dtype=np.int32)

    @cached_property
    def _shells(self) -> tuple[np.ndarray, ...]:
        labels, rings = self.squared_wavenumbers(), 1
        if self.axis is not None:
            rings = self.reach + 1
            labels = labels * rings + np.abs(self.wavenumbers()[self.axis])
        counts = np.bincount(labels)
        occupied = np.flatnonzero(counts)
        shell = (np.cumsum(counts > 0, dtype=np.int32) - 1)[labels]
        squares, along = np.divmod(occupied, rings)
        return shell, self.fundamental * np.sqrt(squares), counts[occupied], along**2 / squares

    @property
    def shell(self) -> np.ndarray:
        """For each mode, the index of its shell: the modes with exactly the same |k| and mu^2."""
        return self._shells[0]

    @property
    def shell_k(self) -> np.ndarray:
        """The ascending |k| of the shells."""
        return self._shells[1]

    @property
    def shell_counts(self) -> np.ndarray:
        """Packed modes per shell: half the usual count, which has both k and -k."""
        return self._shells[2]

    @property
    def shell_mu2(self) -> np.ndarray:
        """The squared cosine of each shell to the line of sight, or 0 without one."""
        return self._shells[3]

    @property
    def k(self) -> np.ndarray:
        """|k| of every mode."""
        return self.shell_k[self.shell]

    def index_in(self, larger: Modes) -> np.ndarray:
        """Return the place of each mode in a larger sphere's vector."""
        n_x, n_y, n_z = self.wavenumbers()
        return larger.runs[n_z, n_y + larger.reach, 0] + n_x

    def from_grid(self, field: np.ndarray) -> np.ndarray:
        """Return the packed modes of a real n^3 field with nodes at i L / n."""
        field = np.asarray(field)
        if field.ndim != 3 or len(set(field.shape)) != 1:
            raise InputError(f"A grid must have the shape (n, n, n), not {field.shape}.")
        self._check_holds(len(field))
        if not np.isfinite(field).all():
            raise InputError(f"The grid has {np.sum(~np.isfinite(field))} NaN or infinite values.")
        return fft.rfftn(field.astype(float), norm="forward")[*self.wavenumbers()]

    def to_grid(self, packed: np.ndarray, size: int | None = None) -> np.ndarray:
        """Return the real field with these modes, on `size` (default `grid_size`) nodes a side."""
        size = size or self.grid_size
        self._check_holds(size)
        n_x, n_y, n_z = self.wavenumbers()
        half = np.zeros((size, size, size // 2 + 1), packed.dtype)
        half[n_x, n_y, n_z] = packed
        flat = n_z == 0
        half[-n_x[flat], -n_y[flat], 0] = packed[flat].conj()
        return fft.irfftn(half, (size,) * 3, norm="forward")

    def white_noise(self, rng: np.random.Generator) -> np.ndarray:
        """Draw Gaussian modes with <|s_k|^2> = 1."""
        return rng.standard_normal(2 * len(self)).view(complex) / np.sqrt(2)

    def _check_holds(self, size: int) -> None:
        if 2 * self.reach >= size:
            raise InputError(
                f"The cutoff is above the Nyquist frequency of a {size}³ grid in this box, "
                f"{np.pi * size / self.box:.4g} h/Mpc. Lower the cutoff, or use a grid of at "
                f"least {2 * self.reach + 1}³."
            )
