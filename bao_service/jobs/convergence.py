"""Summaries of sampled parameters, and the rule that says when there are enough draws."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from bao_kernels.sampling.diagnostics import summarise

MAX_R_HAT = 1.05

Summaries = dict[str, dict[str, Any]]


def summarise_all(draws: Mapping[str, np.ndarray]) -> Summaries:
    """Return the moments, quantiles and diagnostics of each (chain, draw) array."""
    return {name: asdict(summarise(values)) for name, values in draws.items()}


@dataclass(frozen=True)
class StoppingRule:
    """Stop once some parameters all have enough effective samples, and chains that agree."""

    parameters: tuple[str, ...]
    target_ess: float
    max_r_hat: float = MAX_R_HAT

    def met(self, summaries: Summaries) -> bool:
        """Whether the rule holds."""
        return all(self.converged(name, summaries[name]) for name in self.parameters)

    def converged(self, name: str, summary: Mapping[str, Any]) -> bool:
        """Whether one parameter has converged. A nuisance needs only a trustworthy R-hat."""
        if summary["ess"] is None or summary["r_hat"] is None:
            return False
        if name in self.parameters:
            enough = summary["ess"] >= self.target_ess
        else:
            enough = summary["status"] == "ok"
        return enough and summary["r_hat"] < self.max_r_hat
