"""The lines that a one-loop fit adds to a job's summary."""

from typing import Any

_COLUMNS = {
    "k_max": ("k_max", ".3f"),
    "figure_of_bias": ("FoB", ".2f"),
    "figure_of_merit": ("FoM", ".3g"),
    "goodness_of_fit": ("χ²/ν - 1", "+.3f"),
    "goodness_of_fit_95": ("95% limit", "+.3f"),
    "verdict": ("verdict", ""),
}
_WIDTH = 11


def summary(result: dict[str, Any]) -> list[str]:
    """Return a table of the metrics against k_max, and the breakdown scale of a scan."""
    metrics = result["metrics"]
    lines = [
        f"Metrics of {', '.join(metrics['parameters'])} against the fiducial cosmology. The figure"
        f" of bias has limits {metrics['figure_of_bias_68']:.2f} (68%) and"
        f" {metrics['figure_of_bias_95']:.2f} (95%).",
        _line([heading for heading, _ in _COLUMNS.values()]),
    ]
    for row in result.get("scan", [result | metrics]):
        cells = (
            "-" if row[key] is None else format(row[key], style)
            for key, (_, style) in _COLUMNS.items()
        )
        lines.append(_line(list(cells)))
    if "scan" in result:
        scale = result["breakdown_scale"]
        lines.append(f"Breakdown scale: {f'{scale:g} h/Mpc' if scale else 'not reached'}.")
    if (error := result["interpolation_chi2"]) is not None:
        lines.append(f"Interpolation changes χ² by at most {error:.2g} at the draws checked.")
    return lines


def _line(cells: list[str]) -> str:
    return "".join(cell.ljust(_WIDTH) for cell in cells).rstrip()
