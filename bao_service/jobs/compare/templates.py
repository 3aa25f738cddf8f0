"""The mock templates of a comparison, kept pair by pair in the user's cache."""

import hashlib
import inspect
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version

import numpy as np
from platformdirs import user_cache_path

from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.measure import MockTemplates, StandardAnalysis
from bao_kernels.mocks.templates import TemplateMocks
from bao_service.jobs.job import Job
from bao_service.jobs.mock import model_of, truth_of
from bao_service.jobs.progress import Progress, Task
from bao_service.jobs.spectrum import template_of
from bao_service.specs.compare import CompareSpec
from bao_service.store.formats import DamagedError, encode_arrays, read_arrays


def cached_templates(
    job: Job, spec: CompareSpec, spectrum: LinearSpectrum, analysis: StandardAnalysis
) -> tuple[MockTemplates, MockTemplates]:
    """Return the templates before and after reconstruction. They do not depend on the seed."""
    assert spec.mock
    truth, betas = truth_of(spec.mock), job.prepared["mock/betas"]
    assert not isinstance(truth.beta, tuple), "redshift space has no templates"
    mocks = TemplateMocks(
        model_of(spec.mock, job.runtime.executor.cores),
        template_of(spectrum, spec.mock.wiggles, spec.mock.wiggle_amplitude),
        analysis, betas, truth.beta, truth.bias, truth.noise_power,
    )  # fmt: skip
    settings = spec.mock.model_dump(exclude={"catalog"}), analysis.bias, analysis.recipe
    arrays = [x.tobytes() for x in (spectrum.k, spectrum.power, betas, analysis.edges)]
    code = version("baofield"), inspect.getsource(sys.modules[TemplateMocks.__module__])
    key = hashlib.sha256(repr((settings, arrays, code)).encode()).hexdigest()
    folder = user_cache_path("baofield") / "templates" / key
    total = 2 * (spec.fit.pairs + spec.fit.shape_pairs * (len(betas) + 1))
    done, seconds_each = 0, None

    def cache(name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        nonlocal done, seconds_each
        try:
            power = read_arrays(folder / f"{name}.npz")["power"]
        except DamagedError, OSError:
            started = time.monotonic()
            power = compute()
            seconds_each = (time.monotonic() - started) / (2 * power.shape[1])
            with suppress(OSError):  # A read-only home only costs the time.
                folder.mkdir(parents=True, exist_ok=True)
                partial = folder / uuid.uuid4().hex
                partial.write_bytes(encode_arrays({"power": power}))
                partial.replace(folder / f"{name}.npz")
        done += 2 * power.shape[1]
        left = seconds_each and seconds_each * (total - done)
        job.report_progress(Progress([Task("templates", "mocks", done, total, {})], {}, left))
        return power

    return mocks.templates(spec.fit.pairs, spec.fit.shape_pairs, cache)
