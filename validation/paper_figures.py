"""The counterparts of the paper's Figures 1 to 3, 7 and 8, drawn from the table's rows alone."""

import numpy as np
from paper_cases import CASES, CUTOFFS

from bao_service.jobs.compare.fits import STAGES
from bao_service.jobs.compare.result import LABELS
from bao_service.report.chains import autocorrelations, traces
from bao_service.report.style import COLOURS, GREY, K_LABEL, panels

_VARIANTS = {
    "": ("FreeIC", "o"),
    "fixed": ("FixedIC", "s"),
    "sampled": ("bias sampled", "D"),
    "rescaled": ("rescaled", "^"),
}
_STAGE_STYLES = dict(zip(STAGES, zip(COLOURS, "s*", strict=False), strict=True))
_PUBLISHED_SD = {0.18: 0.71, 0.2: 0.66}  # Mock A, in per cent. The text has no figure for 0.15.
_PANEL = 4.6, 3.5


def write_figures(rows, folder):
    """Write each figure for which Mock A has results."""
    cases = sorted(c for name, c in CASES.items() if c.mock == "A" and name in rows["chains"])
    chains = {case: rows["chains"][case.name] for case in cases}
    free = [case for case in cases if not case.variant]
    fits = {c.cutoff: rows["fits"][c.fits] for c in _mock_a() if c.fits in rows["fits"]}
    ratios = {c.cutoff: rows["ratios"][c.name] for c in free if c.name in rows["ratios"]}
    figures = {}
    if free:
        figures["1_trace"] = _trace(chains[free[-1]], free[-1].cutoff)
        figures["2_autocorrelation"] = _autocorrelation(chains[free[-1]], free[-1].cutoff)
    if chains:
        figures["3_beta"] = _offsets_and_errors(chains)
    if fits:
        figures["7_reconstruction"] = _reconstruction(fits)
    if ratios:
        figures["8_ratios"] = _ratios(ratios)
    for name, figure in figures.items():
        figure.savefig(folder / f"paper_{name}.png", dpi=130)


def _mock_a():
    return [case for case in CASES.values() if case.mock == "A"]


def _trace(row, cutoff):
    figure = traces({"beta": np.hstack([row["warmup_draws"], row["draws"]])})
    (panel,) = figure.axes
    panel.axvspan(0, row["sampler"]["warmup"], color="0.92", lw=0, label="warm-up")
    panel.axhline(row["true_beta"], color="k", ls="--", lw=1, label=r"$\beta_0$")
    panel.set_xlabel("iteration")
    panel.margins(x=0)
    panel.legend(frameon=False, fontsize=9, ncols=2, loc="lower right", bbox_to_anchor=(1, 0.98))
    _title(panel, cutoff)
    return figure


def _autocorrelation(row, cutoff):
    figure = autocorrelations({"beta": np.array(row["draws"])})
    figure.axes[0].locator_params(axis="x", integer=True)
    _title(figure.axes[0], cutoff)
    return figure


def _offsets_and_errors(chains):
    figure, (left, right) = panels(1, 2, size=_PANEL)
    for index, (variant, (label, marker)) in enumerate(_VARIANTS.items()):
        offsets, errors = [], []
        for case, row in chains.items():
            if case.variant == variant and row["verdict"] != "unconstrained":
                x, per_cent = case.cutoff + 0.0015 * index, 100 / row["true_beta"]
                offsets.append((x, per_cent * row["beta"] - 100, per_cent * row["sd"]))
                errors.append((x, 100 * row["sd"], 100 * row["sd_mc_error"]))
        style = {"label": label, "color": COLOURS[index], "marker": marker}
        _points(left, offsets, **style)
        _points(right, errors, **style)
    left.axhline(0, color="k", ls="--", lw=1)
    right.plot(*zip(*_PUBLISHED_SD.items(), strict=True), "x", color=GREY, label="the paper")
    right.set_ylim(0, 1.1 * right.get_ylim()[1])
    _against_cutoff(left, r"$\beta / \beta_0 - 1$ [%]", legend=False)
    _against_cutoff(right, r"$\sigma_\mathrm{F}(\beta)$ [%]")
    _title(left)
    return figure


def _reconstruction(fits):
    figure, (left, right) = panels(1, 2, size=_PANEL)
    left.axhline(1, color=GREY, lw=0.6)
    for stage, (colour, marker) in _STAGE_STYLES.items():
        last = fits[max(fits)][stage]
        left.plot(last["k"], last["template_wiggles"], color=colour)
        points = [
            (cutoff, 100 * row[stage]["sd"], 100 * row[stage]["sd_mc_error"])
            for cutoff, row in fits.items()
            if row[stage]["verdict"] != "unconstrained"
        ]
        _points(right, points, label=LABELS[stage], color=colour, marker=marker)
    left.set(xlabel=K_LABEL, ylabel=r"$P / P_\mathrm{smooth}$, mean of mocks at the best $\beta$")
    right.set_ylim(0, 1.1 * right.get_ylim()[1])
    _against_cutoff(right, r"$\sigma_\mathrm{PS}(\beta)$ [%]")
    _title(left, max(fits))
    return figure


def _ratios(ratios):
    figure, (panel,) = panels(size=(5.5, 3.6))
    panel.axhline(1, color="k", ls="--", lw=1)
    for index, (stage, (colour, marker)) in enumerate(_STAGE_STYLES.items()):
        points = [(x + 0.001 * index, *r[stage].values()) for x, r in ratios.items() if r[stage]]
        _points(panel, points, label=LABELS[stage], color=colour, marker=marker)
    _against_cutoff(panel, r"$\sigma_\mathrm{PS}(\beta) / \sigma_\mathrm{F}(\beta)$")
    _title(panel)
    return figure


def _points(panel, points, marker, **style):
    """Draw (x, y, error) triples, if there are any."""
    if points:
        size = 10 if marker == "*" else 5
        panel.errorbar(*np.transpose(points), fmt=marker, ms=size, lw=1, capsize=2, **style)


def _against_cutoff(panel, label, legend=True):
    panel.set(xlabel=r"$\Lambda$ [$h$/Mpc]", ylabel=label, xticks=CUTOFFS, xlim=(0.14, 0.21))
    if legend and panel.get_legend_handles_labels()[0]:
        panel.legend(frameon=False, fontsize=9, ncols=2, loc="lower right", bbox_to_anchor=(1, 1))


def _title(panel, cutoff=None):
    at = rf", $\Lambda$ = {cutoff:g} $h$/Mpc" if cutoff else ""
    panel.set_title(f"Mock A{at}", loc="left", fontsize=10)
