"""How many smooth terms must the linear spectrum have, and what do they cost?

    python validation/smooth_freedom.py

A Fisher forecast in linear theory, at the `open` box's signal-to-noise ratio. The bias,
its k² term and both noise parameters are always free. Writes validation/results/smooth_freedom.md.
"""

from itertools import product
from pathlib import Path

import numpy as np
from numpy.polynomial.legendre import legvander

from bao_kernels.cosmology import DilatedWiggles, camb_spectrum
from bao_kernels.inference.priors import RESCALE_SD
from bao_kernels.mesh import Modes

NOISE, SQUARED_BIAS = 2000.0, 3.7  # The bias includes the growth to z = 0.5.
FIDUCIAL = {"omega_m": 0.3, "omega_b": 0.047, "h": 0.7, "n_s": 0.967, "sigma8": 0.85}
WRONG = {"n_s + 0.1": {"n_s": 1.067}, "Ω_m + 0.05": {"omega_m": 0.35}, "h + 0.05": {"h": 0.75}}


def forecast(box, cutoff, terms, fiducial, others):
    """Return σ(β), then the shift of β over σ(β) for the broad band of each other spectrum."""
    modes = Modes.sphere(box, cutoff)
    k, x = modes.shell_k, modes.shell_k / cutoff
    signal = SQUARED_BIAS * fiducial.power(k, 1.0)
    share = signal / (signal + NOISE)
    by_beta = fiducial.wiggles_slope(k, 1.0) / (1 + fiducial.wiggles(k, 1.0))
    of_signal = [by_beta, *legvander(2 * x - 1, terms).T[:terms], x**0, x**2]
    slopes = np.vstack([share * of_signal, (1 - share) * [x**0, x**2]])
    # The bias and the noise are taken as known to tens of per cent, from outside P(k).
    prior_sd = np.array([np.inf, *[RESCALE_SD] * terms, 0.5, 0.5, 0.3, 0.3])
    weighted = slopes * modes.shell_counts
    covariance = np.linalg.inv(weighted @ slopes.T + np.diag(prior_sd**-2))
    errors = [share * np.log(other.smooth(k) / fiducial.smooth(k)) for other in others]
    sd = np.sqrt(covariance[0, 0])
    return sd, *(covariance[0] @ weighted @ error / sd for error in errors)


if __name__ == "__main__":
    fiducial, *others = (
        DilatedWiggles(camb_spectrum(**FIDUCIAL | change)) for change in ({}, *WRONG.values())
    )
    lines = [
        "# Smooth freedom",
        "",
        "`python validation/smooth_freedom.py`. Shifts are in σ(β).",
        "",
    ]
    lines += [f"| L | Λ | Terms | σ(β) | {' | '.join(WRONG)} |", "|---" * (4 + len(WRONG)) + "|"]
    for box, cutoff in product((1000, 2000), (0.12, 0.15, 0.2)):
        for terms in 0, 2, 3, 4, 5:
            sd, *shifts = forecast(box, cutoff, terms, fiducial, others)
            cells = " | ".join(f"{shift:+.2f}" for shift in shifts)
            lines.append(f"| {box} | {cutoff} | {terms} | {sd:.4f} | {cells} |")
    text = "\n".join([*lines, ""])
    (Path(__file__).parent / "results" / "smooth_freedom.md").write_text(text, encoding="utf-8")
    print(text)
