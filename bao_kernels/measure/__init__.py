"""The standard analysis: power spectra, reconstruction and fits of the BAO scale."""

from bao_kernels.measure.anisotropy import (
    quadrupole,
    require_catalogue_line_of_sight,
    require_line_of_sight,
)
from bao_kernels.measure.bao_fit import AnisotropicFit, BaoFit, WiggleFit, fit_edges
from bao_kernels.measure.bins import Bins
from bao_kernels.measure.damped_fit import expected_damping, fit_damped_wiggles
from bao_kernels.measure.mock_fit import MockTemplates, fit_mock_templates
from bao_kernels.measure.overdensity import Overdensity
from bao_kernels.measure.power import PowerSpectrum, cross_correlation, power_spectrum
from bao_kernels.measure.reconstruction import Recipe, Reconstruction, reconstruct
from bao_kernels.measure.redshift_space import RedshiftSpace
from bao_kernels.measure.standard import StandardAnalysis, large_scale_bias

__all__ = [
    "AnisotropicFit",
    "BaoFit",
    "Bins",
    "MockTemplates",
    "Overdensity",
    "PowerSpectrum",
    "Recipe",
    "Reconstruction",
    "RedshiftSpace",
    "StandardAnalysis",
    "WiggleFit",
    "cross_correlation",
    "expected_damping",
    "fit_damped_wiggles",
    "fit_edges",
    "fit_mock_templates",
    "large_scale_bias",
    "power_spectrum",
    "quadrupole",
    "reconstruct",
    "require_catalogue_line_of_sight",
    "require_line_of_sight",
]
