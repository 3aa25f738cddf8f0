"""The figures of a coverage job, with a panel for each method and tested parameter."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binom, norm

from bao_kernels.sampling.calibration import Outcome, calibration, pulls_of
from bao_service.jobs.compare.result import LABELS
from bao_service.jobs.coverage.records import Record
from bao_service.jobs.coverage.result import outcomes_of
from bao_service.report.style import COLOURS, GREY, panels, symbol

_PULL_EDGES = np.linspace(-4, 4, 17)
_BAND: dict[str, Any] = {"color": GREY, "alpha": 0.25, "linewidth": 0}
_COLUMNS = 3


def draw_figures(records: list[Record]) -> dict[str, Figure]:
    """Return the figures, or none before a mock has a posterior."""
    methods = {
        name: outcomes_of(records, name) for name in (records[0]["methods"] if records else ())
    }
    cases = {
        f"{LABELS[method]}: ${symbol(name)}$": outcomes[name]
        for name in dict.fromkeys(name for outcomes in methods.values() for name in outcomes)
        for method, outcomes in methods.items()
        if name in outcomes
    }
    drawers = {"ranks": _ranks, "pulls": _pulls, "coverage": _coverage, "estimates": _estimates}
    figures = {}
    for name, draw in drawers.items() if cases else ():
        columns = len(methods) if len(methods) > 1 else min(len(cases), _COLUMNS)
        rows = -(-len(cases) // columns)
        figures[name], axes = panels(rows, columns, size=(3.9, 3.3))
        for panel, (title, outcomes) in zip(axes, cases.items(), strict=False):
            panel.set_title(f"{title}\n{draw(panel, outcomes)}", fontsize=10)
        for spare in axes[len(cases) :]:
            spare.remove()
    return figures


def _ranks(panel: Axes, outcomes: list[Outcome]) -> str:
    ranks = calibration(outcomes)["ranks"]
    bins = len(ranks["histogram"])
    panel.axhspan(*binom.interval(0.99, len(outcomes), 1 / bins), **_BAND)
    panel.axhline(len(outcomes) / bins, color=GREY, linewidth=0.8)
    panel.stairs(ranks["histogram"], np.linspace(0, 1, bins + 1), linewidth=2)
    panel.set(xlabel="share of the posterior below the truth", ylabel="mocks", xlim=(0, 1))
    panel.set_ylim(bottom=0)
    return f"p = {ranks['p_value']:.2g}; grey holds 99%" if bins > 1 else "too few mocks for a test"


def _pulls(panel: Axes, outcomes: list[Outcome]) -> str:
    pulls, edges = np.nan_to_num(pulls_of(outcomes)), _PULL_EDGES
    panel.hist(np.clip(pulls, edges[0], edges[-1]), edges.tolist(), color=COLOURS[0], alpha=0.7)
    x = np.linspace(edges[0], edges[-1], 200)
    panel.plot(x, len(pulls) * (edges[1] - edges[0]) * norm.pdf(x), color="black", linewidth=1)
    panel.set(xlabel="(mean − truth) / sd; end bins take the rest", ylabel="mocks")
    return "mean {pull_mean:+.2f}, sd {pull_sd:.2f}".format_map(calibration(outcomes))


def _coverage(panel: Axes, outcomes: list[Outcome]) -> str:
    levels, count = np.linspace(0, 1, 101), len(outcomes)
    needed = np.abs(2 * np.array([outcome.rank for outcome in outcomes]) - 1)
    panel.fill_between(levels, *np.divide(binom.interval(0.99, count, levels), count), **_BAND)
    panel.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    panel.plot(levels, np.mean(needed <= levels[:, None], axis=1))
    panel.set(xlabel="level of the central interval", ylabel="share that holds the truth")
    return "from the ranks; grey holds 99%"


def _estimates(panel: Axes, outcomes: list[Outcome]) -> str:
    truth, mean, sd, *_ = np.transpose(outcomes)
    drawn = np.ptp(truth) > 0
    x = truth if drawn else np.arange(len(truth))
    panel.errorbar(x, mean - truth, sd, fmt="o", markersize=2.5, elinewidth=0.6)
    panel.axhline(0, color=GREY, linewidth=0.8)
    panel.set(xlabel="truth" if drawn else "mock", ylabel="mean − truth")
    return f"{len(outcomes)} mocks"
