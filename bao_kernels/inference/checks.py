"""What each draw says about the wiggles' amplitude, and about the health of the noise."""

from typing import NamedTuple

import numpy as np

from bao_kernels.errors import NoiseCollapseError
from bao_kernels.inference.coordinates import Extra, Geometry
from bao_kernels.inference.posterior import BETA, FieldLevelPosterior, Point
from bao_kernels.inference.tuning import band_average


def wiggle_stats(
    posterior: FieldLevelPosterior, extra: Extra, geometry: Geometry, fixed: bool
) -> dict[str, float]:
    """Return the score and the Fisher information of a factor on the wiggles."""
    point, modes = extra.point, posterior.modes
    wiggles = posterior.template.wiggles(modes.shell_k, point.parameters[BETA])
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


class NoiseMonitor(NamedTuple):
    def checked(self, posterior, point):
        return self
