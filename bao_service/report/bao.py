"""Figures of fits of the BAO scales to P(k), which are given by their labels.

A `truth` and the `draws` of field level are by the names of the scales, and may be empty.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import gaussian_kde

from bao_kernels.cosmology import named_scales
from bao_kernels.measure import AnisotropicFit, BaoFit
from bao_service.report.style import COLOURS, GREY, K_LABEL, panels, symbol
from bao_service.store.formats import Arrays

Fits = Mapping[str, BaoFit | AnisotropicFit]

_TWO_SCALES = "beta_parallel", "beta_perp"
_PLANES = ("beta_perp", "beta_parallel"), ("alpha_iso", "alpha_AP")
_VISIBLE = 1e-3  # Of a posterior's peak.
_CONTOUR_POINTS = 70
_FEWEST_CONTOUR_DRAWS = 10


def wiggles(fits: Fits) -> Figure:
    """Draw each spectrum and its best fit, against that fit without wiggles."""
    if _scales(fits) == _TWO_SCALES:
        return _multipole_wiggles(fits)
    figure, axes = panels(len(fits), size=(6.4, 2.3), sharex=True)
    _compare_wiggles(axes, fits, order=0, level=1)
    for panel, (label, fit) in zip(axes, fits.items(), strict=True):
        panel.set_title(_title(label, fit), loc="left", fontsize=10)
        panel.set_ylabel(r"$P / P_\mathrm{smooth}$")
    axes[-1].set_xlabel(K_LABEL)
    return figure


def delta_chi2(fits: Fits, truth: Mapping[str, float]) -> Figure:
    """Draw Δχ² against each scale, at the best of any other, and that without wiggles dashed."""
    scales = _scales(fits)
    figure, axes = panels(1, len(scales))
    levels = [0, 9, *(fit.no_wiggle_delta_chi2 for fit in fits.values())]
    for axis, (panel, name) in enumerate(zip(axes, scales, strict=True)):
        for label, fit in fits.items():
            profile = fit.delta_chi2.min(axis=1 - axis) if len(scales) == 2 else fit.delta_chi2
            (line,) = panel.plot(fit.beta_grid, profile, label=label)
            panel.axhline(fit.no_wiggle_delta_chi2, color=line.get_color(), ls="--", lw=1)
        panel.plot([], [], color=GREY, ls="--", lw=1, label="without wiggles")
        panel.set(ylabel=r"$\Delta\chi^2$", ylim=(1.2 * min(levels), 1.6 * max(levels)))
        panel.margins(x=0)
        _finish(panel, name, truth)
    return figure


def posteriors(fits: Fits, draws: Arrays, verdict: str, truth: Mapping[str, float]) -> Figure:
    """Overlay the fits' posteriors, and that of any field-level draws, with their verdict."""
    scales = _scales(fits)
    figure, axes = panels(len(scales), len(scales))
    if not all(name in draws and np.ptp(draws[name]) > 0 for name in scales):
        draws = {}
    for panel, name in zip(axes, scales, strict=False):
        _marginals(panel, name, fits, draws, verdict, truth)
    if scales == _TWO_SCALES:
        for panel, plane in zip(axes[2:], _PLANES, strict=True):
            _contours(panel, plane, fits, draws, truth)
    return figure


def _scales(fits: Fits) -> tuple[str, ...]:
    return ("beta",) if isinstance(next(iter(fits.values())), BaoFit) else _TWO_SCALES


def _title(label: str, fit: BaoFit | AnisotropicFit) -> str:
    return f"{label}: {fit.significance:.1f}σ, χ²/dof = {fit.chi2:.1f}/{fit.degrees_of_freedom}"


def _multipole_wiggles(fits: Fits) -> Figure:
    poles = len(next(iter(fits.values())).power)
    figure, axes = panels(poles, len(fits), size=(5.2, 2.2), sharex=True)
    for index, row in enumerate(axes.reshape(poles, -1)):
        _compare_wiggles(row, fits, order=2 * index, level=0)
        row[0].set_ylabel(rf"$\Delta P_{2 * index} / P_{{0,\mathrm{{smooth}}}}$")
    for panel, (label, fit) in zip(axes, fits.items(), strict=False):
        panel.set_title(_title(label, fit), loc="left", fontsize=10)
    for panel in axes[-len(fits) :]:
        panel.set_xlabel(K_LABEL)
    return figure


def _compare_wiggles(axes: np.ndarray, fits: Fits, order: int, level: float) -> None:
    """Draw one multipole of each fit about `level`, in units of the smooth monopole."""
    reach = 0.0
    for panel, colour, fit in zip(axes, COLOURS, fits.values(), strict=False):
        power, model, smooth, error = (
            np.atleast_2d(x)[order // 2] / np.atleast_2d(fit.smooth)[0]
            for x in (fit.power, fit.model, fit.smooth, fit.error)
        )
        panel.axhline(level, color=GREY, lw=0.6)
        panel.errorbar(
            fit.k, level + power - smooth, abs(error), fmt="o", ms=3, lw=0.8, color=colour
        )
        panel.plot(fit.k, level + model - smooth, color="k", lw=1)
        panel.sharey(axes[0])
        # The first bins have few modes, and would hide the wiggles.
        reach = max(reach, 1.3 * np.abs(model - smooth).max() + 3 * np.median(abs(error)))
    axes[0].set_ylim(level - reach, level + reach)


def _marginals(
    panel: Axes, name: str, fits: Fits, draws: Arrays, verdict: str, truth: Mapping[str, float]
) -> None:
    curves = {}
    for label, fit in fits.items():
        grid, curve = fit.marginal(name)
        mean, sd = (fit.beta, fit.sd) if isinstance(fit, BaoFit) else fit.estimate(name)
        curves[_legend(label, mean, sd, fit.verdict)] = curve
    if draws:
        label = _legend("field level", draws[name].mean(), draws[name].std(ddof=1), verdict)
        curves[label] = _density(draws[name].reshape(1, -1), grid)
    for label, curve in curves.items():
        density = curve / np.trapezoid(curve, grid)
        (line,) = panel.plot(grid, density, label=label)
        panel.fill_between(grid, density, color=line.get_color(), alpha=0.12, lw=0)
    shown = grid[np.any([curve > _VISIBLE * curve.max() for curve in curves.values()], axis=0)]
    shown = np.append(shown, truth.get(name, []))
    panel.set(ylabel="posterior density", xlim=(shown.min(), shown.max()), ylim=(0, None))
    _finish(panel, name, truth)


def _contours(
    panel: Axes, plane: tuple[str, str], fits: Fits, draws: Arrays, truth: Mapping[str, float]
) -> None:
    """Draw the regions that hold 68% and 95% of each posterior, densest first in β∥ and β⊥."""
    surfaces = [(f.scales, f.posterior) for f in fits.values() if isinstance(f, AnisotropicFit)]
    pair = np.array([draws[name].ravel() for name in _TWO_SCALES if draws])
    if len(np.unique(pair[:1])) >= _FEWEST_CONTOUR_DRAWS:
        sides = (np.linspace(x.min() - x.std(), x.max() + x.std(), _CONTOUR_POINTS) for x in pair)
        points = np.array(np.meshgrid(*sides))
        density = _density(pair, points.reshape(2, -1)).reshape(points.shape[1:])
        surfaces.append((named_scales(*points), density))
    shown = [np.array([[truth[name]] for name in plane])] if truth else []
    for colour, (scales, density) in zip(COLOURS, surfaces, strict=False):
        ordered = np.sort(density, axis=None)
        levels = np.interp([0.05, 0.32], np.cumsum(ordered) / ordered.sum(), ordered)
        xy = np.array([scales[name] for name in plane])
        panel.contour(*xy, density, np.unique(levels), colors=colour, linewidths=[0.8, 1.6])
        shown.append(xy[:, density >= levels[0] / 2])
    if truth:
        panel.plot(*shown[0], "k+", ms=10)
    x_limits, y_limits = ((values.min(), values.max()) for values in np.hstack(shown))
    panel.set(xlabel=f"${symbol(plane[0])}$", ylabel=f"${symbol(plane[1])}$")
    panel.set(xlim=x_limits, ylim=y_limits)


def _density(draws: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Smooth draws (scales, draws), having pulled them in by as much as the kernel widens them."""
    kernel, mean = gaussian_kde(draws).factor, draws.mean(axis=1, keepdims=True)
    return gaussian_kde(mean + (draws - mean) / np.hypot(1, kernel))(points)


def _legend(label: str, beta: float, sd: float, verdict: str) -> str:
    if verdict in ("constrained", "converged"):
        return f"{label}: {beta:.4f} ± {sd:.4f}"
    return f"{label}: {verdict}"


def _finish(panel: Axes, name: str, truth: Mapping[str, float]) -> None:
    if truth:
        panel.axvline(truth[name], color="k", ls=":", lw=1, label=f"truth: {truth[name]:g}")
    panel.set_xlabel(r"$\beta = r_s / r_\mathrm{fid}$" if name == "beta" else f"${symbol(name)}$")
    panel.legend(frameon=False, fontsize=9, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
