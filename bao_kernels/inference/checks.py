"""What each draw says about the wiggles' amplitude, and about the health of the noise."""

from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from bao_kernels.errors import NoiseCollapseError
from bao_kernels.inference.coordinates import Extra, Geometry
from bao_kernels.inference.posterior import FieldLevelPosterior, Point
from bao_kernels.inference.tuning import band_average

_MEMORY = 16  # Draws.
# The lowest believable noise, over the data's power at the cutoff. A field with Gaussian noise may
# have very little, so there it counts as a collapse only if the noise also has a steep slope.
_COUNTED_SHARE, _STEEP_SHARE = 0.25, 0.05


def wiggle_stats(
    posterior: FieldLevelPosterior, extra: Extra, geometry: Geometry, fixed: bool
) -> dict[str, float]:
    """Return the score and the Fisher information of a factor on the wiggles."""
    point, modes = extra.point, posterior.modes
    wiggles = posterior.wiggles(point.parameters)
    slope = wiggles / (1 + wiggles)
    if fixed:
        exponents, per_mode = np.full((2, 1), 0.5), (geometry.precision - 1) / 2
    else:
        # The share of a mode's variance that the data explain: its overlap with earlier draws.
        overlap = posterior.products(point.delta, geometry.centre)[:, 0, 1]
        explained = band_average(modes, overlap / posterior.linear_variance(point.parameters))
        exponents, per_mode = geometry.wiggle_exponents, np.clip(explained, 0, 1) ** 2
    # The stretch scores have zero mean, and cancel most of the scatter of the plain score.
    score = posterior.spectrum_score(point) + (exponents * extra.stretch_score).sum(axis=0)
    # Whatever the rescaling, or the bias and noise, can mimic is no evidence for wiggles.
    weights = np.sqrt(modes.shell_counts * per_mode)
    smooth = (posterior.smooth_basis(max(posterior.priors.rescale_terms, 2)) * weights).T
    distinct = slope * weights - smooth @ np.linalg.lstsq(smooth, slope * weights)[0]
    return {"wiggle_score": float(score @ slope), "wiggle_information": float(distinct @ distinct)}


def looks_counted(delta: np.ndarray) -> bool:
    """Say whether a grid was made from tracers.

    It then has near-empty cells but none below empty, high peaks, and power at the grid's scale.
    """
    if not (-1.0001 < delta.min() < -0.9 and delta.max() > 2):
        return False
    size = len(delta)
    highest = slice(3 * size // 8, 5 * size // 8 + 1)
    corner = np.abs(fft.rfftn(delta, norm="ortho")[highest, highest, highest]) ** 2
    return bool(corner.mean() > 1e-6 * delta.var())


class NoiseMonitor(NamedTuple):
    """Watches for the collapse that shot noise causes when the prior has no floor at V/N.

    The field then fits the skewed noise of the tracers, and the error of beta shrinks with it.
    """

    draws: int = 0
    typical: Any = 0.0  # A running mean of ln P_eps at k = 0 and at the cutoff.

    def checked(self, posterior: FieldLevelPosterior, point: Point) -> NoiseMonitor:
        """Take in a draw, and raise `NoiseCollapseError` if the noise has collapsed."""
        priors = posterior.priors
        if priors.shot_noise or (priors.noise_power and not priors.counted):
            return self
        draws, parameters = self.draws + 1, point.parameters.copy()
        typical = self.typical + (parameters[posterior.noise] - self.typical) / min(draws, _MEMORY)
        parameters[posterior.noise] = typical
        modes = posterior.modes
        noise = np.average(posterior.noise_variance(parameters), weights=modes.shell_counts)
        share = noise * modes.volume / posterior.data_power_at_cutoff
        on_lower_bound = typical.max() < posterior.bounds[posterior.noise.start, 0] + np.log(2)
        steep = np.ptp(typical) > np.log(10)
        lowest_share = _COUNTED_SHARE if priors.counted else _STEEP_SHARE * steep
        if draws >= _MEMORY and (on_lower_bound or share < lowest_share):
            raise NoiseCollapseError(
                f"The noise collapsed to {share:.1%} of the data's power at the cutoff, so an "
                "error on β would be too small. If the grid holds discrete tracers, set [data] "
                "shot_noise to their V/N."
                + " If its noise is Gaussian and this low, bound it with [priors] noise_power."
                * (not priors.counted)
            )
        return NoiseMonitor(draws, typical)
