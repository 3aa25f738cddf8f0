"""The standard analysis: power spectra and reconstruction."""

from bao_kernels.measure.anisotropy import quadrupole, require_real_space
from bao_kernels.measure.bins import Bins
from bao_kernels.measure.overdensity import Overdensity
from bao_kernels.measure.power import PowerSpectrum, cross_correlation, power_spectrum
from bao_kernels.measure.reconstruction import Recipe, Reconstruction, reconstruct

__all__ = [
    "Bins",
    "Overdensity",
    "PowerSpectrum",
    "Recipe",
    "Reconstruction",
    "cross_correlation",
    "power_spectrum",
    "quadrupole",
    "reconstruct",
    "require_real_space",
]
