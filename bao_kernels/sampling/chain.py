"""What a Markov chain offers to the code that runs, stores and resumes it."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np


class Draw(NamedTuple):
    """One iteration of a chain. Every iteration has the same keys, in warm-up too."""

    parameters: dict[str, float]
    stats: dict[str, float]


class Chain(Protocol):
    """A chain whose iterations depend only on its seed, its index and its checkpoint."""

    @property
    def iteration(self) -> int:
        """How many steps were taken, warm-up included."""

    @property
    def warmup(self) -> int:
        """How many of the first steps tune the sampler and are not posterior draws."""

    def step(self) -> Draw:
        """Advance by one iteration."""

    def checkpoint(self) -> dict[str, np.ndarray]:
        """Return all that `restore` needs, as plain numeric arrays."""

    def restore(self, checkpoint: Mapping[str, np.ndarray]) -> None:
        """Continue from a checkpoint, bit for bit as if never interrupted."""
