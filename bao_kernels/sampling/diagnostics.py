"""How well a chain has measured one parameter. Draws have shape (chain, draw)."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

_WINDOW_FACTOR = 5  # The paper's C.
_MIN_DRAWS = 8  # Per chain: ArviZ needs four in each half.
_MIN_ESS = 25  # Below this, the estimate of the ESS is itself mostly noise.


@dataclass(frozen=True)
class Summary:
    """One parameter's posterior. What cannot be estimated is None.

    `ess` and `ess_tail` are the bulk and tail effective sample sizes, and `r_hat` the split,
    rank-normalised R-hat, of Vehtari et al. (2021). `tau` is from `paper_tau`.
    `status` is "stuck" if a chain never moved or is not finite, and "too short" if the draws
    are too few to trust the diagnostics. "ok" does not mean converged: check `ess` and `r_hat`.
    """

    mean: float | None = None
    sd: float | None = None
    q025: float | None = None
    q16: float | None = None
    median: float | None = None
    q84: float | None = None
    q975: float | None = None
    ess: float | None = None
    ess_tail: float | None = None
    tau: float | None = None
    r_hat: float | None = None
    status: Literal["ok", "stuck", "too short"] = "too short"


def autocorrelation(draws: ArrayLike) -> np.ndarray:
    """Return ρ at lags 0 to draws - 1 (the paper's eq. A.2), or ones if nothing moved.

    Deviations are from the mean of all chains, so chains that disagree stay correlated.
    """
    chains = _as_chains(draws)
    length = chains.shape[1]
    if not _varies(chains):
        return np.ones(length)
    deviations = chains - chains.mean()
    modes = np.fft.rfft(deviations / np.abs(deviations).max(), 2 * length)
    covariance = np.fft.irfft(np.sum(np.abs(modes) ** 2, axis=0), 2 * length)[:length]
    return covariance / covariance[0]


def paper_tau(draws: ArrayLike) -> tuple[float, int] | tuple[None, None]:
    """Return τ(M) and the smallest window M ≥ 5 τ(M) (the paper's eq. A.1), if there is one.

    The window closes too early when ρ oscillates, so judge convergence by the ESS instead.
    """
    tau = 2 * np.cumsum(autocorrelation(draws)) - 1
    # The sum over every lag is zero by construction, so the longest windows mean nothing.
    tau = tau[: len(tau) // 2 + 1]
    windows = np.flatnonzero((np.arange(len(tau)) >= _WINDOW_FACTOR * tau) & (tau > 0))
    if len(windows) == 0:
        return None, None
    return float(tau[windows[0]]), int(windows[0])


def summarise(draws: ArrayLike) -> Summary:
    """Return the moments, quantiles and convergence diagnostics of one parameter."""
    chains = _as_chains(draws)
    if chains.size == 0:
        return Summary()
    if not np.isfinite(chains).all():
        return Summary(status="stuck")
    summary = Summary(
        float(chains.mean()),
        float(chains.std(ddof=1)) if chains.size > 1 else None,
        *np.quantile(chains, [0.025, 0.16, 0.5, 0.84, 0.975]).tolist(),
    )
    if chains.shape[1] < _MIN_DRAWS:
        return summary
    if not all(_varies(chain) for chain in chains):
        return replace(summary, status="stuck")

    from arviz_stats.base import array_stats  # Slow to import, and unused by a running chain.

    with np.errstate(divide="ignore", invalid="ignore"):
        ess = _finite(array_stats.ess(chains, method="bulk"))
        ess_tail = _finite(array_stats.ess(chains, method="tail", prob=(0.05, 0.95)))
        r_hat = _finite(array_stats.rhat(_at_least_two(chains), method="rank"))
    enough = ess is not None and ess >= _MIN_ESS and r_hat is not None
    return replace(
        summary,
        ess=ess,
        ess_tail=ess_tail,
        tau=paper_tau(chains)[0],
        r_hat=r_hat,
        status="ok" if enough else "too short",
    )


def _as_chains(draws: ArrayLike) -> np.ndarray:
    chains = np.atleast_2d(np.asarray(draws, dtype=float))
    if chains.ndim != 2:
        raise ValueError(f"Draws must have shape (chain, draw), not {chains.shape}.")
    return chains


def _varies(values: np.ndarray) -> bool:
    return bool(values.size and np.isfinite(values).all() and values.min() < values.max())


def _at_least_two(chains: np.ndarray) -> np.ndarray:
    """Treat a lone chain's halves as two chains, since ArviZ refuses R-hat for one."""
    if len(chains) > 1:
        return chains
    return chains[0, chains.shape[1] % 2 :].reshape(2, -1)


def _finite(value: np.ndarray) -> float | None:
    return float(value) if np.isfinite(value) else None
