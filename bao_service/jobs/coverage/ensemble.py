"""Draw any mock of a coverage job, and hand it to the code that reads a user's own data."""

import sys
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bao_kernels.cosmology import LinearSpectrum, WiggleTemplate, named_scales
from bao_kernels.forward import ForwardModel
from bao_kernels.inference import FieldLevelPosterior
from bao_kernels.inference.predictive import draw_data, draw_parameters
from bao_kernels.measure import Overdensity, power_spectrum
from bao_kernels.mocks import empty_fraction, poisson_catalogue
from bao_service.executors.local import LocalExecutor
from bao_service.jobs import field_level
from bao_service.jobs.coverage.parts import field_level_spec
from bao_service.jobs.field_level.chains import forward_model, posterior_of
from bao_service.jobs.job import Runtime
from bao_service.jobs.mock import draw_mock, growth_rate_of, model_of, truth_of
from bao_service.jobs.progress import Progress
from bao_service.jobs.spectrum import growth_between, template_of
from bao_service.specs.cosmology import Cosmology
from bao_service.specs.coverage import CoverageSpec
from bao_service.specs.field_level import FieldLevelSpec
from bao_service.store.formats import Arrays

_SIGNAL_BAND = [0.07, 0.13]  # h/Mpc: one whole wiggle around 0.1.


class DrawnMock(NamedTuple):
    """A mock's truth, its data, and the field-level job that would analyse them.

    `data` are positions, a grid, or for a draw from the priors packed modes. `rng` is the rest of
    the mock's own stream.
    """

    truth: dict[str, float]
    data: np.ndarray
    facts: dict[str, float]
    job: FieldLevelSpec
    rng: np.random.Generator


class Ensemble:
    """What the mocks of a job share. Files are written to `scratch`, for the readers' sake."""

    def __init__(
        self, spec: CoverageSpec, spectrum: LinearSpectrum, threads: int, scratch: Path
    ) -> None:
        self.spec, self.spectrum, self.threads = spec, spectrum, threads
        self._data_file, table = scratch / "data.npy", scratch / "linear_power.txt"
        np.savetxt(table, np.column_stack([spectrum.k, spectrum.power]))
        cosmology = Cosmology(
            Omega_m=spec.cosmology.Omega_m,
            linear_power=table,
            linear_power_redshift=spec.mock.redshift,
        )
        self._job = field_level_spec(spec, self._data_file).model_copy(
            update={"cosmology": cosmology}
        )

    @cached_property
    def model(self) -> ForwardModel:
        """The model of the analysis."""
        return forward_model(self._job, self.threads)

    def draw(self, index: int) -> DrawnMock:
        """Draw a mock, which depends on nothing but its index and the job's seed."""
        rng = np.random.default_rng(np.random.SeedSequence(self.spec.seed, spawn_key=[index]))
        field_seed, chain_seed = rng.integers(2**63, size=2).tolist()
        job, settings = self._job.model_copy(update={"seed": chain_seed}), self.spec.mock
        if settings.from_priors:
            data, named = draw_data(self._prior, draw_parameters(self._prior, rng), rng)
            return DrawnMock(named, data, {}, job, rng)

        truth = truth_of(settings)
        betas = [rng.uniform(*settings.beta_range or (beta, beta)) for beta in np.ravel(truth.beta)]
        mock = draw_mock(
            settings, self.spec.cosmology, *self._generator, field_seed,
            (betas[0], betas[1]) if settings.line_of_sight else betas[0],
        )  # fmt: skip
        named = named_scales(*betas)
        if (f := growth_rate_of(settings, self.spec.cosmology)) is not None:
            named["f"] = f
        if self.spec.priors.sigma8:
            growth = growth_between(self.spec.cosmology, settings.redshift, 0.0)
            named["sigma8"] = self.spectrum.sigma8 * growth
        if not settings.catalog:
            return DrawnMock(named, mock.grid, {}, job, rng)
        positions = poisson_catalogue(mock.noiseless, settings.box, 1 / truth.noise_power, rng)
        facts = {
            "tracers": len(positions),
            "empty_fraction": empty_fraction(mock.noiseless),
            "n_p": self._signal_to_noise(positions),
        }
        return DrawnMock(named, positions, facts, job, rng)

    def prepared(self, mock: DrawnMock) -> Arrays:
        """Return what a field-level job would prepare from a mock."""
        if self.spec.mock.from_priors:
            return self._exact_inputs(mock.data)
        np.save(self._data_file, mock.data)
        try:
            return field_level.prepare(mock.job, Runtime(_Granted(self.threads), _Unwatched()))
        finally:
            self._data_file.unlink(missing_ok=True)

    def _exact_inputs(self, data_modes: np.ndarray) -> Arrays:
        """Data from the likelihood itself must pass no filter, and need no check."""
        spectrum = self.spectrum
        facts = {
            "k": spectrum.k,
            "power": spectrum.power,
            "sigma8": spectrum.sigma8,
            "bao_scale": spectrum.bao_scale,
            "data_modes": data_modes,
        }
        return {name: np.asarray(value) for name, value in facts.items()}

    @cached_property
    def _prior(self) -> FieldLevelPosterior:
        sampler = self._job.sampler.model_copy(update={"marginalise_bias": False})
        stand_in = self._exact_inputs(np.ones(len(self.model.modes)))
        return posterior_of(self._job.model_copy(update={"sampler": sampler}), stand_in, self.model)

    @cached_property
    def _generator(self) -> tuple[ForwardModel, WiggleTemplate]:
        settings = self.spec.mock
        template = template_of(self.spectrum, settings.wiggles, settings.wiggle_amplitude)
        return model_of(settings, self.threads), template

    def _signal_to_noise(self, positions: np.ndarray) -> float:
        box = self.spec.mock.box
        mesh = int(2 * _SIGNAL_BAND[1] * box / np.pi) + 1
        field = Overdensity.from_catalogue(positions, box, mesh, threads=self.threads)
        measured = power_spectrum(field, edges=_SIGNAL_BAND)
        return float(measured.power[0] / measured.shot_noise[0])


class _Granted(LocalExecutor):
    """The job's memory was checked at its start. A passing shortage must not fail a mock."""

    def available_memory(self) -> int:
        return sys.maxsize


class _Unwatched:
    def note(self, text: str) -> None:
        pass

    def progress(self, progress: Progress) -> None:
        pass
