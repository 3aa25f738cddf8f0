"""Whether the posteriors of many simulations have the right place and the right width."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc, chdtr, chdtrc, ndtri, stdtr

LEVELS = {"68": 0.6827, "95": 0.95}

_TAILS = [(1 + sign * level) / 2 for level in LEVELS.values() for sign in (-1, 1)]
_SPACING = 1.5  # Between the draws that are ranked, in autocorrelation times.
_FEWEST_RANKED = 4
_MOST_BINS, _FEWEST_PER_BIN = 10, 5


class Outcome(NamedTuple):
    """One posterior beside its truth.

    `rank` is the share of the posterior below the truth, which is uniform if all is well.
    The last four bound the central intervals.
    """

    truth: float
    mean: float
    sd: float
    rank: float
    low_68: float
    high_68: float
    low_95: float
    high_95: float


def outcome_of_draws(
    truth: float, draws: np.ndarray, ess: float, rng: np.random.Generator
) -> Outcome:
    """Rank the truth among thinned draws (Talts et al. 2018), given their effective number.

    The rank is spread evenly over its step, so that it is uniform however many draws were kept.
    """
    draws = np.ravel(draws)
    kept = min(max(int(min(ess, draws.size) / _SPACING), _FEWEST_RANKED), draws.size)
    thinned = draws[np.arange(kept) * draws.size // kept]
    rank = (np.sum(thinned < truth) + rng.random()) / (kept + 1)
    # NumPy's default quantiles would make the 95% interval of 40 draws cover only 90%.
    bounds = np.quantile(draws, _TAILS, method="weibull")
    return Outcome(*map(float, (truth, draws.mean(), draws.std(ddof=1), rank, *bounds)))


def outcome_of_curve(truth: float, grid: np.ndarray, density: np.ndarray) -> Outcome:
    """Do the same for a posterior that is known, up to a factor, on an even grid."""
    below = np.append(0, np.cumsum(density[1:] + density[:-1]))
    below /= below[-1]
    mean = np.average(grid, weights=density)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=density))
    rank, bounds = np.interp(truth, grid, below), np.interp(_TAILS, below, grid)
    return Outcome(*map(float, (truth, mean, sd, rank, *bounds)))


def pulls_of(outcomes: Sequence[Outcome]) -> np.ndarray:
    """Return (mean - truth) / sd, which is infinite for a chain that never moved."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.array([np.divide(each.mean - each.truth, each.sd) for each in outcomes])


def calibration(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Return the statistics of one or more outcomes. What they cannot estimate is NaN.

    `coverage` is that of the central intervals, and `error_bar_coverage` that of the mean plus or
    minus 1 and 1.96 standard deviations.
    """
    columns = dict(zip(Outcome._fields, np.transpose(outcomes), strict=True))
    truth, count, pulls = columns["truth"], len(outcomes), pulls_of(outcomes)
    offsets = columns["mean"] - truth
    with np.errstate(divide="ignore", invalid="ignore"):
        scatter, pull_sd = (np.std(x, ddof=1) if count > 1 else np.nan for x in (offsets, pulls))
        pull_mean = pulls.mean()
        student = pull_mean / pull_sd * np.sqrt(count)
    return {
        "mocks": count,
        "bias": offsets.mean(),
        "bias_error": scatter / np.sqrt(count),
        "scatter": scatter,
        "mean_error": columns["sd"].mean(),
        "pull_mean": pull_mean,
        "pull_mean_error": pull_sd / np.sqrt(count),
        "pull_mean_p_value": 2 * stdtr(count - 1, -abs(student)),
        "pull_sd": pull_sd,
        "pull_sd_error": pull_sd / np.sqrt(2 * max(count - 1, 1)),
        "pull_sd_p_value": _spread_p_value(pull_sd, max(count - 1, 1)),
        "coverage": {
            name: _coverage(
                (columns[f"low_{name}"] <= truth) & (truth <= columns[f"high_{name}"]), p
            )
            for name, p in LEVELS.items()
        },
        "error_bar_coverage": {
            name: _coverage(np.abs(pulls) <= ndtri((1 + p) / 2), p) for name, p in LEVELS.items()
        },
        "ranks": _uniformity(columns["rank"]),
    }


def _spread_p_value(sd: float, degrees: int) -> float:
    """Test both ways for an sd of 1, which the noise of short chains may raise by 5%."""
    narrow, wide = (chdtr(degrees, degrees * (sd / expected) ** 2) for expected in (1.0, 1.05))
    return float(np.minimum(1.0, 2 * np.minimum(narrow, 1 - wide)))


def _coverage(covered: np.ndarray, level: float) -> dict[str, float]:
    """The error is that of a calibrated method, so it does not vanish when all are covered."""
    hits, count = int(covered.sum()), len(covered)
    smaller_tail = min(bdtr(hits, count, level), bdtrc(hits - 1, count, level))
    return {
        "share": hits / count,
        "expected": level,
        "error": np.sqrt(level * (1 - level) / count),
        "p_value": min(1.0, 2 * smaller_tail),
    }


def _uniformity(ranks: np.ndarray) -> dict[str, Any]:
    """Pearson's χ², on no more bins than leave enough in each for it to hold."""
    bins = int(np.clip(len(ranks) // _FEWEST_PER_BIN, 1, _MOST_BINS))
    counts, expected = np.histogram(ranks, bins, (0, 1))[0], len(ranks) / bins
    chi2 = np.sum((counts - expected) ** 2) / expected
    return {"histogram": counts.tolist(), "p_value": chdtrc(bins - 1, chi2) if bins > 1 else np.nan}
