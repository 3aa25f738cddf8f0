"""The parameters of a cosmology."""

from typing import NamedTuple


class Parameters(NamedTuple):
    """Flat ΛCDM with massless neutrinos. The densities are ω = Ω h², and A_s is at 0.05/Mpc."""

    h: float
    omega_c: float
    omega_b: float
    n_s: float
    a_s: float
