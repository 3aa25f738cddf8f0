"""Rounds of a fixed number of draws, between which stopping is decided.

Chains may run ahead of the round that awaits a decision, so no core idles at a barrier. They keep
a checkpoint at the end of each such round, and the result is read from those of the deciding one.
It therefore never depends on which chain was faster.
"""

from dataclasses import dataclass, replace

ROUNDS_AHEAD = 4
_ALWAYS_JUDGED = 128


@dataclass(frozen=True)
class Rounds:
    """The schedule of a job's chains, counted in iterations unless a name says draws."""

    warmup: int
    round_draws: int
    max_draws: int
    pending: int = 0
    """The end of the first round after which the job might stop."""

    @property
    def last(self) -> int:
        return self.warmup + self.max_draws

    @property
    def horizon(self) -> int:
        """The iteration beyond which chains wait."""
        return min(self.pending + ROUNDS_AHEAD * self.round_draws, self.last)

    @property
    def judged(self) -> bool:
        """Whether the stopping rule is applied to the pending round.

        Diagnostics cost more as chains grow, so long ones are judged every 1 to 2% of their length.
        """
        number = (self.pending - self.warmup) // self.round_draws
        stride = 2 ** (number // _ALWAYS_JUDGED).bit_length()
        return number % stride == 0 or self.pending == self.last

    def end_after(self, iteration: int) -> int:
        """Return the next end of a round. Warm-up has rounds too, for chains to take turns."""
        into_round = (iteration - self.warmup) % self.round_draws
        return min(iteration - into_round + self.round_draws, self.last)

    def advanced_past(self, iteration: int) -> Rounds:
        """Return the schedule once it is known that the job does not stop up to an iteration."""
        return replace(self, pending=self.end_after(max(iteration, self.warmup)))

    def undecided(self) -> list[int]:
        """Return the ends of rounds that chains can have reached and the job may yet stop at."""
        return [*range(self.pending, self.horizon, self.round_draws), self.horizon]

    def worth_keeping(self, checkpoints: list[int]) -> list[int]:
        """Return the checkpoints that a decision needs, and those to fall back on."""
        fallback = [iteration for iteration in checkpoints if iteration < self.pending][-1:]
        return fallback + self.undecided() + checkpoints[-2:]
