"""What a chain learns as it runs: a step size, and running moments."""

from typing import Any, NamedTuple, Self

import numpy as np


class StepSize(NamedTuple):
    """Stochastic approximation of the step size that gives energy errors of a wanted size."""

    value: float
    updates: int = 0

    def adapted(self, energy_error: float, wanted: float, memory: int) -> StepSize:
        """Learn from one trajectory, weighing at most `memory` earlier ones against it.

        Unlike the acceptance rate, the size of the error still tells how far off a very short step
        is, and also shrinks a step that gains probability.
        """
        updates = min(self.updates, memory)
        excess = min(np.sqrt(abs(energy_error) / wanted) - 1, 2.0)
        return StepSize(float(self.value * np.exp(-0.8 * excess / (updates + 3))), updates + 1)


class Moments(NamedTuple):
    """Welford's running mean and sum of squared deviations."""

    draws: int
    mean: Any
    scatter: Any

    @classmethod
    def empty(cls) -> Self:
        return cls(0, 0.0, 0.0)

    def including(self, draw: np.ndarray) -> Moments:
        draws, deviation = self.draws + 1, draw - self.mean
        scatter = self.scatter + np.abs(deviation) ** 2 * (self.draws / draws)
        return Moments(draws, draw - deviation * (self.draws / draws), scatter)

    @property
    def variance(self) -> np.ndarray:
        return self.scatter / max(self.draws - 1, 1)
