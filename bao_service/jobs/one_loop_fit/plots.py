"""The figures of a one-loop fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bao_service.jobs.one_loop_fit.plan import sampled_parameters
from bao_service.report.chains import chain_figures
from bao_service.report.style import COLOURS, GREY, K_LABEL, panels
from bao_service.specs.one_loop_fit import OneLoopFitSpec
from bao_service.store.folder import JobFolder


def job_figures(folder: JobFolder) -> dict[str, Figure]:
    """Return the figures that can be drawn from what the folder holds so far."""
    spec, result = OneLoopFitSpec.model_validate(folder.identity()["spec"]), folder.result()
    figures = chain_figures(folder, sampled_parameters(spec), markers=result.get("fiducial"))
    if result:
        figures["fit"] = fit_figure(result["data"])
    if "scan" in result:
        label = spec.model.matter if spec.data.fitted == "mm" else spec.model.bias
        figures["scan"] = scan_figure({result["name"] or "": {label: result}})
    return figures


def fit_figure(data: Mapping[str, Any]) -> Figure:
    """Draw the measured spectra with the best fit, and their residuals."""
    figure, (top, bottom) = panels(2, size=(6.4, 2.8), sharex=True)
    k = np.array(data["k"])
    for index, name in enumerate(data["spectra"]):
        power, error, model = (np.array(data[key][index]) for key in ("power", "error", "model"))
        style: dict[str, Any] = {"color": COLOURS[index], "markersize": 3}
        top.errorbar(k, k * power, k * error, fmt="o", label=rf"$P_\mathrm{{{name}}}$", **style)
        top.plot(k, k * model, lw=1, **style)
        bottom.plot(k, (power - model) / error, "o", **style)
    bottom.axhspan(-1, 1, color="0.9", zorder=0)
    top.set_ylabel(r"$kP$ [(Mpc/$h$)$^2$]")
    top.legend(frameon=False)
    bottom.set(xlabel=K_LABEL, ylabel=r"(data $-$ model) / $\sigma$")
    return figure


def scan_figure(samples: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> Figure:
    """Draw the three metrics against k_max, given results by sample and then by model.

    Each sample has a column. The bands are the 68% and 95% limits of its first model. A triangle
    marks the breakdown scale, beyond which the figure of merit is dashed.
    """
    size = (5.6 if len(samples) == 1 else 4.0, 2.3)
    figure, axes = panels(3, len(samples), size=size, sharex=True)
    for (title, models), column in zip(samples.items(), axes.reshape(3, -1).T, strict=True):
        bias, fit, merit = column
        for index, (label, result) in enumerate(models.items()):
            rows, colour = result["scan"], COLOURS[index % len(COLOURS)]
            k = _values(rows, "k_max")
            for panel, key in ((bias, "figure_of_bias"), (fit, "goodness_of_fit")):
                panel.plot(k, _values(rows, key), "o-", color=colour, markersize=3, label=label)
                if index == 0:
                    _limits(panel, rows, key)
            values, valid = _values(rows, "figure_of_merit"), k <= (result["breakdown_scale"] or 9)
            merit.plot(k, values, "--", color=colour, lw=1)
            merit.plot(k[valid], values[valid], "o-", color=colour, markersize=3)
            if result["breakdown_scale"]:
                merit.plot(k[valid][-1], values[valid][-1], "v", color=colour, markersize=9)
        fit.axhline(0, color=GREY, lw=0.6)
        bias.set_title(title[:60], parse_math=False)
        bias.set_ylim(bottom=0)
        bias.legend(frameon=False, loc="upper left")
        merit.set(xlabel=r"$k_\mathrm{max}$ [$h$/Mpc]", yscale="log")
    labels = ("figure of bias", r"$\chi^2/\nu - 1$", "figure of merit")
    for panel, label in zip(axes[:: len(samples)], labels, strict=True):
        panel.set_ylabel(label)
    return figure


def _values(rows: list[dict[str, Any]], key: str) -> np.ndarray:
    return np.array([row[key] for row in rows], dtype=float)


def _limits(panel: Axes, rows: list[dict[str, Any]], key: str) -> None:
    for level, shade in (("95", "0.92"), ("68", "0.82")):
        limit = _values(rows, f"{key}_{level}")
        panel.fill_between(_values(rows, "k_max"), limit, color=shade, lw=0, zorder=0)
