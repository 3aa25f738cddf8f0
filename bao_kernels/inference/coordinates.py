"""The coordinates in which Hamiltonian dynamics runs.

The field is written as delta = A(k) z + B(k) centre, where `centre` is near the posterior mean.
A gives z a curvature near 1. Both A and B follow the parameters, so that a change of beta or of the
noise carries the field to where the new value wants it, instead of waiting for it to diffuse there.
The Jacobian is kept: any choice of coordinates samples the same posterior.
"""

from typing import NamedTuple

import numpy as np

from bao_kernels.inference.posterior import FieldLevelPosterior, Gradient, Point
from bao_kernels.sampling.bounds import SoftBounds
from bao_kernels.sampling.hmc import State


class Geometry(NamedTuple):
    """What warm-up learns. Axes of length 2 are (A, B)."""

    origin: np.ndarray  # The parameters at which B = 1.
    centre: np.ndarray
    precision: np.ndarray  # For each shell, the curvature of the posterior over that of the prior.
    wiggle_exponents: np.ndarray  # (2, shells): d ln(A, B) / d ln(1 + wiggles).
    responses: np.ndarray  # (parameters, 2, shells): d ln(A, B) / d parameter.
    steps: np.ndarray  # (parameters, parameters): their moves per unit of position.
    wall_widths: np.ndarray


class Extra(NamedTuple):
    point: Point
    stretch_score: np.ndarray
    parameters_cot: np.ndarray  # At fixed z.


def stretch_score(
    posterior: FieldLevelPosterior, gradient: Gradient, deviation: np.ndarray,
    centre: np.ndarray, factors: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Differentiate the log density of z by ln(A, B) in each shell, given `factors` = (A, B)."""
    score = posterior.products(gradient.delta, deviation, centre)[:, 0, 1:].T * factors
    score[0] += 2 * posterior.modes.shell_counts
    return score


class Coordinates:
    """The target of the sampler: a position is z as real numbers, then the scaled parameters."""

    def __init__(self, posterior: FieldLevelPosterior, geometry: Geometry) -> None:
        self._posterior, self.geometry = posterior, geometry
        lower, upper = posterior.bounds.T
        self.bounds = SoftBounds(lower, upper, geometry.wall_widths)
        self._field_size = 2 * len(posterior.modes)
        self._complex = posterior.model.workspace.complex
        variance = posterior.linear_variance(geometry.origin)
        deviation = np.log(variance / (2 * geometry.precision)) / 2
        self._log_factors = np.array([deviation, np.zeros_like(deviation)])
        self._log_factors -= geometry.wiggle_exponents * self._log_wiggles(geometry.origin)

    def __call__(self, position: np.ndarray, parameters: np.ndarray | None = None) -> State:
        """Evaluate at a position; or, given `parameters`, at a position that is z alone."""
        posterior, geometry = self._posterior, self.geometry
        z, scaled = position[: self._field_size].view(self._complex), position[self._field_size :]
        log_density = 0.0
        if parameters is None:
            free = geometry.origin + geometry.steps @ scaled
            parameters, log_slopes, log_slopes_cot = self.bounds.constrain(free)
            log_density += log_slopes.sum()
        log_factors = self._log_factors_at(parameters)
        factors = np.exp(log_factors)
        delta = posterior.mixture((factors[0], z), (factors[1], geometry.centre))
        point, backwards = posterior(delta, parameters)
        gradient = backwards()
        log_density += gradient.log_density + 2 * posterior.modes.shell_counts @ log_factors[0]
        score = stretch_score(posterior, gradient, z, geometry.centre, factors)

        position_cot = np.empty_like(position)
        z_cot = posterior.mixture((factors[0], gradient.delta))
        position_cot[: self._field_size] = z_cot.view(position.dtype)
        followed = np.einsum("pfs,fs->pf", geometry.responses, score) * self._offsets(parameters)[1]
        cot = gradient.parameters + followed.sum(axis=1)
        wiggles_cot = (geometry.wiggle_exponents * score).sum(axis=0)
        wiggling = posterior.wiggling
        cot[wiggling] += posterior.spectrum_slopes(parameters)[wiggling] @ wiggles_cot
        if scaled.size:
            free_cot = cot * np.exp(log_slopes) + log_slopes_cot
            position_cot[self._field_size :] = free_cot @ geometry.steps
        return State(position, float(log_density), position_cot, Extra(point, score, cot))

    def carry(self, point: Point, parameters: np.ndarray) -> np.ndarray:
        """Return the field after a move to other parameters at fixed z."""
        z = self.field_position(point).view(self._complex)
        deviation, centre = np.exp(self._log_factors_at(parameters))
        return self._posterior.mixture((deviation, z), (centre, self.geometry.centre))

    def field_position(self, point: Point) -> np.ndarray:
        """Return z as real numbers."""
        deviation, centre = np.exp(self._log_factors_at(point.parameters))
        z = self._posterior.mixture(
            (1 / deviation, point.delta), (-centre / deviation, self.geometry.centre)
        )
        return z.view(z.real.dtype)

    def position(self, point: Point) -> np.ndarray:
        """Return z and the scaled parameters."""
        offset = self.bounds.release(point.parameters) - self.geometry.origin
        z = self.field_position(point)
        return np.concatenate([z, np.linalg.solve(self.geometry.steps, offset)], dtype=z.dtype)

    def _log_factors_at(self, parameters: np.ndarray) -> np.ndarray:
        geometry = self.geometry
        smooth = np.einsum("pf,pfs->fs", self._offsets(parameters)[0], geometry.responses)
        wiggly = geometry.wiggle_exponents * self._log_wiggles(parameters)
        return self._log_factors + smooth + wiggly

    def _offsets(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what multiplies the responses of (A, B) to each parameter, and its slope.

        In linear theory A follows the noise's amplitude and B its power, so both level off as the
        noise falls. Following its logarithm would overshoot there, and trap the chain.
        """
        offsets = np.repeat((parameters - self.geometry.origin)[:, None], 2, axis=1)
        slopes, noise, rates = np.ones_like(offsets), self._posterior.noise, np.array([0.5, 1.0])
        slopes[noise] = np.exp(rates * offsets[noise])
        offsets[noise] = (slopes[noise] - 1) / rates
        return offsets, slopes

    def _log_wiggles(self, parameters: np.ndarray) -> np.ndarray:
        return np.log1p(self._posterior.wiggles(parameters))
