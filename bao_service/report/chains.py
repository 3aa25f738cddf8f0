"""Figures of Markov chains, and their export to GetDist. Draws have the shape (chain, draw)."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from bao_kernels.sampling.diagnostics import autocorrelation, paper_tau
from bao_service.report.style import COLOURS, GREY, panels, symbol
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays
from bao_service.store.publisher import read_posterior

if TYPE_CHECKING:
    from getdist import MCSamples

_MOST_TRACE_POINTS = 4000
_FEWEST_CORNER_DRAWS = 40  # With fewer, the contours show only the smoothing kernel.


def chain_figures(
    folder: JobFolder, main: Sequence[str] | None = None, markers: Mapping[str, float] | None = None
) -> dict[str, Figure]:
    """Return the figures of the draws published so far.

    `main` names the parameters of the corner plot, by default all. They come first in the others.
    """
    draws = read_posterior(folder.zarr_path)
    if not draws:
        return {}
    chosen = {name: draws[name] for name in main or draws if name in draws}
    draws = chosen | dict(sorted(draws.items()))
    figures = {"traces": traces(draws), "autocorrelation": autocorrelations(draws)}
    moving = {name: values for name, values in chosen.items() if np.ptp(values) > 0}
    if moving and next(iter(moving.values())).size >= _FEWEST_CORNER_DRAWS:
        figures["corner"] = corner(moving, markers)
    return figures


def traces(draws: Arrays) -> Figure:
    """Draw each parameter against the draw's number, with one colour for each chain."""
    figure, axes = _panel_each(draws, "draw after warm-up", sharex=True)
    for panel, (name, values) in zip(axes, draws.items(), strict=True):
        stride = math.ceil(values.shape[1] / _MOST_TRACE_POINTS)
        panel.plot(np.arange(values.shape[1])[::stride], values[:, ::stride].T, lw=0.7, alpha=0.85)
        panel.set_ylabel(f"${symbol(name)}$")
    return figure


def autocorrelations(draws: Arrays) -> Figure:
    """Draw each parameter's autocorrelation, with the paper's τ and its window M."""
    figure, axes = _panel_each(draws, "lag", sharex=False)
    for panel, (name, values) in zip(axes, draws.items(), strict=True):
        tau, window = paper_tau(values)
        lags = min(max(2 * (window or values.shape[1]), 20), values.shape[1] // 2 + 1)
        panel.axhline(0, color=GREY, lw=0.6)
        panel.plot(autocorrelation(values)[:lags])
        if window:
            panel.axvline(window, color=GREY, lw=0.8, ls=":")
        note = f"τ = {tau:.1f}, M = {window}" if window else "too short for τ"
        panel.text(0.98, 0.95, note, transform=panel.transAxes, ha="right", va="top", fontsize=9)
        panel.set_ylabel(rf"$\rho({symbol(name)})$")
    return figure


def corner(draws: Arrays, markers: Mapping[str, float] | None = None) -> Figure:
    """Draw GetDist's triangle of 68% and 95% contours, with lines at any `markers`."""
    from getdist import plots
    from matplotlib import pyplot

    plotter = plots.get_subplot_plotter(width_inch=max(4.0, 1.35 * len(draws)))
    logging.disable(logging.WARNING)  # GetDist logs each choice of a bandwidth for a short chain.
    try:
        plotter.triangle_plot(
            getdist_samples(draws), filled=True, contour_colors=COLOURS[:1], markers=markers
        )
    finally:
        logging.disable(logging.NOTSET)
    pyplot.close(plotter.fig)
    return plotter.fig


def getdist_samples(draws: Arrays) -> MCSamples:
    """Return the draws as GetDist holds them."""
    from getdist import MCSamples, chains

    chains.print_load_details = False
    return MCSamples(
        samples=list(np.stack(list(draws.values()), axis=-1)),
        names=list(draws),
        labels=[symbol(name) for name in draws],
    )


def getdist_files(draws: Arrays, header: str) -> dict[str, bytes]:
    """Return the text files that `getdist.loadMCSamples` reads, under the root name "chain"."""
    names = "".join(f"{name}\t{symbol(name)}\n" for name in draws)
    files = {"chain.paramnames": names.encode()}
    columns = f"# weight minus_log_posterior(unused) {' '.join(draws)}\n# {header}\n"
    for number, rows in enumerate(np.stack(list(draws.values()), axis=-1).tolist(), start=1):
        lines = "".join(f"1 0 {' '.join(map(repr, row))}\n" for row in rows)
        files[f"chain_{number}.txt"] = (columns + lines).encode()
    return files


def _panel_each(draws: Arrays, x_label: str, sharex: bool) -> tuple[Figure, np.ndarray]:
    columns = 1 if len(draws) < 4 else 2
    rows = math.ceil(len(draws) / columns)
    figure, axes = panels(rows, columns, size=(5.5, max(1.4, 3 / rows)), sharex=sharex)
    for unused in axes[len(draws) :]:
        unused.remove()
    axes = axes[: len(draws)]
    for panel in axes[-columns:]:
        panel.set_xlabel(x_label)
        panel.tick_params(labelbottom=True)
    return figure, axes
