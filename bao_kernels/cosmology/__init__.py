"""Growth, the linear spectrum and its BAO wiggles. k is in h/Mpc and power in (Mpc/h)³."""

from bao_kernels.cosmology.boltzmann import camb_spectrum
from bao_kernels.cosmology.growth import growth_factor, growth_rate
from bao_kernels.cosmology.spectrum import LinearSpectrum
from bao_kernels.cosmology.templates import (
    DampedSine,
    DilatedWiggles,
    WiggleTemplate,
    named_scales,
    scale_along,
)

__all__ = [
    "DampedSine",
    "DilatedWiggles",
    "LinearSpectrum",
    "WiggleTemplate",
    "camb_spectrum",
    "growth_factor",
    "growth_rate",
    "named_scales",
    "scale_along",
]
