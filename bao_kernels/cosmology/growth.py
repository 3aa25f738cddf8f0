"""Linear growth in flat ΛCDM, without radiation or massive neutrinos."""

from scipy.special import hyp2f1

from bao_kernels.errors import InputError


def growth_factor(omega_m: float, z: float) -> float:
    """Return the growing mode D(z), with D(0) = 1."""
    return _suppression(omega_m, z) / _suppression(omega_m, 0.0) / (1 + z)


def growth_rate(omega_m: float, z: float) -> float:
    """Return f = d ln D / d ln a."""
    suppression = _suppression(omega_m, z)
    matter_fraction = omega_m / (omega_m + (1 - omega_m) / (1 + z) ** 3)
    return matter_fraction * (2.5 / suppression - 1.5)


def _suppression(omega_m: float, z: float) -> float:
    """Return D / a, normalised to 1 during matter domination."""
    if not (0 < omega_m <= 1 and z > -1):
        raise InputError(f"Growth needs 0 < Omega_m ≤ 1 and z > -1, not {omega_m:g} and {z:g}.")
    return float(hyp2f1(1 / 3, 1, 11 / 6, (1 - 1 / omega_m) / (1 + z) ** 3))
