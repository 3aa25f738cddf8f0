"""Mean spectra of mock catalogues as a function of β, from few mocks.

The paper averages 500 independent mocks at each β. Here amplitudes are fixed and phases come in
opposite pairs (Angulo and Pontzen 2016). All β share those phases, and most of their tracers, so a
few pairs give the change with β. The other pairs set the level, and run at one β only.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np

from bao_kernels.cosmology import WiggleTemplate
from bao_kernels.forward import ForwardModel
from bao_kernels.measure import MockTemplates, StandardAnalysis
from bao_kernels.mocks.poisson import poisson_catalogue

# Given a name for one pair and the function that computes it, returns that pair's spectra.
Cache = Callable[[str, Callable[[], np.ndarray]], np.ndarray]

_PHASE_STEP = 1.1  # Radians of the last wiggle between nodes, which a spline follows to 1%.
_LEVEL, _SHAPE = 1, 2  # Streams of random numbers, apart from those of any mock that is fitted.


def template_betas(bounds: tuple[float, float], k_max: float, bao_scale: float) -> np.ndarray:
    """Return values of β that are close enough for the templates to be interpolated."""
    steps = ceil((bounds[1] - bounds[0]) * k_max * bao_scale / _PHASE_STEP)
    return np.linspace(*bounds, max(steps, 4) + 1)


@dataclass(frozen=True, eq=False)
class TemplateMocks:
    """Mocks like the one to be fitted, whose β is `beta0`, and how they are measured."""

    model: ForwardModel
    template: WiggleTemplate
    analysis: StandardAnalysis
    betas: np.ndarray
    beta0: float
    bias: Mapping[str, float]
    noise_power: float

    def templates(
        self, pairs: int = 64, shape_pairs: int = 4, cache: Cache = lambda _, compute: compute()
    ) -> tuple[MockTemplates, MockTemplates]:
        """Return the templates before and after reconstruction.

        `pairs` run at `beta0`, and `shape_pairs` at all of `betas` and without wiggles.
        """
        k = self.model.modes.shell_k

        def stack(name: str, count: int, stream: int, spectra: list[np.ndarray]) -> np.ndarray:
            pair = partial(self._pair, spectra, stream)
            return np.stack([cache(f"{name}-{i}", partial(pair, i)) for i in range(count)], axis=1)

        varied = [*(self.template.power(k, beta) for beta in self.betas), self.template.smooth(k)]
        shape = stack("shape", shape_pairs, _SHAPE, varied)
        level = stack("level", pairs, _LEVEL, [self.template.power(k, self.beta0)])[:, :, 0]
        return (
            MockTemplates(self.betas, shape[0], self.beta0, level[0]),
            MockTemplates(self.betas, shape[1], self.beta0, level[1]),
        )

    def _pair(self, linear_spectra: list[np.ndarray], stream: int, index: int) -> np.ndarray:
        """Return a pair's mean power: (before and after, linear spectra, bins)."""
        model, modes = self.model, self.model.modes
        rng = np.random.default_rng([index, 0, stream])
        coefficients = model.coefficients(self.bias)
        phases = np.exp(2j * np.pi * rng.random(len(modes)))

        def tracer_field(linear_power: np.ndarray, sign: int) -> np.ndarray:
            operators, _ = model(sign * np.sqrt(linear_power / modes.volume)[modes.shell] * phases)
            return modes.to_grid((coefficients @ operators).astype(np.complex64))

        power = []
        for sign in 1, -1:
            fields = [tracer_field(linear_power, sign) for linear_power in linear_spectra]
            for positions in nested_catalogues(fields, model.box, 1 / self.noise_power, rng):
                measured = self.analysis.spectra(positions, threads=model.workspace.threads)
                power.append([spectrum.power for spectrum in measured])
        return np.reshape(power, (2, len(linear_spectra), 2, -1)).mean(axis=0).swapaxes(0, 1)


def nested_catalogues(
    fields: Sequence[np.ndarray], box: float, density: float, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield what `poisson_catalogue` draws from each field, but with most tracers in common.

    Each is thinned from one catalogue that is as dense as the densest field, cell by cell.
    """
    if len(fields) == 1:
        yield poisson_catalogue(fields[0], box, density, rng)
        return
    rates = np.maximum(1 + np.array(fields), 0)
    rates /= rates.mean(axis=(1, 2, 3), keepdims=True, dtype=float)
    envelope = rates.max(axis=0)
    candidates = poisson_catalogue(envelope - 1, box, density * envelope.mean(dtype=float), rng)
    nodes = np.rint(candidates * (len(envelope) / box)).astype(np.int32)
    cells = np.ravel_multi_index(tuple(nodes.T), envelope.shape, mode="wrap")
    marks = envelope.ravel()[cells] * rng.random(len(cells), np.float32)
    for rate in rates:
        yield np.compress(marks < rate.ravel()[cells], candidates, axis=0)
