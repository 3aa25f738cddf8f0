"""The priors of a field-level inference (Babić et al., section 5.1, and ours for catalogues)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.polynomial import legendre

from bao_kernels.errors import InputError

# A cubic in k. Its terms in 1 and k^2 seem to repeat the bias, but without them beta is biased
# on simulated tracers, whose non-linear terms ask for another amplitude.
RESCALE_TERMS = 4
RESCALE_SD = 0.5  # Of each Legendre coefficient of ln(P / P_fiducial).
WIGGLE_STRENGTHS = 0.25, 1.25  # The noise's floor errs low, so they are seldom stronger than 1.
_SIGMA_EPS = np.array([0.05, 100.0])
_BIAS_SD, _HELD_SD = 5.0, 1e-4
_DERIVATIVE_SD = 100.0  # (Mpc/h)^2: real tracers form from, and move over, up to 10 Mpc/h.


def smooth_basis(k: np.ndarray, cutoff: float, terms: int) -> np.ndarray:
    """Return the first Legendre polynomials over 0 < k < cutoff: (terms, k)."""
    return legendre.legvander(2 * k / cutoff - 1, terms).T[:terms]


@dataclass(frozen=True)
class Priors:
    """
    Parameters
    ----------
    beta : (float, float)
        Bounds of the uniform prior on the BAO scale, or on each of the two in redshift space.
    bias : {"gaussian", "flat"}
    shot_noise : float, optional
        The least noise power of discrete tracers, in (Mpc/h)^3: V / N, or after `stabilise` its
        `noise_floor`.
    rescale : bool, optional
        Whether to marginalise a smooth factor on the linear spectrum, so that only the wiggles
        inform beta. By default this is done unless `sigma8` is sampled.
    counted : bool
        Whether the data seem to be tracers although no shot noise is known. This changes no
        density, but a low noise is then taken for a collapse.
    noise_power : (float, float), optional
        Bounds on P_eps at k = 0 and at the cutoff, in (Mpc/h)^3, in place of the wide default.
        The floor at `shot_noise` still holds.
    coefficients : mapping
        The mean and standard deviation of a normal prior, by operator, in place of `bias`.
    growth_rate : (float, float) or float
        Bounds of the uniform prior on f in redshift space, or the value at which to hold it.
    sigma8 : float, optional
        The template's sigma8, if the amplitude is to be sampled. It then replaces the rescaling.
    held_bias : float, optional
        The value at which to hold b_delta, with all other coefficients at zero.
    free_wiggles : bool
        Whether to marginalise the wiggles' strength a, where P = smooth (1 + w)^a. The error of
        beta then rests on the wiggles that are seen, and not on those that the model expects.
    """

    beta: tuple[float, float] = (0.8, 1.2)
    bias: Literal["gaussian", "flat"] = "gaussian"
    shot_noise: float | None = None
    rescale: bool | None = None
    counted: bool = False
    noise_power: tuple[float, float] | None = None
    coefficients: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    growth_rate: tuple[float, float] | float = (0.0, 2.0)
    sigma8: float | None = None
    held_bias: float | None = None
    free_wiggles: bool = False

    def __post_init__(self) -> None:
        if not 0.5 <= self.beta[0] < self.beta[1] <= 1.5:
            raise InputError(f"The bounds of beta must ascend within 0.5 to 1.5, not {self.beta}.")
        if self.bias not in ("gaussian", "flat"):
            raise InputError(f"The bias prior must be 'gaussian' or 'flat', not {self.bias!r}.")
        if self.shot_noise is not None and not 0 < self.shot_noise < np.inf:
            raise InputError(f"shot_noise must be positive, not {self.shot_noise}.")
        if self.noise_power is not None:
            lowest, highest = self.noise_power
            if not 0 < lowest < highest < np.inf:
                raise InputError(
                    f"The bounds of noise_power must ascend from above 0, not {self.noise_power}."
                )
            if highest <= (self.shot_noise or 0):
                raise InputError(
                    f"The prior on noise_power lies below its floor, {self.shot_noise:.4g}."
                )
        for name, (mean, sd) in self.coefficients.items():
            if not (np.isfinite(mean) and 0 < sd < np.inf):
                raise InputError(f"The prior on {name!r} needs a finite mean and a positive sd.")
        rates = np.atleast_1d(self.growth_rate)
        if not (rates[0] >= 0 and rates[-1] <= 3 and np.all(np.diff(rates) > 0)):
            raise InputError(
                f"f must be a value or ascending bounds in 0 to 3, not {self.growth_rate}."
            )
        if self.sigma8 is not None and self.rescale:
            raise InputError("A free rescaling would absorb sigma8, so only one can be sampled.")
        if self.held_bias is not None and (self.coefficients or not 0 < self.held_bias < np.inf):
            raise InputError("held_bias must be positive, and leaves no coefficients to set.")

    @property
    def rescale_terms(self) -> int:
        if self.sigma8 is not None:
            return 1
        return 0 if self.rescale is False else RESCALE_TERMS

    def noise_bounds(self, cell_volume: float) -> tuple[float, float]:
        """Return the range of the noise power, which holds at every kept k."""
        if self.noise_power is not None:
            return max(self.noise_power[0], self.shot_noise or 0), self.noise_power[1]
        lowest, highest = _SIGMA_EPS**2 * cell_volume
        if self.shot_noise is None:
            return lowest, highest
        return self.shot_noise, max(highest, 1e4 * self.shot_noise)

    def draw_noise(
        self, rng: np.random.Generator, cell_volume: float, directions: int = 1
    ) -> np.ndarray:
        """Draw ln P_eps at k = 0, and at the cutoff in some directions.

        Uniform in sigma_eps and sigma_eps2, within the bounds, is uniform in ln P_eps at k = 0 and
        in sqrt(P_eps) at the cutoff.
        """
        low, high = self.noise_bounds(cell_volume)
        at_zero = rng.uniform(np.log(low), np.log(high))
        return np.append(at_zero, 2 * np.log(rng.uniform(low**0.5, high**0.5, directions)))

    def bias_normal(self, operators: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the precision of each coefficient."""
        if self.held_bias is not None:
            held = np.array([self.held_bias * (name == "delta") for name in operators])
            return held, np.full(len(operators), _HELD_SD**-2)
        mean = np.array([0.01 * (name == "delta") for name in operators])
        sd = np.full(len(operators), _BIAS_SD if self.bias == "gaussian" else np.inf)
        if self.bias == "gaussian":
            wide = ["velocity", "dispersion"] + ["laplacian_delta"] * (self.shot_noise is not None)
            sd[np.isin(operators, wide)] = _DERIVATIVE_SD
        for name, normal in self.coefficients.items():
            if name not in operators:
                raise InputError(
                    f"A prior is given for {name!r}, but the operators are {', '.join(operators)}."
                )
            mean[operators.index(name)], sd[operators.index(name)] = normal
        return mean, sd**-2
