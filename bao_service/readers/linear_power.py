"""A linear P(k) table, as CAMB or CLASS writes it or as two plain columns."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bao_kernels.errors import InputError
from bao_service.readers.formats import reading
from bao_service.readers.stored import is_real
from bao_service.readers.text import TextTable

if TYPE_CHECKING:
    from bao_kernels.cosmology import LinearSpectrum

_REDSHIFT = re.compile(
    r"(?:^\W*|\bat\s+|[,;(]\s*)(?:redshift\s*z?|z)\s*[=:]?\s*(\d+\.?\d*(?:e[-+]?\d+)?)", re.I
)
_NORMALISATION = re.compile(
    r"(?:sigma|σ)_?8[^,;]*", re.I
)  # "sigma8 at z = 0" is not the table's z.
_K_WITHOUT_H = re.compile(r"\bk\s*(?:[\[(]|in)\s*(?:1\s*/\s*Mpc|Mpc\s*\^?\W?-1)", re.I)
_K_NAME = re.compile(r"k(?:/?h|_.*)?", re.I)
_POWER_NAME = re.compile(r"(?:p|pk|power)(?:_?(?:k|l|lin|linear|m|mm))?", re.I)
_SAME_REDSHIFT = 0.005  # Headers round.
_SMALLEST_BAO_SCALE = 50.0  # Without wiggles, the fit follows the broad band down to here.
_LARGEST_BAO_SCALE = 125.0  # Between about 100 Mpc/h and about 147 Mpc.
_CONVERT_UNITS = "Divide k by h and multiply P by h³."


def read_linear_power(path: Path, *, redshift: float | None) -> tuple[LinearSpectrum, float]:
    """Return the table's spectrum, unscaled, and the redshift at which it holds.

    The header's redshift is used if there is one, and `redshift` must then agree with it.
    """
    from bao_kernels.cosmology import LinearSpectrum  # Brings in SciPy.

    with reading(path):
        table = TextTable(Path(path))
        k, power = table.read(_k_and_power(table.dtype)).values()
    if any(_K_WITHOUT_H.search(line) for line in table.preamble):
        raise InputError(f"The P(k) table's header gives k in 1/Mpc, not h/Mpc. {_CONVERT_UNITS}")
    if k[0] > k[-1]:
        k, power = k[::-1], power[::-1]
    spectrum = LinearSpectrum(k, power)
    _check_shape(spectrum)
    redshift = _table_redshift(table.preamble, redshift)
    # D (1 + z) stays between 1 and about 1.4, so this needs no cosmology.
    if not 0.3 < spectrum.sigma8 * (1 + redshift) < 2.2:
        raise InputError(
            f"The P(k) table has σ8 = {spectrum.sigma8:.3g}, which is implausible at"
            f" z = {redshift:g}. Check [cosmology] linear_power_redshift, and that P is in"
            " (Mpc/h)³ with no factor of (2π)³."
        )
    return spectrum, redshift


def _k_and_power(dtype: np.dtype) -> list[str]:
    names = [name for name in dtype.names or () if is_real(dtype[name])]
    k, power = (list(filter(pattern.fullmatch, names)) for pattern in (_K_NAME, _POWER_NAME))
    if len(k) == len(power) == 1:
        return k + power
    if len(names) != 2:
        raise InputError(
            f"A P(k) table has two columns, k and P, but this has {len(names)}. If it is a"
            " transfer function, give CAMB's matterpower file or CLASS's pk file instead."
        )
    return names


def _table_redshift(preamble: list[str], given: float | None) -> float:
    lines = (_NORMALISATION.sub("", line) for line in preamble)
    stated = sorted({float(z) for line in lines for z in _REDSHIFT.findall(line)})
    setting = "[cosmology] linear_power_redshift"
    if given is None:
        if len(stated) != 1:
            raise InputError(f"The P(k) table does not state one redshift. Set {setting}.")
        return stated[0]
    nearest = min(stated, key=lambda z: abs(z - given), default=given)
    if abs(nearest - given) > _SAME_REDSHIFT:
        raise InputError(
            f"The P(k) table's header says z = {nearest:g}, but {setting} = {given:g}."
            " Correct the setting, or leave it out."
        )
    return nearest


def _check_shape(spectrum: LinearSpectrum) -> None:
    """Refuse the other curves that are commonly tabulated against k."""

    def slope(k: float) -> float:
        return float(np.log2(spectrum(2 * k) / spectrum(k)))

    k, wiggles, _ = spectrum.split  # First, since this refuses a short or coarse table.
    if slope(0.1) > -0.5:
        raise InputError(
            "The P(k) table does not fall beyond k = 0.1, so it may be k³P / 2π²."
            " Give P in (Mpc/h)³ against k in h/Mpc."
        )
    if slope(0.002) < 0.1:
        raise InputError(
            "The P(k) table does not rise at small k, so it may be a transfer function."
            " Give the matter power spectrum."
        )
    if spectrum.bao_scale < _SMALLEST_BAO_SCALE or np.abs(wiggles[k > 0.1]).max() < 0.005:
        raise InputError("The P(k) table has no BAO wiggles. Give the full linear spectrum.")
    if spectrum.bao_scale > _LARGEST_BAO_SCALE:
        raise InputError(
            f"The P(k) table's BAO scale is {spectrum.bao_scale:.0f}, where about 100 Mpc/h is"
            f" expected, so its k is probably in 1/Mpc. {_CONVERT_UNITS}"
        )
    if spectrum.k[-1] >= 0.95 and slope(0.5) > -1.65:
        raise InputError(
            f"The P(k) table falls only as k^{slope(0.5):.1f} near k = 1, so it looks nonlinear."
            " Give the linear spectrum, without Halofit or HMcode."
        )
