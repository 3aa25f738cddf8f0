"""The joint posterior of the linear field, the BAO scale and the nuisance parameters."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from bao_kernels.cosmology import WiggleTemplate, named_scales, scale_along
from bao_kernels.errors import InputError
from bao_kernels.forward import ForwardModel
from bao_kernels.inference.likelihood import BiasFit, EFTLikelihood, Likelihood
from bao_kernels.inference.priors import RESCALE_SD, WIGGLE_STRENGTHS, Priors, smooth_basis
from bao_kernels.inference.tracers import noise_share, power_at_cutoff
from bao_kernels.native.shells import shell_mixture, shell_products

FEWEST_MODES = 100
_NOISE_NAMES = "noise_power", "noise_power_at_cutoff", "noise_power_parallel"


class Point(NamedTuple):
    """A packed linear field and parameters, with the shell sums that the density depends on."""

    delta: np.ndarray
    parameters: np.ndarray
    gram: np.ndarray
    power: np.ndarray  # The sum of |delta|^2.


class Gradient(NamedTuple):
    log_density: float
    delta: np.ndarray
    parameters: np.ndarray


class FieldLevelPosterior:
    """p(delta, parameters | data), where delta is the linear field at the data's redshift.

    These slices pick the parameters, which come in this order:

    - `scales`: beta, or in redshift space beta_parallel and beta_perp;
    - `strength`: that of the wiggles, if it is free. `wiggling` spans it and the scales;
    - `rescale`: the Legendre coefficients of the smooth rescaling, if any;
    - `growth`: f, if it is sampled;
    - `noise`: ln P_eps at k = 0, at the cutoff, and in redshift space again there along the line
      of sight. Between them sqrt(P_eps) is linear in k^2 and k^2 mu^2;
    - `bias`: the coefficients, unless they are integrated out.

    Parameters
    ----------
    data : complex array
        The overdensity, packed as `model.modes`.
    template : WiggleTemplate
        The linear spectrum at the data's redshift.
    """

    def __init__(
        self,
        model: ForwardModel,
        data: np.ndarray,
        template: WiggleTemplate,
        priors: Priors | None = None,
        marginalise_bias: bool = True,
    ) -> None:
        _check(model, data)
        self.model, self.modes, self.template = model, model.modes, template
        self.priors = priors = priors or Priors()
        self.data = np.ascontiguousarray(data, model.workspace.complex)
        self.marginalise_bias = marginalise_bias
        if priors.shot_noise:
            noise_share(self.modes, self.data, priors.shot_noise)  # It can refuse.
        k, counts = self.modes.shell_k, self.modes.shell_counts
        self._likelihood = EFTLikelihood(counts, *priors.bias_normal(model.operator_names))
        self._smooth_variance = template.smooth(k) / self.modes.volume
        self._wiggles = lru_cache(2)(self._wiggles_at)  # One gradient asks several times.
        outer, mu2 = (k / model.cutoff) ** 2, self.modes.shell_mu2
        directions = [1 - mu2, mu2] if model.in_redshift_space else [1.0]
        self._noise_mix = np.column_stack([1 - outer, *(outer * share for share in directions)])
        self.cell_volume = self.modes.volume / self.modes.grid_size**3

        samples_growth = model.in_redshift_space and np.ndim(priors.growth_rate) > 0
        sampled = 0 if marginalise_bias else len(model.operator_names)
        of_spectrum = len(directions), priors.free_wiggles, priors.rescale_terms
        ends = np.cumsum([0, *of_spectrum, samples_growth, len(directions) + 1, sampled]).tolist()
        parts = starmap(slice, pairwise(ends))
        self.scales, self.strength, self.rescale, self.growth, self.noise, self.bias = parts
        self.wiggling = slice(self.strength.stop)
        self.rescale_basis = self.smooth_basis(priors.rescale_terms)
        self.bounds = np.tile([-np.inf, np.inf], (self.bias.stop, 1))
        self.bounds[self.scales], self.bounds[self.growth] = priors.beta, priors.growth_rate
        self.bounds[self.strength] = WIGGLE_STRENGTHS
        self.bounds[self.noise] = np.log(priors.noise_bounds(self.cell_volume))

    def __call__(
        self, delta: np.ndarray, parameters: np.ndarray
    ) -> tuple[Point, Callable[[], Gradient]]:
        """Run the forward model. The function returned runs it backwards, for the gradient."""
        fields, model_pullback = self.model(delta, self.growth_rate(parameters))
        if self.model.in_redshift_space:  # The last field has no coefficient to fit.
            fields = (*fields[:-1], self.data - fields[-1])
        else:
            fields = (*fields, self.data)
        point = Point(delta, parameters, self.products(*fields), self.products(delta)[:, 0, 0])

        def gradient() -> Gradient:
            log_density, likelihood, variance = self._evaluate(point)
            if self.model.in_redshift_space:
                fields_cot = self._mix(likelihood.field_factors, fields)
                fields_cot[-1] *= -1
            else:
                fields_cot = self._mix(likelihood.field_factors[:, :-1], fields)
            model_cot = model_pullback(fields_cot)
            delta_cot = self.mixture((1.0, model_cot.delta), (-2 / variance, delta))
            parameters_cot = np.zeros_like(parameters)
            parameters_cot[self.growth] = model_cot.growth_rate
            parameters_cot[: self.rescale.stop] = self.spectrum_slopes(
                parameters
            ) @ self.spectrum_score(point)
            parameters_cot[self.rescale] -= parameters[self.rescale] / RESCALE_SD**2
            shares = self._noise_mix * np.exp(parameters[self.noise] / 2)
            parameters_cot[self.noise] = likelihood.log_variance_cot / shares.sum(axis=1) @ shares
            parameters_cot[self.noise][1:] += 0.5
            if not self.marginalise_bias:
                parameters_cot[self.bias] = likelihood.bias_cot
            return Gradient(log_density, delta_cot, parameters_cot)

        return point, gradient

    @cached_property
    def data_power_at_cutoff(self) -> float:
        return power_at_cutoff(self.modes, self.data)

    def log_density(self, point: Point) -> float:
        """Evaluate from the shell sums alone, so a change of parameters costs no transform."""
        return self._evaluate(point)[0]

    def growth_rate(self, parameters: np.ndarray) -> float | None:
        """Return f, whether it is sampled or held. Real space has none."""
        if not self.model.in_redshift_space:
            return None
        return float(np.append(parameters[self.growth], self.priors.growth_rate)[0])

    def wiggles(self, parameters: np.ndarray) -> np.ndarray:
        """Return w for each shell."""
        return self._wiggles(*parameters[self.wiggling])[0]

    def linear_variance(self, parameters: np.ndarray) -> np.ndarray:
        """Return P_L / V for each shell."""
        rescaling = np.exp(parameters[self.rescale] @ self.rescale_basis)
        return self._smooth_variance * (1 + self.wiggles(parameters)) * rescaling

    def fiducial_field(self, point: Point) -> np.ndarray:
        """Return the linear field without the rescaling, which only absorbs the model's errors."""
        if self.priors.sigma8 is not None:
            return point.delta
        log_rescaling = point.parameters[self.rescale] @ self.rescale_basis
        return self.mixture((np.exp(-log_rescaling / 2), point.delta))

    def spectrum_slopes(self, parameters: np.ndarray) -> np.ndarray:
        """Return the derivatives of ln P_L by `wiggling` and `rescale`: (those, shells)."""
        return np.vstack([self._wiggles(*parameters[self.wiggling])[1], self.rescale_basis])

    def spectrum_score(self, point: Point) -> np.ndarray:
        """Return the derivative of the log density by each shell's ln P_L, at a fixed field."""
        return point.power / self.linear_variance(point.parameters) - self.modes.shell_counts

    def noise_variance(self, parameters: np.ndarray) -> np.ndarray:
        """Return P_eps / V for each shell."""
        return (self._noise_mix @ np.exp(parameters[self.noise] / 2)) ** 2 / self.modes.volume

    def fit_bias(self, point: Point) -> BiasFit:
        return self._likelihood.fit_bias(point.gram, self.noise_variance(point.parameters))

    def report(self, point: Point, rng: np.random.Generator) -> dict[str, float]:
        """Name the parameters as the paper does. Integrated bias coefficients are drawn."""
        parameters = point.parameters
        noise = np.exp(parameters[self.noise])
        slopes = np.diff(np.sqrt(noise / noise[0])) / self.model.cutoff**2
        bias = self.fit_bias(point).draw(rng) if self.marginalise_bias else parameters[self.bias]
        named = named_scales(*parameters[self.scales])
        named |= zip(["wiggle_strength"], parameters[self.strength], strict=False)
        named |= zip(["f"], parameters[self.growth], strict=False)
        if self.priors.sigma8 is not None:
            named["sigma8"] = self.priors.sigma8 * np.exp(parameters[self.rescale][0] / 2)
        named["sigma_eps"] = np.sqrt(noise[0] / self.cell_volume)
        named |= zip(("sigma_eps2", "sigma_eps_mu"), slopes, strict=False)
        named |= zip(_NOISE_NAMES, noise, strict=False)
        named |= {f"b_{name}": b for name, b in zip(self.model.operator_names, bias, strict=True)}
        if self.priors.sigma8 is None:
            named |= {f"rescale_{order}": c for order, c in enumerate(parameters[self.rescale])}
        return {name: float(value) for name, value in named.items()}

    def smooth_basis(self, terms: int) -> np.ndarray:
        """Return smooth functions of k: (terms, shells)."""
        return smooth_basis(self.modes.shell_k, self.model.cutoff, terms)

    def products(self, *fields: np.ndarray) -> np.ndarray:
        """Sum the products of packed fields over each shell: (shells, fields, fields)."""
        return shell_products(
            fields, self.modes.shell, len(self.modes.shell_k), self.model.workspace
        )

    def mixture(self, *terms: tuple[np.ndarray | float, np.ndarray]) -> np.ndarray:
        """Add up terms of the form (factor for each shell, packed field)."""
        factors = np.empty((len(self.modes.shell_k), 1, len(terms)))
        for column, (factor, _) in enumerate(terms):
            factors[:, 0, column] = factor
        return self._mix(factors, tuple(field for _, field in terms))[0]

    def _wiggles_at(self, *wiggling: float) -> tuple[np.ndarray, np.ndarray]:
        """Return w, and the derivatives of ln(1 + w) by each argument."""
        scales = wiggling[self.scales]
        k, mu2 = self.modes.shell_k, self.modes.shell_mu2
        beta, by_scale = np.array(scales), np.ones((1, 1))
        if self.model.in_redshift_space:
            beta = scale_along(mu2, *scales)
            by_scale = np.array([scales[0] * mu2, scales[1] * (1 - mu2)]) / beta
        wiggles = self.template.wiggles(k, beta)
        slopes = by_scale * (self.template.wiggles_slope(k, beta) / (1 + wiggles))
        if not self.priors.free_wiggles:
            return wiggles, slopes
        strength, logs = wiggling[-1], np.log1p(wiggles)
        return np.expm1(strength * logs), np.vstack([strength * slopes, logs])

    def _mix(self, factors: np.ndarray, fields: tuple[np.ndarray, ...]) -> np.ndarray:
        return shell_mixture(factors, fields, self.modes.shell, self.model.workspace)

    def _evaluate(self, point: Point) -> tuple[float, Likelihood, np.ndarray]:
        parameters = point.parameters
        bias = None if self.marginalise_bias else parameters[self.bias]
        likelihood = self._likelihood(point.gram, self.noise_variance(parameters), bias)
        variance = self.linear_variance(parameters)
        field_prior = -np.sum(point.power / variance) - self.modes.shell_counts @ np.log(variance)
        rescale_prior = -np.sum((parameters[self.rescale] / RESCALE_SD) ** 2) / 2
        # Uniform in sigma_eps and sigma_eps2 means proportional to sqrt(P_eps) at the cutoff.
        # Redshift space has that factor for each of its two directions.
        noise_prior = parameters[self.noise][1:].sum() / 2
        total = likelihood.log_density + field_prior + rescale_prior + noise_prior
        return float(total), likelihood, variance


def _check(model: ForwardModel, data: np.ndarray) -> None:
    if not model.differentiable:
        raise InputError(
            'NGP assignment has no gradient, so it cannot be used for inference. Use "nufft".'
        )
    if 2 * len(model.modes) < FEWEST_MODES:
        raise InputError(
            f"Only {2 * len(model.modes)} modes lie below the cutoff, and inference needs at least "
            f"{FEWEST_MODES}. Check that box is in Mpc/h and cutoff in h/Mpc."
        )
    if np.shape(data) != (len(model.modes),):
        raise InputError(f"The data must be {len(model.modes)} packed modes, not {np.shape(data)}.")
    if not np.isfinite(data).all() or not np.any(data):
        raise InputError("The data must be finite, and have fluctuations below the cutoff.")
