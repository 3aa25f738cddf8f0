"""Updates of one parameter at a time (Babić et al., section 5.1)."""

from collections.abc import Callable

import numpy as np

from bao_kernels.inference.posterior import FieldLevelPosterior, Point
from bao_kernels.sampling.slice import slice_step

_WIDTH = 3.0  # Of a slice, in conditional standard deviations.

Move = Callable[[np.ndarray], tuple[Point, float]]


def update_bias(posterior: FieldLevelPosterior, point: Point, rng: np.random.Generator) -> Point:
    """Draw the bias coefficients from their Gaussian conditional, if they are sampled."""
    if posterior.marginalise_bias:
        return point
    parameters = point.parameters.copy()
    parameters[posterior.bias] = posterior.fit_bias(point).draw(rng)
    return point._replace(parameters=parameters)


def update_at_fixed_operators(
    posterior: FieldLevelPosterior, point: Point, rng: np.random.Generator
) -> Point:
    """Update the noise and any sampled bias coefficients. This needs no forward pass."""
    point = update_bias(posterior, point, rng)
    widths = dict.fromkeys(
        range(posterior.noise.start, posterior.noise.stop), 3 * _WIDTH / len(posterior.modes) ** 0.5
    )
    return _sweep(posterior, point, rng, widths, _at_fixed_field(posterior, point))


def update_beta_at_fixed_field(
    posterior: FieldLevelPosterior, point: Point, rng: np.random.Generator
) -> Point:
    """Update the BAO scales given delta. This needs no forward pass."""
    widths = _spectrum_widths(posterior, point, posterior.modes.shell_counts)
    widths = {index: widths[index] for index in range(posterior.scales.stop)}
    return _sweep(posterior, point, rng, widths, _at_fixed_field(posterior, point))


def update_spectrum_at_fixed_phases(
    posterior: FieldLevelPosterior, point: Point, rng: np.random.Generator, precision: np.ndarray
) -> Point:
    """Update the BAO scales, the rescaling and f, given delta / sqrt(P_L / V)."""
    counts, before = posterior.modes.shell_counts, posterior.linear_variance(point.parameters)

    def move(parameters: np.ndarray) -> tuple[Point, float]:
        variance = posterior.linear_variance(parameters)
        moved = point
        if parameters is not point.parameters:
            moved, _ = posterior(
                posterior.mixture((np.sqrt(variance / before), point.delta)), parameters
            )
        return moved, posterior.log_density(moved) + counts @ np.log(variance)

    widths = _spectrum_widths(posterior, point, counts * (precision - 1) / 2)
    growth = range(posterior.growth.start, posterior.growth.stop)
    widths |= dict.fromkeys(growth, 3 * _WIDTH / np.sqrt(counts @ precision))
    return _sweep(posterior, point, rng, widths, move)


def _at_fixed_field(posterior: FieldLevelPosterior, point: Point) -> Move:
    def move(parameters: np.ndarray) -> tuple[Point, float]:
        moved = point._replace(parameters=parameters)
        return moved, posterior.log_density(moved)

    return move


def _spectrum_widths(
    posterior: FieldLevelPosterior, point: Point, information: np.ndarray
) -> dict[int, float]:
    # A width must not depend on the parameter that it moves, so take the middle of the prior.
    middle = np.full_like(point.parameters, np.mean(posterior.priors.beta))
    curvature = posterior.spectrum_slopes(middle) ** 2 @ information
    return dict(enumerate(_WIDTH / np.sqrt(curvature + 1)))


def _sweep(
    posterior: FieldLevelPosterior, point: Point, rng: np.random.Generator,
    widths: dict[int, float], move: Move,
) -> Point:  # fmt: skip
    point, log_density = move(point.parameters)
    for index, width in widths.items():

        def target(value: float, index: int = index) -> float:
            nonlocal point, log_density
            parameters = point.parameters.copy()
            parameters[index] = value
            point, log_density = move(parameters)
            return log_density

        bounds = tuple(posterior.bounds[index])
        slice_step(rng, point.parameters[index], log_density, target, width, bounds)
    return point
