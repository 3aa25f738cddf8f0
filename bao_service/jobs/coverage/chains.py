"""Run the chains of one mock to their stopping rule, in this process."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from bao_kernels.sampling.chain import Chain
from bao_service.jobs.convergence import StoppingRule, summarise_all
from bao_service.jobs.rounds import Rounds
from bao_service.jobs.sampling import Samples
from bao_service.store.formats import Arrays


class Keeper(Protocol):
    """Keeps a long mock from being lost."""

    def saved(self) -> Arrays:
        """Return the newest checkpoint, or nothing."""

    def offer(self, iteration: int, checkpoint: Callable[[], Arrays]) -> None:
        """Hear of a finished iteration, and save it if that is due."""


def run_chains(
    chains: Sequence[Chain], rounds: Rounds, rule: StoppingRule, keeper: Keeper
) -> Samples:
    """Step all chains together from any checkpoint, and decide between rounds whether to stop."""
    columns: dict[str, list[list[float]]] = {}  # By name, then iteration, then chain.

    def checkpoint() -> Arrays:
        saved = {f"trace/{key}": np.array(rows) for key, rows in columns.items()}
        for number, chain in enumerate(chains):
            saved |= {f"{number}/{key}": value for key, value in chain.checkpoint().items()}
        return saved

    def samples() -> Samples:
        return Samples({key: np.array(rows).T for key, rows in columns.items()}, rounds.warmup)

    if saved := keeper.saved():
        columns = {key: rows.tolist() for key, rows in _under("trace/", saved).items()}
        for number, chain in enumerate(chains):
            chain.restore(_under(f"{number}/", saved))

    rounds = rounds.advanced_past(chains[0].iteration - 1)
    while True:
        while chains[0].iteration < rounds.pending:
            draws = [chain.step() for chain in chains]
            for group, values in zip(draws[0]._fields, zip(*draws, strict=True), strict=True):
                for name in values[0]:
                    columns.setdefault(f"{group}/{name}", []).append([x[name] for x in values])
            keeper.offer(chains[0].iteration, checkpoint)
        if rounds.pending == rounds.last or (rounds.judged and _stops(rule, samples())):
            return samples()
        rounds = rounds.advanced_past(rounds.pending)


def _stops(rule: StoppingRule, samples: Samples) -> bool:
    deciding = {name: x for name, x in samples.parameters().items() if name in rule.parameters}
    draws = deciding[rule.parameters[0]].size  # An antithetic sampler's ESS can exceed them.
    return draws >= rule.target_ess and rule.met(summarise_all(deciding))


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}
