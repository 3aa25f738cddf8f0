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


Target = Callable[[np.ndarray], State]


class Integrator(NamedTuple):
    """A splitting scheme: kick, drift, kick, ..., kick, as fractions of a step."""

    kicks: tuple[float, ...]
    drifts: tuple[float, ...]


def _symmetric(kicks: list[float], drifts: list[float], stages: int) -> Integrator:
    """Complete the outer coefficients of a palindromic scheme, so that each kind sums to 1."""

    def complete(outer: list[float], count: int) -> tuple[float, ...]:
        middle = count - 2 * len(outer)
        return (*outer, *[(1 - 2 * sum(outer)) / middle] * middle, *reversed(outer))

    return Integrator(complete(kicks, stages + 1), complete(drifts, stages))


LEAPFROG = _symmetric([], [], 1)
TWO_STAGE = _symmetric([0.1931833275037836], [], 2)
# Blanes, Casas and Sanz-Serna 2014.
THREE_STAGE = _symmetric([0.11888010966548], [0.29619504261126], 3)
FOUR_STAGE = _symmetric([0.071353913450279725904, 0.268548791161230105820], [0.1916678], 4)
FIVE_STAGE = _symmetric(
    [0.08398315262876693, 0.6822365335719091], [0.2539785108410595, -0.03230286765269967], 5
)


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
    integrator: Integrator = THREE_STAGE,
    slack: float = 0.0,
) -> tuple[State, Transition]:
    """Make one transition. It is exact unless `slack` forgives that much energy error."""
    momentum = rng.standard_normal(state.position.shape, state.position.dtype)
    initial_energy = _energy(state, momentum)
    end, error = state, 0.0
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        for steps in range(1, n_steps + 1):
            for kick, drift in zip(integrator.kicks, integrator.drifts, strict=False):
                momentum += step_size * kick * end.gradient
                end = target(end.position + step_size * drift * momentum)
            momentum += step_size * integrator.kicks[-1] * end.gradient
            error = _energy(end, momentum) - initial_energy
            if not abs(error) < DIVERGENCE + slack:
                return state, Transition(DIVERGENCE + slack, steps)
    accepted = error < slack + rng.exponential()
    return (end if accepted else state), Transition(error, n_steps)


def _energy(state: State, momentum: np.ndarray) -> float:
    return float(np.square(momentum).sum(dtype=float)) / 2 - state.log_density
