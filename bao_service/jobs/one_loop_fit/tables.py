"""The results of CAMB that a fit needs, cached on disk."""

import hashlib
import math
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from bao_kernels import cosmology, one_loop
from bao_kernels.one_loop.interpolation import build_table
from bao_kernels.one_loop.theory import Theory
from bao_service.jobs.progress import Observer
from bao_service.specs.one_loop_fit import Fiducial
from bao_service.store.cache import cached_arrays
from bao_service.store.formats import Arrays

# Tables reach at least this far, so that the fits of a usual scan share one.
_SHORTEST_REACH = 0.35


def term_table(theory: Theory, bounds: np.ndarray, k_max: float, observer: Observer) -> Arrays:
    """Return the interpolation table over the prior."""
    reach = max(_SHORTEST_REACH, math.ceil(10 * k_max - 0.5) / 10 + 0.05)

    def compute() -> Arrays:
        observer.note("Tabulating CAMB and the loop terms over the prior, once.")
        return build_table(theory, bounds, reach)

    return cached_arrays("one_loop", _key(theory, bounds.tolist(), reach), compute)


def fiducial_amplitude(theory: Theory, fiducial: Fiducial) -> float:
    """Return 10⁹ A_s."""
    if fiducial.sigma8 is None:
        assert fiducial.As_1e9
        return fiducial.As_1e9
    today = replace(theory, redshift=0.0, damping=None)
    unit = today.cosmology(fiducial.h, fiducial.omega_c, 1.0)
    known = cached_arrays(
        "one_loop", _key(today, unit), lambda: {"sigma8": np.array(today.linear(unit).sigma8)}
    )
    return float(fiducial.sigma8 / known["sigma8"]) ** 2


def _key(theory: Theory, *settings: object) -> tuple[object, ...]:
    digest = hashlib.sha256(np.array(theory.correction or ()).tobytes())
    for package in (cosmology, one_loop):
        for source in sorted(Path(package.__path__[0]).glob("*.py")):
            digest.update(source.read_bytes())
    return replace(theory, correction=None), settings, version("camb"), digest.hexdigest()
