"""A tabulated linear power spectrum."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.special import spherical_jn

from bao_kernels.cosmology.wiggles import WiggleSplit, split_wiggles
from bao_kernels.errors import InputError


class LinearSpectrum:
    """P(k) in (Mpc/h)³ at k in h/Mpc: a cubic spline in log-log, and power laws beyond its ends."""

    def __init__(self, k: ArrayLike, power: ArrayLike) -> None:
        self.k = np.array(k, dtype=float)
        self.power = np.array(power, dtype=float)
        _check_table(self.k, self.power)
        self.k.flags.writeable = self.power.flags.writeable = False
        self._log_power = _log_spline(np.log(self.k), np.log(self.power))

    def __call__(self, k: ArrayLike) -> np.ndarray:
        """Return P at wavenumbers of any shape, with P(0) = 0."""
        k = np.asarray(k, dtype=float)
        is_zero = k == 0
        return np.where(is_zero, 0.0, np.exp(self._log_power(np.log(k + is_zero))))

    def scaled(self, factor: float) -> LinearSpectrum:
        """Return the spectrum with its power multiplied by `factor`, such as D²."""
        return LinearSpectrum(self.k, factor * self.power)

    @cached_property
    def sigma8(self) -> float:
        """The rms overdensity in spheres of 8 Mpc/h, at the table's own redshift."""
        k = np.geomspace(1e-4, 100, 4000)
        window = 3 * spherical_jn(1, 8 * k) / (8 * k)
        variance = np.trapezoid(k**3 * self(k) * window**2, np.log(k)) / (2 * np.pi**2)
        return float(np.sqrt(variance))

    @cached_property
    def split(self) -> WiggleSplit:
        """The wiggles, separated from the broad band."""
        return split_wiggles(self, self.k)

    @property
    def bao_scale(self) -> float:
        """2π over the wiggles' period, in Mpc/h: close to the sound horizon at the drag epoch."""
        return self.split.scale


def _check_table(k: np.ndarray, power: np.ndarray) -> None:
    if k.ndim != 1 or k.shape != power.shape or len(k) < 4:
        raise InputError(
            "A spectrum needs k and P of one length, at least 4;"
            f" their shapes are {k.shape} and {power.shape}."
        )
    valid = np.isfinite(k) & np.isfinite(power) & (k > 0) & (power > 0)
    if not valid.all():
        row = np.argmin(valid)
        raise InputError(
            f"k and P must be finite and positive, but row {row} (counting from 0) has"
            f" k = {k[row]:g}, P = {power[row]:g}."
        )
    rising = np.diff(k) > 0
    if not rising.all():
        row = np.argmin(rising)
        raise InputError(
            f"k must increase, but {k[row + 1]:g} follows {k[row]:g}."
            " Does the table hold several redshifts?"
        )


def _log_spline(x: np.ndarray, y: np.ndarray) -> CubicSpline:
    """Interpolate y(x), and continue it with a straight line at each end."""
    spline = CubicSpline(x, y)
    # Slopes over half an e-fold, since a table can end in the middle of a wiggle.
    step = min(0.5, x[-1] - x[0])
    low = (spline(x[0] + step) - y[0]) / step
    high = (y[-1] - spline(x[-1] - step)) / step
    spline.extend(np.array([[0], [0], [low], [y[0] - low]]), x[:1] - 1)
    spline.extend(np.array([[0], [0], [high], [y[-1]]]), x[-1:] + 1)
    return spline
