"""Time the whole gradient that the default sampler calls, on the cores that this process has.

    python benchmarks/gradient.py BOX CUTOFF {lagrangian,eulerian}

Prints the median seconds per gradient last. Pin it with taskset to compare on equal cores.
"""

import os
import statistics
import sys
import timeit

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # As in a chain's process; read when NumPy loads.

import numpy as np

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.forward import ForwardModel
from bao_kernels.inference import FieldLevelPosterior
from bao_kernels.inference.coordinates import Coordinates
from bao_kernels.inference.start import starting_point
from bao_kernels.inference.tuning import field_geometry, measure_precision
from bao_kernels.mocks import MOCK_A, make_mock
from bao_service.executors.local import LocalExecutor
from bao_service.jobs.spectrum import PAPER_TABLE
from bao_service.readers import read_linear_power


def gradient_of(box, cutoff, bias, threads, **settings):
    """Return a function that evaluates one gradient, at the starting point of a chain."""
    model = ForwardModel(box, cutoff, bias, threads=threads, **settings)
    template = DilatedWiggles(read_linear_power(PAPER_TABLE, redshift=0.0)[0])
    mock = make_mock(
        model, template, beta=1.0, bias={"delta": 1.5}, noise_power=MOCK_A.noise_power, seed=0,
        growth_rate=0.7 if model.in_redshift_space else None,
    )  # fmt: skip
    posterior = FieldLevelPosterior(model, model.modes.from_grid(mock.grid), template)
    rng = np.random.default_rng(0)
    point = starting_point(posterior, rng, None)
    target = Coordinates(posterior, field_geometry(point, measure_precision(posterior, point, rng)))
    position = target.position(point)
    assert np.isfinite(target(position).gradient).all()
    return lambda: target(position)


def median_seconds(function, repeat=9):
    return statistics.median(timeit.repeat(function, number=1, repeat=repeat))


if __name__ == "__main__":
    cores = LocalExecutor(None).cores
    gradient = gradient_of(float(sys.argv[1]), float(sys.argv[2]), sys.argv[3], cores)
    repeat = max(9, int(3 / median_seconds(gradient, 1)))  # A glimpse would catch any passing load.
    print(median_seconds(gradient, repeat))
