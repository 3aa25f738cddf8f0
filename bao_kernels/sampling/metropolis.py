"""Random-walk Metropolis-Hastings, whose Gaussian proposal is learnt in pilot rounds."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from bao_kernels.sampling.chain import Draw

LogDensity = Callable[[np.ndarray], float]

_TARGET_ACCEPTANCE = 0.25
_JUMP_SHARE = 0.05


class Schedule(NamedTuple):
    """A draw is the last of `steps` proposals. Warm-up is the pilot rounds and half of one more."""

    steps: int
    pilot_rounds: int
    pilot_draws: int

    @property
    def warmup(self) -> int:
        return self.pilot_rounds * self.pilot_draws + self.pilot_draws // 2


def metropolis_walk(
    rng: np.random.Generator,
    position: np.ndarray,
    log_density: float,
    target: LogDensity,
    offsets: np.ndarray,
) -> tuple[np.ndarray, float, int]:
    """Propose each row of `offsets` in turn; they must come from a symmetric distribution.

    Returns the position after each step, the last log density, and how many were accepted.
    """
    path, accepted = np.empty_like(offsets), 0
    for step, slack in enumerate(rng.exponential(size=len(offsets)).tolist()):
        proposal = position + offsets[step]
        proposed = target(proposal)
        if proposed > log_density - slack:  # False for NaN.
            position, log_density, accepted = proposal, proposed, accepted + 1
        path[step] = position
    return path, log_density, accepted


class MetropolisChain:
    """A `Chain` that starts near one of `peaks`, with that peak's covariance as its first proposal.

    Each pilot round ends by taking its own covariance as the proposal. The proposal's scale adapts
    throughout warm-up, and nothing does afterwards. Some steps add the difference of two peaks,
    so that a chain can cross between them. `describe` names the numbers that are stored.
    """

    def __init__(
        self,
        target: LogDensity,
        describe: Callable[[np.ndarray], dict[str, float]],
        peaks: np.ndarray,
        covariances: np.ndarray,
        schedule: Schedule,
        *,
        seed: int,
        index: int,
    ) -> None:
        self._target, self._describe, self._schedule = target, describe, schedule
        self._key, self._peaks = (seed, index), peaks
        self.iteration, self.warmup = 0, schedule.warmup
        self._position = peaks[index % len(peaks)]
        self._log_density = -math.inf
        self._factor = np.linalg.cholesky(covariances[index % len(peaks)])
        self._restart_tuning()

    def step(self) -> Draw:
        rng = np.random.default_rng([*self._key, self.iteration])
        if not self.iteration:
            self._disperse(rng)
        path, self._log_density, accepted = metropolis_walk(
            rng, self._position, self._log_density, self._target, self._offsets(rng)
        )
        self._position = path[-1]
        self.iteration += 1
        stats = {
            "lp": self._log_density,
            "acceptance_rate": accepted / len(path),
            "step_size": self._scale,
        }
        if self.iteration <= self.warmup:
            self._tune(path, accepted)
        return Draw(self._describe(self._position), stats)

    def checkpoint(self) -> dict[str, np.ndarray]:
        return {
            "counts": np.array([self.iteration, self._accepted]),
            "numbers": np.array([self._log_density, self._scale]),
            "position": self._position,
            "factor": self._factor,
            "moments": self._moments,
        }

    def restore(self, checkpoint: Mapping[str, np.ndarray]) -> None:
        self.iteration, self._accepted = checkpoint["counts"].tolist()
        self._log_density, self._scale = checkpoint["numbers"].tolist()
        self._position, self._factor = checkpoint["position"], checkpoint["factor"]
        self._moments = checkpoint["moments"]

    def _disperse(self, rng: np.random.Generator) -> None:
        """Start wider than the peak, as the Gelman-Rubin test assumes, but inside the support."""
        for spread in 2 * 0.9 ** np.arange(400):
            start = self._position + spread * self._factor @ rng.standard_normal(len(self._factor))
            if math.isfinite(log_density := self._target(start)):
                self._position, self._log_density = start, log_density
                return
        self._log_density = self._target(self._position)

    def _offsets(self, rng: np.random.Generator) -> np.ndarray:
        steps = self._schedule.steps
        # A spread of lengths copes with curved degeneracies better than any one length.
        lengths = self._scale * rng.lognormal(sigma=0.6, size=(steps, 1))
        offsets = lengths * rng.standard_normal((steps, len(self._factor))) @ self._factor.T
        start, end = self._peaks[rng.integers(len(self._peaks), size=(2, steps))]
        return offsets + (rng.random((steps, 1)) < 2 * _JUMP_SHARE) * (end - start)

    def _tune(self, path: np.ndarray, accepted: int) -> None:
        _, rounds, draws = self._schedule
        done, into_round = divmod(self.iteration - 1, draws)
        rate = min(1.0, math.sqrt(len(path) / (into_round + 1)))
        self._scale *= math.exp(rate * (accepted / len(path) - _TARGET_ACCEPTANCE))
        self._accepted += accepted
        rows = np.column_stack([np.ones(len(path)), path - self._peaks[0]])
        self._moments = self._moments + rows.T @ rows
        if into_round == draws - 1 and done < rounds:
            mean = self._moments[0, 1:] / self._moments[0, 0]
            measured = self._moments[1:, 1:] / self._moments[0, 0] - np.outer(mean, mean)
            # The old proposal counts for a few moves, which keeps the new one positive definite.
            old = len(mean) / (len(mean) + self._accepted)
            self._factor = np.linalg.cholesky(
                (1 - old) * measured + old * self._factor @ self._factor.T
            )
            self._restart_tuning()

    def _restart_tuning(self) -> None:
        size = len(self._factor)
        self._scale, self._accepted = 2.38 / math.sqrt(size), 0
        self._moments = np.zeros((size + 1, size + 1))
