"""The kept Fourier modes, assignment windows, and the NUFFT built from them."""

from bao_kernels.mesh.data import catalogue_modes, grid_modes
from bao_kernels.mesh.deposit import Deposit
from bao_kernels.mesh.modes import Modes
from bao_kernels.mesh.windows import Window

__all__ = ["Deposit", "Modes", "Window", "catalogue_modes", "grid_modes"]
