"""One Markov chain over the field-level posterior, with its warm-up."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.inference import gibbs
from bao_kernels.inference.approach import newton_step
from bao_kernels.inference.checks import check_noise, wiggle_stats
from bao_kernels.inference.coordinates import Coordinates, Extra, Geometry
from bao_kernels.inference.posterior import FieldLevelPosterior, Point
from bao_kernels.inference.start import InitialField, starting_point
from bao_kernels.inference.tuning import field_geometry, joint_geometry, measure_precision
from bao_kernels.sampling import hmc
from bao_kernels.sampling.adaptation import Moments, StepSize
from bao_kernels.sampling.chain import Draw
from bao_kernels.sampling.hmc import Target, Transition, hmc_step

K = dict(
    integrator=hmc.THREE_STAGE,
    length=3.0,
    accept=0.45,
    short=2.0,
    warm=2.5,
    jitter=0.2,
    share=0.7, slack=3, loose=1e-5, last=16,
    approach_accept=0.8,
)
SHORTEST_WARMUP = 20
_SETTLING = 6  # Iterations in which only the field and the noise move.
_MOST_STEPS = 100
_BLOCK = 8
_PROBES = 4


class FieldLevelChain:
    """A `Chain` that tunes itself, and is exact after its warm-up.

    Parameters
    ----------
    seed, index : int
        Together with the iteration, they fix every random number.
    scheme : {"joint", "paper"}
        "joint" moves the field and all parameters in one trajectory. "paper" moves the phases by
        HMC and each parameter by slice sampling. Fixed phases need only the latter.
    warmup : int, optional
        Iterations of warm-up. By default, small problems get more, since they cost little.
    """

    def __init__(
        self,
        posterior: FieldLevelPosterior,
        *,
        seed: int,
        index: int = 0,
        scheme: Literal["joint", "paper"] = "joint",
        warmup: int | None = None,
        initial: InitialField | None = None,
    ) -> None:
        if scheme not in ("joint", "paper"):
            raise InputError(f"The scheme must be 'joint' or 'paper', not {scheme!r}.")
        if warmup is not None and warmup < SHORTEST_WARMUP:
            raise InputError(f"warmup must be at least {SHORTEST_WARMUP}, not {warmup}.")
        self._posterior, self._seed, self._index = posterior, seed, index
        self._scheme, self._initial = scheme, initial
        self._fixed = initial is not None and initial.fixed
        usual = int(np.clip(1600 / len(posterior.modes) ** 0.25, 80, 160))
        self.warmup = warmup or (SHORTEST_WARMUP if self._fixed else usual)
        self.iteration = 0
        self._step_size = StepSize(0.25)
        self._centre = self._resting = self._block = self._moments = Moments.empty()
        self._velocity = np.zeros(len(posterior.bounds))
        self._typical_noise = np.zeros(2)
        self._state: hmc.State | None = None  # Kept from one joint trajectory to the next.
        self._point: Point
        self._geometry: Geometry

    def step(self) -> Draw:
        rng = np.random.default_rng([self._seed, self._index, self.iteration])
        posterior, spent = self._posterior, self._posterior.model.passes
        if self.iteration == 0:
            self._point = starting_point(posterior, rng, self._initial)
        if not self._fixed and self.iteration < self.warmup:
            self._learn(rng)
        if self._fixed:
            extra, transition = self._fixed_phases_step(rng)
        elif self.iteration < 2 * _BLOCK:
            extra, transition = self._settling_step(rng)
        elif self.iteration < self.warmup * K['share']:
            extra, transition = self._approach_step(rng)
        else:
            extra, transition = self._exact_step(rng)
        self.iteration += 1
        if 3 < self.iteration < self.warmup:
            self._block = self._block.including(self._point.delta)
        self._typical_noise += (
            self._point.parameters[posterior.noise] - self._typical_noise
        ) / min(self.iteration, 10)
        if self.iteration > _SETTLING:
            check_noise(posterior, self._typical_noise)
        if self.iteration > self.warmup:
            self._moments = self._moments.including(self.field())
        stats = {
            "lp": posterior.log_density(self._point),
            "acceptance_rate": transition.acceptance,
            "diverging": float(transition.diverging),
            "energy_error": transition.energy_error,
            "step_size": self._step_size.value,
            "n_steps": float(transition.steps),
            "gradients": (posterior.model.passes - spent) / 2,
            **wiggle_stats(posterior, extra, self._geometry, self._fixed),
        }
        return Draw(posterior.report(self._point, rng), stats)

    def field(self) -> np.ndarray:
        """Return the current linear field, at the data's redshift, on the smallest grid."""
        return self._posterior.modes.to_grid(self._point.delta).astype(np.float32)

    def moments(self) -> tuple[int, np.ndarray, np.ndarray]:
        """Return the number of draws after warm-up, and the mean and variance of `field`."""
        zeros = np.zeros((self._posterior.modes.grid_size,) * 3, np.float32)
        return self._moments.draws, zeros + self._moments.mean, zeros + self._moments.variance

    def checkpoint(self) -> dict[str, np.ndarray]:
        saved = {
            "iteration": self.iteration,
            "velocity": self._velocity,
            "noise": self._typical_noise,
        }
        for name in _RECORDS if self.iteration else ():
            saved |= {f"{name}.{key}": x for key, x in getattr(self, f"_{name}")._asdict().items()}
        if self._state is not None:
            saved["position"] = self._state.position
        return {key: np.asarray(value) for key, value in saved.items()}

    def restore(self, checkpoint: Mapping[str, np.ndarray]) -> None:
        self.iteration = int(checkpoint["iteration"])
        self._velocity, self._typical_noise = (
            np.array(checkpoint["velocity"]),
            np.array(checkpoint["noise"]),
        )
        for name, record in _RECORDS.items() if self.iteration else ():
            values = (checkpoint[f"{name}.{key}"] for key in record._fields)
            setattr(self, f"_{name}", record(*(x.item() if x.ndim == 0 else x for x in values)))
        self._state = None
        if "position" in checkpoint:
            self._state = Coordinates(self._posterior, self._geometry)(checkpoint["position"])

    def _fixed_phases_step(self, rng: np.random.Generator) -> tuple[Extra, Transition]:
        if self.iteration < self.warmup:
            self._geometry = field_geometry(self._point, self._precision(rng))
        self._slice_parameters(rng)
        _, state = self._field_target()
        return state.extra, Transition(0.0, 0)

    def _settling_step(self, rng: np.random.Generator) -> tuple[Extra, Transition]:
        posterior = self._posterior
        self._point = gibbs.update_bias(posterior, self._point, rng)
        if self.iteration >= _BLOCK:
            self._point = gibbs.update_beta_at_fixed_field(posterior, self._point, rng)
        if self.iteration < 3 or self.iteration % 4 == 0:
            self._geometry = field_geometry(self._point, self._precision(rng))
        target, state = self._field_target()
        state, transition = self._trajectory(rng, state, target, K["short"], 0.01 * len(posterior.modes))
        self._adapt(transition.energy_error, 0.5 + len(posterior.modes) * K["loose"] * max(1, 8 - self.iteration) ** 2, 1)
        return state.extra, transition

    def _approach_step(self, rng: np.random.Generator) -> tuple[Extra, Transition]:
        posterior = self._posterior
        self._point = gibbs.update_beta_at_fixed_field(posterior, self._point, rng)
        target, state = self._field_target()
        state, transition = self._trajectory(rng, state, target, K["short"], K["slack"])
        self._adapt(transition.energy_error, K['approach_accept'], 4)
        coordinates = Coordinates(posterior, self._geometry)
        parameters, self._velocity = newton_step(coordinates, state.extra, self._velocity)
        self._point, _ = posterior(coordinates.carry(self._point, parameters)[0], parameters)
        return state.extra, transition

    def _exact_step(self, rng: np.random.Generator) -> tuple[Extra, Transition]:
        tuning = self.iteration < self.warmup
        length = K["warm"] if tuning else K["length"]
        if self._scheme == "paper":
            self._slice_parameters(rng)
            target, state = self._field_target()
            state, transition = self._trajectory(rng, state, target, length)
        else:
            target = Coordinates(self._posterior, self._geometry)
            state = self._state or target(target.position(self._point))
            state, transition = self._trajectory(rng, state, target, length)
            self._state = state
        if tuning:
            self._adapt(transition.energy_error, K['accept'], 100)
        return state.extra, transition

    def _adapt(self, energy_error: float, wanted: float, memory: int) -> None:
        self._step_size = self._step_size.adapted(energy_error, wanted, memory)

    def _learn(self, rng: np.random.Generator) -> None:
        if self.iteration % _BLOCK == 0 and self.iteration > 0:
            old, new = self._centre, self._resting
            keep = min(old.draws, self.iteration // 4)
            if new.draws:
                total = keep + new.draws
                self._centre = Moments(total, old.mean * (keep / total) + new.mean * (new.draws / total), 0.0)
                if self.iteration <= self.warmup - K["last"]:
                    self._learn_geometry(rng)
            self._resting, self._block = self._block, Moments.empty()

    def _slice_parameters(self, rng: np.random.Generator) -> None:
        posterior, precision = self._posterior, self._geometry.precision
        self._point = gibbs.update_at_fixed_operators(posterior, self._point, rng)
        self._point = gibbs.update_spectrum_at_fixed_phases(posterior, self._point, rng, precision)

    def _field_target(self) -> tuple[Target, hmc.State]:
        coordinates = Coordinates(self._posterior, self._geometry)
        target = partial(coordinates, parameters=self._point.parameters)
        return target, target(coordinates.field_position(self._point))

    def _trajectory(
        self,
        rng: np.random.Generator,
        state: hmc.State,
        target: Target,
        length: float,
        slack: float = 0.0,
    ) -> tuple[hmc.State, Transition]:
        step_size = self._step_size.value * len(K["integrator"].drifts) / 3
        steps = round(length * rng.uniform(1 - K["jitter"], 1 + K["jitter"]) / step_size)
        state, transition = hmc_step(
            rng,
            state,
            target,
            step_size=step_size,
            n_steps=min(max(steps, 1), _MOST_STEPS),
            slack=slack,
            integrator=K["integrator"],
        )
        self._point = state.extra.point
        return state, transition

    def _precision(self, rng: np.random.Generator) -> np.ndarray:
        return measure_precision(self._posterior, self._point, rng, _PROBES)

    def _learn_geometry(self, rng: np.random.Generator) -> None:
        self._geometry = joint_geometry(
            self._posterior, self._point, self._centre.mean, self._precision(rng)
        )
        self._state = None


_RECORDS = {
    "point": Point,
    "geometry": Geometry,
    "step_size": StepSize,
    "centre": Moments, "resting": Moments, "block": Moments,
    "moments": Moments,
}
