"""Hamiltonian Monte Carlo with unit mass. Scale the coordinates to give it another."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

DIVERGENCE = 1000.0  # The energy error beyond which a trajectory counts as lost.


class State(NamedTuple):
    position: np.ndarray
    log_density: float
    gradient: np.ndarray
    extra: Any = None  # Whatever else the target computed at this position.
    momentum: np.ndarray | None = None  # As the last transition left it.


Target = Callable[[np.ndarray], State]


# Omelyan, Mryglod and Folk (2003): fourth order, from five gradients. With many unknowns, accuracy
# and not stability limits the step, and this needs a third fewer gradients than second order does.
_OUTER_KICKS = 0.08398315262876693, 0.6822365335719091
_OUTER_DRIFTS = 0.2539785108410595, -0.03230286765269967
_KICKS = (*_OUTER_KICKS, *[0.5 - sum(_OUTER_KICKS)] * 2, *_OUTER_KICKS[::-1])
_DRIFTS = (*_OUTER_DRIFTS, 1 - 2 * sum(_OUTER_DRIFTS), *_OUTER_DRIFTS[::-1])


class Transition(NamedTuple):
    energy_error: float
    steps: int

    @property
    def acceptance(self) -> float:
        return float(np.exp(-max(self.energy_error, 0.0)))

    @property
    def diverging(self) -> bool:
        return self.energy_error >= DIVERGENCE


def hmc_step(
    rng: np.random.Generator,
    state: State,
    target: Target,
    *,
    step_size: float,
    n_steps: int,
    slack: float = 0.0,
    persistence: np.ndarray | float = 0.0,
) -> tuple[State, Transition]:
    """Make one transition. It is exact unless `slack` forgives that much energy error.

    `persistence` is the share of its last momentum that each coordinate keeps (Horowitz 1991).
    Slow modes then travel on across trajectories, instead of diffusing.
    """
    momentum = rng.standard_normal(state.position.shape, state.position.dtype)
    if state.momentum is not None:
        momentum *= np.sqrt(1 - np.square(persistence))
        momentum += persistence * state.momentum
    rejected = state._replace(momentum=-momentum)
    initial_energy = _energy(state, momentum)
    end, error = state, 0.0
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        for steps in range(1, n_steps + 1):
            for kick, drift in zip(_KICKS, _DRIFTS, strict=False):
                momentum += step_size * kick * end.gradient
                end = target(end.position + step_size * drift * momentum)
            momentum += step_size * _KICKS[-1] * end.gradient
            error = _energy(end, momentum) - initial_energy
            if not abs(error) < DIVERGENCE + slack:
                return rejected, Transition(DIVERGENCE + slack, steps)
    accepted = error < slack + rng.exponential()
    return (end._replace(momentum=momentum) if accepted else rejected), Transition(error, n_steps)


def _energy(state: State, momentum: np.ndarray) -> float:
    return float(np.square(momentum).sum(dtype=float)) / 2 - state.log_density
