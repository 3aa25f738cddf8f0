"""Mean spectra of mock catalogues as a function of β, from few mocks.

The paper averages 500 independent mocks at each β. Here three things reduce the scatter instead.
Amplitudes are fixed and phases come in opposite pairs (Angulo and Pontzen 2016). All β share
those phases. And all β share their tracers, as far as their densities allow.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import ceil

import numpy as np

from bao_kernels.cosmology import WiggleTemplate
from bao_kernels.forward import ForwardModel
from bao_kernels.measure.standard import StandardAnalysis
from bao_kernels.mocks.fields import require_operators
from bao_kernels.mocks.poisson import poisson_catalogue

_PHASE_STEP = 1.1  # Radians of the last wiggle between nodes, which a spline follows to 1%.
_STREAM = 1  # Keeps the random numbers apart from those of any mock that is fitted.


def template_betas(bounds: tuple[float, float], k_max: float, bao_scale: float) -> np.ndarray:
    """Return values of β that are close enough for the templates to be interpolated."""
    steps = ceil((bounds[1] - bounds[0]) * k_max * bao_scale / _PHASE_STEP)
    return np.linspace(*bounds, max(steps, 4) + 1)


def template_pair(
    model: ForwardModel,
    template: WiggleTemplate,
    analysis: StandardAnalysis,
    *,
    betas: np.ndarray,
    bias: Mapping[str, float],
    noise_power: float,
    index: int,
) -> np.ndarray:
    """Return the mean spectra of pair number `index`, with the shot noise removed.

    The shape is (2, len(betas) + 1, bins): before and after reconstruction; each β, and then no
    wiggles. A stack of pairs gives the `power` of `MockTemplates`.
    """
    require_operators(model, bias)
    modes, rng = model.modes, np.random.default_rng([index, 0, _STREAM])
    coefficients = np.array([bias.get(name, 0.0) for name in model.operator_names])
    spectra = [template.power(modes.shell_k, beta) for beta in betas]
    amplitudes = np.sqrt(np.array([*spectra, template.smooth(modes.shell_k)]) / modes.volume)
    phases = np.exp(2j * np.pi * rng.random(len(modes)))

    def tracer_field(initial: np.ndarray) -> np.ndarray:
        return modes.to_grid((coefficients @ model(initial)[0]).astype(np.complex64))

    power = []
    for sign in 1, -1:
        fields = [tracer_field(sign * amplitude[modes.shell] * phases) for amplitude in amplitudes]
        for positions in nested_catalogues(fields, model.box, 1 / noise_power, rng):
            measured = analysis.spectra(positions, threads=model.workspace.threads)
            power.append([spectrum.power for spectrum in measured])
    return np.reshape(power, (2, len(amplitudes), 2, -1)).mean(axis=0).swapaxes(0, 1)


def nested_catalogues(
    fields: Sequence[np.ndarray], box: float, density: float, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield what `poisson_catalogue` draws from each field, but with most tracers in common.

    Each is thinned from one catalogue that is as dense as the densest field, cell by cell.
    """
    rates = np.maximum(1 + np.array(fields), 0)
    rates /= rates.mean(axis=(1, 2, 3), keepdims=True, dtype=float)
    envelope = rates.max(axis=0)
    candidates = poisson_catalogue(envelope - 1, box, density * envelope.mean(dtype=float), rng)
    nodes = np.rint(candidates * (len(envelope) / box)).astype(np.int32)
    cells = np.ravel_multi_index(tuple(nodes.T), envelope.shape, mode="wrap")
    marks = envelope.ravel()[cells] * rng.random(len(cells), np.float32)
    for rate in rates:
        yield np.compress(marks < rate.ravel()[cells], candidates, axis=0)
