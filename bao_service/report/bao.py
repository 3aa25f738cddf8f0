"""Figures of fits of β to P(k), which are given by their labels."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import gaussian_kde

from bao_kernels.measure import BaoFit
from bao_service.report.style import COLOURS, GREY, K_LABEL, panels

_BETA_LABEL = r"$\beta = r_s / r_\mathrm{fid}$"
_VISIBLE = 1e-3  # Of a posterior's peak.


def wiggles(fits: Mapping[str, BaoFit]) -> Figure:
    """Draw each spectrum and its best fit, over that fit without wiggles."""
    figure, axes = panels(len(fits), size=(6.4, 2.3), sharex=True)
    for panel, colour, (label, fit) in zip(axes, COLOURS, fits.items(), strict=False):
        panel.axhline(1, color=GREY, lw=0.6)
        error = fit.error / np.abs(fit.smooth)
        panel.errorbar(fit.k, fit.power / fit.smooth, error, fmt="o", ms=3, lw=0.8, color=colour)
        panel.plot(fit.k, fit.model / fit.smooth, color="k", lw=1)
        title = (
            f"{label}: {fit.significance:.1f}σ, χ²/dof = {fit.chi2:.1f}/{fit.degrees_of_freedom}"
        )
        panel.set_title(title, loc="left", fontsize=10)
        panel.set_ylabel(r"$P / P_\mathrm{smooth}$")
        panel.sharey(axes[0])
    # The first bins have few modes, and would hide the wiggles.
    reach = max(
        1.3 * np.abs(fit.model / fit.smooth - 1).max() + 3 * np.median(fit.error / abs(fit.smooth))
        for fit in fits.values()
    )
    axes[-1].set(xlabel=K_LABEL, ylim=(1 - reach, 1 + reach))
    return figure


def delta_chi2(fits: Mapping[str, BaoFit], truth: float | None) -> Figure:
    """Draw Δχ² against β, with that of the model without wiggles dashed."""
    figure, (panel,) = panels()
    for label, fit in fits.items():
        (line,) = panel.plot(fit.beta_grid, fit.delta_chi2, label=label)
        panel.axhline(fit.no_wiggle_delta_chi2, color=line.get_color(), ls="--", lw=1)
    panel.plot([], [], color=GREY, ls="--", lw=1, label="without wiggles")
    levels = [0, 9, *(fit.no_wiggle_delta_chi2 for fit in fits.values())]
    panel.set(ylabel=r"$\Delta\chi^2$", ylim=(1.2 * min(levels), 1.6 * max(levels)))
    panel.margins(x=0)
    _finish(panel, truth)
    return figure


def posteriors(
    fits: Mapping[str, BaoFit], draws: np.ndarray | None, verdict: str, truth: float | None
) -> Figure:
    """Overlay the fits' posteriors of β, and that of any field-level draws, with their verdict."""
    figure, (panel,) = panels()
    grid = next(iter(fits.values())).beta_grid
    curves = {
        _legend(label, fit.beta, fit.sd, fit.verdict): np.exp(-fit.delta_chi2 / 2)
        for label, fit in fits.items()
    }
    if draws is not None and np.ptp(draws) > 0:
        label = _legend("field level", draws.mean(), draws.std(ddof=1), verdict)
        curves[label] = _density(draws.ravel(), grid)
    for label, curve in curves.items():
        density = curve / np.trapezoid(curve, grid)
        (line,) = panel.plot(grid, density, label=label)
        panel.fill_between(grid, density, color=line.get_color(), alpha=0.12, lw=0)
    shown = grid[np.any([curve > _VISIBLE * curve.max() for curve in curves.values()], axis=0)]
    shown = np.append(shown, truth or [])
    panel.set(ylabel="posterior density", xlim=(shown.min(), shown.max()), ylim=(0, None))
    _finish(panel, truth)
    return figure


def _density(draws: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Smooth the draws, having pulled them in by as much as the kernel widens them."""
    kernel = gaussian_kde(draws).factor
    return gaussian_kde(draws.mean() + (draws - draws.mean()) / np.hypot(1, kernel))(grid)


def _legend(label: str, beta: float, sd: float, verdict: str) -> str:
    if verdict in ("constrained", "converged"):
        return f"{label}: {beta:.4f} ± {sd:.4f}"
    return f"{label}: {verdict}"


def _finish(panel: Axes, truth: float | None) -> None:
    if truth:
        panel.axvline(truth, color="k", ls=":", lw=1, label=f"truth: {truth:g}")
    panel.set_xlabel(_BETA_LABEL)
    panel.legend(frameon=False, fontsize=9, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
