"""What a chain learns as it runs: a step size, and running moments."""

from typing import Any, NamedTuple, Self

import numpy as np


class StepSize(NamedTuple):
    """Stochastic approximation of the step size that gives a wanted acceptance rate."""

    value: float
    updates: float = 0

    def adapted(self, energy_error: float, acceptance: float) -> "StepSize":
        # In equilibrium the rate is twice the chance of a negative error, so it is the mean of
        # this even function. Unlike the usual estimate, it also shrinks a step that gains energy.
        estimate = 2 / (1 + np.exp(min(abs(energy_error), 50.0)))
        gain = 2.0 / (self.updates + 4)
        change = np.exp(gain * (estimate - acceptance))
        return StepSize(float(self.value * change), self.updates + 1)


class Moments(NamedTuple):
    """Welford's running mean and sum of squared deviations."""

    draws: int
    mean: Any
    scatter: Any

    @classmethod
    def empty(cls) -> Self:
        return cls(0, 0.0, 0.0)

    def including(self, draw: np.ndarray) -> "Moments":
        draws, deviation = self.draws + 1, draw - self.mean
        scatter = self.scatter + np.abs(deviation) ** 2 * (self.draws / draws)
        return Moments(draws, draw - deviation * (self.draws / draws), scatter)

    @property
    def variance(self) -> np.ndarray:
        return self.scatter / max(self.draws - 1, 1)
