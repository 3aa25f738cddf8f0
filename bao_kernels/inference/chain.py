"""One Markov chain over the field-level posterior, with its warm-up."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.inference import gibbs
from bao_kernels.inference import warmup as schedule
from bao_kernels.inference.checks import NoiseMonitor, wiggle_stats
from bao_kernels.inference.coordinates import Coordinates, Extra, Geometry
from bao_kernels.inference.posterior import FieldLevelPosterior, Point
from bao_kernels.inference.start import InitialField, phases_of, starting_point
from bao_kernels.inference.tuning import field_geometry, joint_geometry, measure_precision
from bao_kernels.inference.warmup import BLOCK, SETTLED, LaggedMean, newton_step
from bao_kernels.sampling.adaptation import Moments, StepSize
from bao_kernels.sampling.chain import Draw
from bao_kernels.sampling.hmc import State, Target, Transition, hmc_step

# Trajectory lengths, where a well-scaled mode has the period 2 pi. Each is drawn from its range,
# so that no mode keeps returning to where it was.
_LENGTHS, _WARMUP_LENGTHS = (2.4, 4.0), (1.6, 2.8)
# With many modes and a rigid spectrum, beta swings almost freely. The usual lengths would mirror it
# about its mean, and say little about its width.
_FREE_LENGTHS, _MANY_UNKNOWNS = (1.9, 3.1), 100_000
_MOST_STEPS = 60
_LONGEST_STEP = 1.3  # Stays stable where the curvature is twice the highest met in warm-up.
# The curvature of sampled coefficients is inversely proportional to the noise. A longer step would
# keep a small box's chain out of its tail of low noise.
_LONGEST_STEP_WITH_BIAS = 0.65
_STEP_FACTORS_WITH_BIAS = 1.0, 0.4  # Even so, only the shorter steps get far into that tail.
_PERSISTENCE = 0.75  # Of the momenta, except those of the BAO scales, which are not slow.
_STREAM = 1  # Seeds are padded with zeros, so without it a chain could repeat a mock's numbers.
_ENERGY_ERROR = 0.25  # Typical size; the acceptance rate is then near 0.85.

_RECORDS = {
    "point": Point,
    "geometry": Geometry,
    "step_size": StepSize,
    "centre": LaggedMean,
    "moments": Moments,
    "noise": NoiseMonitor,
}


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
        Iterations of warm-up, in place of a default that depends on the problem's size.
    starting_noise : float, optional
        The noise power to start from, in place of a random share of the data's power.
    rescaled_fields : bool
        Whether `field` and `moments` keep the smooth rescaling, which is otherwise divided out.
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
        starting_noise: float | None = None,
        rescaled_fields: bool = False,
    ) -> None:
        if scheme not in ("joint", "paper"):
            raise InputError(f"The scheme must be 'joint' or 'paper', not {scheme!r}.")
        if warmup is not None and warmup < schedule.SHORTEST:
            raise InputError(f"warmup must be at least {schedule.SHORTEST}, not {warmup}.")
        if initial is not None:
            phases_of(posterior, initial)  # Refuses a wrong field before any work.
        self._posterior, self._seed, self._index = posterior, seed, index
        self._scheme, self._rescaled_fields = scheme, rescaled_fields
        self._start = partial(
            starting_point, posterior, initial=initial, noise_power=starting_noise
        )
        self._fixed = initial is not None and initial.fixed
        self._unknowns = 2 * len(posterior.modes)
        self.warmup = warmup or (
            SETTLED if self._fixed else schedule.default_length(self._unknowns)
        )
        free = self._unknowns > _MANY_UNKNOWNS and not posterior.priors.rescale_terms
        self._lengths = _FREE_LENGTHS if free else _LENGTHS
        self.iteration = 0
        self._step_size, self._centre = StepSize(0.5), LaggedMean()
        self._moments, self._noise = Moments.empty(), NoiseMonitor()
        self._velocity = np.zeros(len(posterior.bounds))
        self._state: State | None = None  # Kept from one joint trajectory to the next.
        self._point: Point
        self._geometry: Geometry

    def step(self) -> Draw:
        """Advance by one iteration."""
        rng = np.random.default_rng([self._seed, self._index, self.iteration, _STREAM])
        posterior, passes = self._posterior, self._posterior.model.passes
        step_size = self._step_size.value
        if self.iteration == 0:
            self._point = self._start(rng)
        if self._fixed:
            extra, transition = self._fixed_phases_step(rng)
        elif self.iteration < self.warmup:
            extra, transition = self._warmup_step(rng)
        else:
            extra, transition = self._exact_step(rng, self._lengths)
        if self.iteration >= self.warmup:
            self._moments = self._moments.including(self.field())
        if self.iteration >= SETTLED and not self._fixed:
            self._noise = self._noise.checked(posterior, self._point)
        self.iteration += 1
        stats = {
            "lp": posterior.log_density(self._point),
            "acceptance_rate": transition.acceptance,
            "diverging": float(transition.diverging),
            "energy_error": transition.energy_error,
            "step_size": step_size,
            "n_steps": float(transition.steps),
            "gradients": (posterior.model.passes - passes) / 2,
            **wiggle_stats(posterior, extra, self._geometry, self._fixed),
        }
        return Draw(posterior.report(self._point, rng), stats)

    def field(self) -> np.ndarray:
        """Return the current linear field, at the data's redshift, on the smallest grid."""
        posterior, point = self._posterior, self._point
        delta = point.delta if self._rescaled_fields else posterior.fiducial_field(point)
        return posterior.modes.to_grid(delta).astype(np.float32)

    def moments(self) -> tuple[int, np.ndarray, np.ndarray]:
        """Return the number of draws after warm-up, and the mean and variance of `field`."""
        zeros = np.zeros((self._posterior.modes.grid_size,) * 3, np.float32)
        return self._moments.draws, zeros + self._moments.mean, zeros + self._moments.variance

    def checkpoint(self) -> dict[str, np.ndarray]:
        """Return all that `restore` needs."""
        saved = {"iteration": self.iteration, "velocity": self._velocity}
        for name in _RECORDS if self.iteration else ():
            saved |= {f"{name}.{key}": x for key, x in getattr(self, f"_{name}")._asdict().items()}
        if self._state is not None:
            saved |= {"position": self._state.position, "momentum": self._state.momentum}
        return {key: np.asarray(value) for key, value in saved.items()}

    def restore(self, checkpoint: Mapping[str, np.ndarray]) -> None:
        """Continue from a checkpoint, bit for bit as if never interrupted."""
        self.iteration = int(checkpoint["iteration"])
        self._velocity = np.array(checkpoint["velocity"])
        for name, record in _RECORDS.items() if self.iteration else ():
            arrays = (checkpoint[f"{name}.{key}"] for key in record._fields)  # type: ignore[attr-defined]
            setattr(
                self, f"_{name}", record(*(np.array(x) if x.ndim else x.item() for x in arrays))
            )
        self._state = None
        if "position" in checkpoint:
            state = self._coordinates()(np.array(checkpoint["position"]))
            self._state = state._replace(momentum=np.array(checkpoint["momentum"]))

    def _exact_step(
        self, rng: np.random.Generator, lengths: tuple[float, float]
    ) -> tuple[Extra, Transition]:
        if self._scheme == "paper":
            self._slice_parameters(rng)
            state, transition = self._trajectory(rng, *self._field_start(), lengths)
        else:
            target = self._coordinates()
            start = self._state or target(target.position(self._point))
            state, transition = self._trajectory(rng, target, start, lengths)
            self._state = state
        return state.extra, transition

    def _fixed_phases_step(self, rng: np.random.Generator) -> tuple[Extra, Transition]:
        if self.iteration < self.warmup:
            self._geometry = field_geometry(self._point, self._precision(rng))
        self._slice_parameters(rng)
        return self._field_start()[1].extra, Transition(0.0, 0)

    def _warmup_step(self, rng: np.random.Generator) -> tuple[Extra, Transition]:
        iteration, left = self.iteration, self.warmup - self.iteration
        if iteration < SETTLED and (iteration < 2 or iteration % 4 == 0):
            self._geometry = field_geometry(self._point, self._precision(rng))
        elif iteration % BLOCK == 0 and left >= 2 * BLOCK:
            self._geometry = joint_geometry(
                self._posterior, self._point, self._centre.mean, self._precision(rng)
            )
            self._state = None

        if iteration < SETTLED:
            extra, transition = self._unadjusted_step(rng, slack=0.005 * self._unknowns)
            # While the field is far from equilibrium, its energy error is extensive.
            wanted, memory = 0.5 + 5e-6 * self._unknowns * max(1, BLOCK - iteration) ** 2, 1
        elif iteration < 0.6 * self.warmup:
            extra, transition = self._unadjusted_step(rng, slack=3.0)
            self._point = newton_step(self._posterior, self._coordinates(), extra, self._velocity)
            self._velocity = self._point.parameters - extra.point.parameters
            wanted, memory = 2 * _ENERGY_ERROR, 4
        else:
            extra, transition = self._exact_step(rng, _WARMUP_LENGTHS)
            wanted, memory = _ENERGY_ERROR, BLOCK if left >= 2 * BLOCK else self.warmup
        step_size = self._step_size.adapted(transition.energy_error, wanted, memory)
        longest = _LONGEST_STEP if self._posterior.marginalise_bias else _LONGEST_STEP_WITH_BIAS
        self._step_size = step_size._replace(value=min(step_size.value, longest))
        wanted_later = left > 2 * BLOCK
        self._centre = (
            self._centre.including(self._point.delta, iteration) if wanted_later else LaggedMean()
        )
        return extra, transition

    def _unadjusted_step(self, rng: np.random.Generator, slack: float) -> tuple[Extra, Transition]:
        self._point = gibbs.update_bias(self._posterior, self._point, rng)
        if self.iteration >= BLOCK:
            self._point = gibbs.update_beta_at_fixed_field(self._posterior, self._point, rng)
        state, transition = self._trajectory(rng, *self._field_start(), _WARMUP_LENGTHS, slack)
        return state.extra, transition

    def _slice_parameters(self, rng: np.random.Generator) -> None:
        posterior, precision = self._posterior, self._geometry.precision
        self._point = gibbs.update_at_fixed_operators(posterior, self._point, rng)
        self._point = gibbs.update_spectrum_at_fixed_phases(posterior, self._point, rng, precision)

    def _trajectory(
        self, rng: np.random.Generator, target: Target, start: State, lengths: tuple[float, float],
        slack: float = 0.0,
    ) -> tuple[State, Transition]:  # fmt: skip
        step_size = self._step_size.value * rng.uniform(0.9, 1.1)
        small = self._unknowns <= _MANY_UNKNOWNS
        if small and not self._posterior.marginalise_bias and self.iteration >= self.warmup:
            step_size *= float(rng.choice(_STEP_FACTORS_WITH_BIAS))
        steps = int(np.clip(rng.uniform(*lengths) / step_size + rng.random(), 1, _MOST_STEPS))
        persistence = np.full_like(start.position, _PERSISTENCE)
        persistence[self._unknowns :][self._posterior.scales] = 0
        end, transition = hmc_step(
            rng, start, target, step_size=step_size, n_steps=steps, slack=slack,
            persistence=persistence,
        )  # fmt: skip
        self._point = end.extra.point
        return end, transition

    def _field_start(self) -> tuple[Target, State]:
        """Return the target for the field alone, and its state at the current point."""
        coordinates = self._coordinates()
        target = partial(coordinates, parameters=self._point.parameters)
        return target, target(coordinates.field_position(self._point))

    def _coordinates(self) -> Coordinates:
        return Coordinates(self._posterior, self._geometry)

    def _precision(self, rng: np.random.Generator) -> np.ndarray:
        return measure_precision(self._posterior, self._point, rng)
