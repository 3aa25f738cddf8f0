"""Turn what chains say of themselves, and their draws so far, into progress."""

import math
from collections.abc import Mapping
from statistics import fmean

import numpy as np

from bao_service.jobs.convergence import Summaries, summarise_all
from bao_service.jobs.progress import Diagnostics, Progress, Task
from bao_service.jobs.rounds import Rounds
from bao_service.jobs.throttle import Throttle
from bao_service.store.chain import ChainFolder

_SHOWN_DIAGNOSTICS = ("mean", "ess", "tau", "r_hat")


class ChainProgress:
    """The running diagnostics of a job's chains, pooled and one by one."""

    def __init__(
        self, chains: list[ChainFolder], workers: int, target_ess: float, expected_draws: int
    ) -> None:
        self._chains, self._workers, self._target_ess = chains, workers, target_ess
        self._expected_draws = expected_draws
        self._pooled: Diagnostics = {}
        self._separate: list[Diagnostics] = [{} for _ in chains]
        self._separating = Throttle(seconds=0, share=0.01)

    def update(self, draws: Mapping[str, np.ndarray], summaries: Summaries, final: bool) -> None:
        """Take the (chain, draw) values of the parameters that decide, and their summaries."""
        self._pooled = _shown(summaries)
        if ess := min((summary["ess"] or 0 for summary in summaries.values()), default=0):
            chains, length = next(iter(draws.values())).shape
            self._expected_draws = math.ceil(length * self._target_ess / min(ess, chains * length))
        if final or self._separating.due:
            with self._separating.doing():
                self._separate = [
                    _shown(summarise_all({name: rows[chain.index] for name, rows in draws.items()}))
                    for chain in self._chains
                ]

    def current(self, rounds: Rounds, finished: bool) -> Progress:
        """Return the progress, supposing that the ESS grows in proportion to the draws."""
        expected = max(rounds.end_after(rounds.warmup + self._expected_draws - 1), rounds.pending)
        end = rounds.pending if finished else expected
        tasks = [self._task(chain, rounds.warmup, end, finished) for chain in self._chains]
        left = [task.seconds_left for task in tasks if task.seconds_left is not None]
        seconds_left = max(*left, fmean(left) * len(tasks) / self._workers) if left else None
        return Progress(tasks, self._pooled, seconds_left, rounds.warmup)

    def _task(self, chain: ChainFolder, warmup: int, end: int, finished: bool) -> Task:
        figures = chain.activity()
        iteration = figures.pop("iteration", 0)
        done = end if finished else min(iteration, end)
        if finished or not done:
            phase = "finished" if finished else "starting"
        else:
            phase = "warm-up" if done < warmup else "sampling"
        pace = figures.get("step_seconds")
        return Task(
            name=f"chain {chain.index}",
            phase=phase,
            done=done,
            expected=end,
            figures=figures,
            draws=max(0, done - warmup),
            parameters=self._separate[chain.index],
            seconds_left=None if pace is None else (end - done) * pace,
        )


def _shown(summaries: Summaries) -> Diagnostics:
    return {
        name: {key: summary[key] for key in _SHOWN_DIAGNOSTICS}
        for name, summary in summaries.items()
    }
