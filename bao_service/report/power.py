"""The figure of measured power spectra."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.polynomial import legendre

from bao_service.report.style import GREY, K_LABEL, POWER_UNIT, panels

Columns = Mapping[str, np.ndarray]

_COLUMNS = {0: "power", 2: "power_2", 4: "power_4"}


def spectra(tables: Mapping[str, Columns], *, errors: bool = True) -> Figure:
    """Draw k P(k), which shows the wiggles, with the Gaussian errors of auto spectra.

    Each multipole has a panel.
    """
    table = [*tables.values()][-1]
    orders = [order for order, column in _COLUMNS.items() if column in table]
    figure, axes = panels(len(orders), size=(6.4, 4.0 if orders == [0] else 2.4), sharex=True)
    for panel, order in zip(axes, orders, strict=True):
        for label, each in tables.items():
            _draw(panel, each, order, label, errors)
        name = "P" if orders == [0] else f"P_{order}"
        panel.set_ylabel(f"$k\\,{name}(k)$ {POWER_UNIT.replace('^3', '^2')}")
        if order:
            panel.axhline(0, color=GREY, lw=0.6)
    low, high = axes[0].get_ylim()  # The noise may dwarf the signal at high k.
    if table["shot_noise"].any():
        k, noise = table["k_mean"], table["shot_noise"]
        axes[0].plot(k, k * noise, "--", color=GREY, lw=1, label="shot noise, removed")
    axes[0].set_ylim(min(low, 0), high)
    axes[0].legend(frameon=False)
    axes[-1].set(xlabel=K_LABEL, xlim=(0, None))
    return figure


def _draw(panel: Axes, table: Columns, order: int, label: str, errors: bool) -> None:
    k, power = table["k_mean"], table[_COLUMNS[order]]
    (line,) = panel.plot(k, k * power, "o-", ms=2.5, lw=1, label=label)
    if errors:
        error = _gaussian_error(table, order)
        low, high = k * (power - error), k * (power + error)
        panel.fill_between(k, low, high, color=line.get_color(), alpha=0.2, lw=0)


def _gaussian_error(table: Columns, order: int) -> np.ndarray:
    """Take the modes as even in mu, which is good enough for the eye."""
    mu, weights = legendre.leggauss(9)
    polynomials = legendre.legvander(mu, 4).T
    total = table["shot_noise"][:, None] + sum(
        np.outer(table[name], polynomials[each]) for each, name in _COLUMNS.items() if name in table
    )
    return (2 * order + 1) * np.sqrt((total * polynomials[order]) ** 2 @ weights / table["n_modes"])
