"""The figure of measured power spectra."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from bao_service.report.style import GREY, K_LABEL, POWER_UNIT, panels

Columns = Mapping[str, np.ndarray]


def spectra(tables: Mapping[str, Columns], *, errors: bool = True) -> Figure:
    """Draw k P(k), which shows the wiggles, with the Gaussian errors of auto spectra."""
    figure, (panel,) = panels()
    for label, table in tables.items():
        k, power = table["k_mean"], table["power"]
        (line,) = panel.plot(k, k * power, "o-", ms=2.5, lw=1, label=label)
        if errors:
            error = (power + table["shot_noise"]) * np.sqrt(2 / table["n_modes"])
            low, high = k * (power - error), k * (power + error)
            panel.fill_between(k, low, high, color=line.get_color(), alpha=0.2, lw=0)
    low, high = panel.get_ylim()  # The noise may dwarf the signal at high k.
    if table["shot_noise"].any():
        panel.plot(k, k * table["shot_noise"], "--", color=GREY, lw=1, label="shot noise, removed")
    unit = POWER_UNIT.replace("^3", "^2")
    panel.set(xlabel=K_LABEL, ylabel=f"$k\\,P(k)$ {unit}", xlim=(0, None), ylim=(min(low, 0), high))
    panel.legend(frameon=False)
    return figure
