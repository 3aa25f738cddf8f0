"""P(k, β): a fixed broad band times wiggles whose scale is β times the fiducial one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares

from bao_kernels.cosmology.spectrum import LinearSpectrum
from bao_kernels.errors import InputError


def scale_along(mu2: ArrayLike, beta_parallel: ArrayLike, beta_perp: ArrayLike) -> np.ndarray:
    """Return the BAO scale in a direction with this squared cosine to the line of sight."""
    mu2 = np.asarray(mu2)
    return np.sqrt(np.square(beta_parallel) * mu2 + np.square(beta_perp) * (1 - mu2))


def named_scales(*scales: Any) -> dict[str, Any]:
    """Name β, or β∥ and β⊥ together with the dilations that surveys quote."""
    if len(scales) == 1:
        return {"beta": scales[0]}
    parallel, perp = scales
    return {
        "beta_parallel": parallel,
        "beta_perp": perp,
        "alpha_parallel": 1 / parallel,
        "alpha_perp": 1 / perp,
        "alpha_iso": (parallel * perp**2) ** (-1 / 3),
        "alpha_AP": perp / parallel,
    }


class WiggleTemplate(ABC):
    """P(k, β) = smooth(k) [1 + w(k, β)], for k of any shape in h/Mpc.

    β = r_s / r_fid, so a larger β moves the wiggles to lower k. It may differ for each k.
    """

    @abstractmethod
    def smooth(self, k: ArrayLike) -> np.ndarray:
        """Return the broad band, in (Mpc/h)³."""

    @abstractmethod
    def wiggles(self, k: ArrayLike, beta: ArrayLike) -> np.ndarray:
        """Return w."""

    @abstractmethod
    def wiggles_slope(self, k: ArrayLike, beta: ArrayLike) -> np.ndarray:
        """Return ∂w/∂β."""

    def power(self, k: ArrayLike, beta: ArrayLike) -> np.ndarray:
        """Return P(k, β), in (Mpc/h)³."""
        return self.smooth(k) * (1 + self.wiggles(k, beta))


class DilatedWiggles(WiggleTemplate):
    """The table's own wiggles: w(k, β) = amplitude · w_table(βk).

    With β = 1 and amplitude = 1, `power` is the spectrum itself.
    """

    def __init__(self, spectrum: LinearSpectrum, amplitude: float = 1.0) -> None:
        k, wiggles, _ = spectrum.split
        _check_positive(amplitude * wiggles, amplitude)
        self.spectrum = spectrum
        self.amplitude = amplitude
        self._table_wiggles = CubicSpline(k, wiggles, bc_type="clamped")
        # Pieces that are zero continue as zero, however far βk strays.
        self._table_wiggles.extend(np.zeros((4, 1)), k[:1] / 2)
        self._table_wiggles.extend(np.zeros((4, 1)), k[-1:] * 2)

    def smooth(self, k: ArrayLike) -> np.ndarray:
        return self.spectrum(k) / (1 + self._table_wiggles(k))

    def wiggles(self, k: ArrayLike, beta: ArrayLike) -> np.ndarray:
        return self.amplitude * self._table_wiggles(np.multiply(beta, k, dtype=float))

    def wiggles_slope(self, k: ArrayLike, beta: ArrayLike) -> np.ndarray:
        k = np.asarray(k, dtype=float)
        return self.amplitude * k * self._table_wiggles(k * beta, 1)


@dataclass(frozen=True)
class DampedSine(WiggleTemplate):
    """w(k, β) = A sin(k β r_fid + phase) exp(-k / k_D), with r_fid in Mpc/h and k_D in h/Mpc.

    This is eq. 2.3 of Babić et al., "Straightening the Ruler", whose eq. 2.5 omits the phase.
    """

    broad_band: LinearSpectrum
    A: float
    r_fid: float
    phase: float
    k_D: float

    @classmethod
    def fit(cls, spectrum: LinearSpectrum, amplitude: float = 1.0) -> DampedSine:
        """Fit the wiggles of `spectrum`, then multiply A by `amplitude`.

        Every Fourier mode with 0.04 < k < 0.3 has equal weight.
        """
        table = DilatedWiggles(spectrum)
        broad_band = LinearSpectrum(spectrum.k, table.smooth(spectrum.k))
        k = np.linspace(0.04, 0.3, 300)
        target = table.wiggles(k, 1.0)
        height, r_fid, phase, k_damping = least_squares(
            lambda fields: k * (cls(broad_band, *fields).wiggles(k, 1.0) - target),
            [0.1, spectrum.bao_scale, 0.0, 0.15],
            bounds=([0, 0, -2 * np.pi, 0.01], [1, np.inf, 2 * np.pi, 10]),
            x_scale="jac",
        ).x.tolist()
        template = cls(broad_band, amplitude * height, r_fid, phase, k_damping)
        # The troughs are least damped when β is largest.
        _check_positive(template.wiggles(np.linspace(0, 0.4, 2000), 1.5), amplitude)
        return template

    def smooth(self, k: ArrayLike) -> np.ndarray:
        return self.broad_band(k)

    def wiggles(self, k: ArrayLike, beta: ArrayLike) -> np.ndarray:
        k = np.asarray(k, dtype=float)
        return self._envelope(k) * np.sin(k * beta * self.r_fid + self.phase)

    def wiggles_slope(self, k: ArrayLike, beta: ArrayLike) -> np.ndarray:
        k = np.asarray(k, dtype=float)
        return self._envelope(k) * k * self.r_fid * np.cos(k * beta * self.r_fid + self.phase)

    def _envelope(self, k: np.ndarray) -> np.ndarray:
        return self.A * np.exp(-k / self.k_D)


def _check_positive(wiggles: np.ndarray, amplitude: float) -> None:
    if not wiggles.min() > -1:
        raise InputError(
            f"Wiggles raised {amplitude:g} times make the power negative."
            f" Keep the amplitude below {amplitude / -wiggles.min():.3g}."
        )
