"""The look that all figures share."""

import numpy as np
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
GREY = "0.45"
K_LABEL = r"$k$ [$h$/Mpc]"
POWER_UNIT = r"[(Mpc/$h$)$^3$]"

_SYMBOLS = {
    "beta": r"\beta",
    "beta_parallel": r"\beta_\parallel",
    "beta_perp": r"\beta_\perp",
    "alpha_parallel": r"\alpha_\parallel",
    "alpha_perp": r"\alpha_\perp",
    "alpha_iso": r"\alpha_\mathrm{iso}",
    "alpha_AP": r"\alpha_\mathrm{AP}",
    "f": "f",
    "wiggle_strength": r"a_\mathrm{wiggles}",
    "sigma_eps": r"\sigma_\epsilon",
    "sigma_eps2": r"\sigma_{\epsilon,2}",
    "sigma_eps_mu": r"\sigma_{\epsilon,\mu}",
    "noise_power": r"P_\epsilon(0)",
    "noise_power_at_cutoff": r"P_\epsilon(\Lambda)",
    "noise_power_parallel": r"P_\epsilon(\Lambda, \mu = 1)",
    "b_delta": r"b_\delta",
    "b_laplacian_delta": r"b_{\nabla^2\delta}",
    "b_delta2": r"b_{\delta^2}",
    "b_sigma2": r"b_{\sigma\sigma}",
    "b_tr_mm": r"b_{\mathrm{tr}MM}",
    "b_k2": r"b_{K^2}",
    "b_sigma3": r"b_{\sigma^3}",
    "b_sigma_tr_mm": r"b_{\sigma\,\mathrm{tr}MM}",
    "b_tr_mmm": r"b_{\mathrm{tr}MMM}",
    "b_tr_m1m2": r"b_{\mathrm{tr}M_1M_2}",
    "b_delta3": r"b_{\delta^3}",
    "b_delta_k2": r"b_{\delta K^2}",
    "b_k3": r"b_{K^3}",
    "b_td": r"b_\mathrm{td}",
    "b_velocity": r"b_\mathrm{vel}",
    "b_dispersion": r"b_\mathrm{disp}",
    "b1": "b_1",
    "b2": "b_2",
    "h": "h",
    "omega_c": r"\omega_c",
    "Omega_m": r"\Omega_m",
    "As_1e9": "10^9 A_s",
    "sigma8": r"\sigma_8",
    "gamma2": r"\gamma_2",
    "gamma21": r"\gamma_{21}",
    "b1_sigma8": r"b_1\sigma_8",
    "b2_sigma8_2": r"b_2\sigma_8^2",
    "gamma2_sigma8_2": r"\gamma_2\sigma_8^2",
    "gamma21_sigma8_3": r"\gamma_{21}\sigma_8^3",
    "N0": "N_0",
    "N2": "N_2",
    "N2_cross": r"N_2^\times",
    "beta_P": r"\beta_P",
    "beta_P_cross": r"\beta_P^\times",
    "cs2": r"c_s^2 k_\mathrm{HD}^2",
}


def symbol(parameter: str) -> str:
    """Return a parameter's LaTeX, without dollar signs."""
    return _SYMBOLS.get(parameter) or r"\mathrm{" + parameter.replace("_", r"\_") + "}"


def panels(
    rows: int = 1,
    columns: int = 1,
    *,
    size: tuple[float, float] = (6.4, 4.0),
    sharex: bool = False,
) -> tuple[Figure, np.ndarray]:
    """Return a figure that pyplot does not hold, and its axes as a flat array.

    `size` is that of one panel, in inches.
    """
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = figure.subplots(rows, columns, sharex=sharex, squeeze=False).ravel()
    for panel in axes:
        panel.set_prop_cycle(color=COLOURS)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes
