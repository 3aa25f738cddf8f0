"""The table of the paper's cases: a JSON file that gathers rows, and the Markdown made from it."""

import fcntl
import json
import os
from dataclasses import dataclass
from pathlib import Path

from paper_cases import CASES, PUBLISHED, PUBLISHED_RATIOS
from paper_figures import write_figures
from paper_jobs import NUISANCES

from bao_service.jobs.compare.fits import STAGES
from bao_service.jobs.compare.result import LABELS, error_ratio

_NOTES = """\
From `python validation/paper.py`, with L = {box:g} Mpc/h and a wiggle amplitude of {amplitude:g}.
Brackets hold Monte Carlo errors. The offset is β / β₀ − 1, and σ(β) is 100 times the standard
deviation. A dash is a value that cannot be estimated, or is not in the paper's text. The paper
gives the size of each offset, a τ for each of three chains, and ratios as ranges over the cutoffs.
τ counts draws, whose cost differs between the samplers; below 1, successive draws anticorrelate.
Wall time includes warm-up, and gradients per effective sample do not. Noise is in (Mpc/h)³."""


@dataclass(frozen=True)
class Table:
    """Rows of chains and of fits, and all that is derived from them."""

    folder: Path
    figures: Path
    box: float
    wiggle_amplitude: float

    @property
    def json_file(self):
        return self.folder / "paper.json"

    @property
    def markdown_file(self):
        return self.folder / "paper.md"

    def read(self):
        stored = json.loads(self.json_file.read_text()) if self.json_file.exists() else {}
        return {part: stored.get(part, {}) for part in ("chains", "fits")}

    def update(self, new):
        """Merge rows into the stored ones, and write the tables and the figures."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Chains and fits may run side by side.
            rows = {part: stored | new.get(part, {}) for part, stored in self.read().items()}
            rows["ratios"] = _ratios(rows)
            _replace(self.json_file, _one_row_a_line(rows))
            notes = _NOTES.format(box=self.box, amplitude=self.wiggle_amplitude)
            _replace(self.markdown_file, "\n\n".join([notes, *_sections(rows)]) + "\n")
            write_figures(rows, self.figures)
        finally:
            os.close(lock)


def _ratios(rows):
    """Return σ(β) from P(k) over that at field level, for each case that has both parts."""
    return {
        name: {stage: error_ratio(fits[stage], rows["chains"][name]) for stage in STAGES}
        for name, case in CASES.items()
        if name in rows["chains"] and (fits := rows["fits"].get(case.fits))
    }


def _sections(rows):
    tables = {"β at field level": [], "Errors from P(k) over those at field level": []}
    tables |= {"Cost of the chains": [], "Noise and bias": [], "Fits to P(k)": []}
    beta, ratios, cost, nuisances, fits = tables.values()
    for name, case in CASES.items():
        if not (row := rows["chains"].get(name)):
            continue
        label = {"Case": name}
        beta.append(label | _beta_cells(row, PUBLISHED[case]))
        cost.append(label | _cost_cells(row))
        nuisances.append(label | _nuisance_cells(row))
        if name in rows["ratios"]:
            ratios.append(label | _ratio_cells(rows["ratios"][name], PUBLISHED_RATIOS[case.mock]))
    for name, row in sorted(rows["fits"].items()):
        fits += [{"Mock and Λ": name} | _fit_cells(row, stage) for stage in STAGES]
    for title, lines in tables.items():
        if lines:
            cells = [lines[0], ["---"] * len(lines[0]), *(line.values() for line in lines)]
            text = ("| " + " | ".join(cell or "–" for cell in line) + " |" for line in cells)
            yield f"## {title}\n\n" + "\n".join(text)


def _beta_cells(row, paper):
    offset, sd = _offset_and_sd(row, row["true_beta"])
    return {
        "Offset, %": offset,
        "Paper's offset": paper.offset,
        "σ(β), %": sd,
        "Paper's σ(β)": paper.sd,
        "τ": _number(row["tau"], ".2f"),
        "Paper's τ": paper.tau,
        "ESS": _number(row["ess"], ".0f"),
        "Tail ESS": _number(row["ess_tail"], ".0f"),
        "R-hat": _number(row["r_hat"], ".3f"),
        "Verdict": row["verdict"],
    }


def _ratio_cells(ratios, published):
    cells = {}
    for stage, when, paper in zip(STAGES, ("before", "after"), published, strict=True):
        ratio = ratios[stage]
        cells[f"{when.capitalize()} reconstruction"] = ratio and _with_error(*ratio.values())
        cells[f"Paper's, {when}"] = paper
    return cells


def _cost_cells(row):
    return {
        "Wall time, min": f"{row['seconds'] / 60:.1f}",
        "Cores": " and ".join(map(str, row["cores"])),
        "Chains × draws": "{chains} × {draws}".format(**row["sampler"]),
        "Gradients per effective β": row["ess"] and f"{row['gradients'] / row['ess']:.1f}",
        "Warm-up gradients": f"{row['warmup_gradients']:.0f}",
        "Divergences": str(row["sampler"]["divergences"]),
    }


def _nuisance_cells(row):
    cells = {}
    for name, label, digits in zip(NUISANCES, ("P_ε(0)", "P_ε(Λ)", "b_δ"), (0, 0, 3), strict=True):
        mean, sd, ess, r_hat = row[name].values()
        cells[label] = f"{mean:.{digits}f} ± {sd:.{digits}f}"
        cells[f"ESS, R-hat of {label}"] = ess and r_hat and f"{ess:.0f}, {r_hat:.2f}"
    return cells


def _fit_cells(row, stage):
    fit = row[stage]
    offset, sd = _offset_and_sd(fit, row["true_beta"])
    return {
        "Fit": LABELS[stage],
        "Offset, %": offset,
        "σ(β), %": sd,
        "χ²/dof": f"{fit['chi2']:.1f}/{fit['degrees_of_freedom']}",
        "Cells with 1 + δ < 0": f"{row['empty_fraction']:.0%}",
        "Verdict": fit["verdict"],
    }


def _offset_and_sd(method, truth):
    if method["verdict"] == "unconstrained":
        return None, None
    return (
        _with_error(method["beta"] / truth - 1, method["beta_mc_error"] / truth, 100, "+"),
        _with_error(method["sd"], method["sd_mc_error"], 100),
    )


def _with_error(value, error, scale=1, sign=""):
    return f"{scale * value:{sign}.2f} ({scale * error:.2f})"


def _number(value, style):
    return None if value is None else format(value, style)


def _one_row_a_line(rows):
    def block(part):
        lines = (f'  "{name}": {json.dumps(row)}' for name, row in sorted(rows[part].items()))
        return f' "{part}": {{\n' + ",\n".join(lines) + "\n }"

    return "{\n" + ",\n".join(map(block, rows)) + "\n}\n"


def _replace(path, text):
    partial = path.with_name(f".{path.name}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)
