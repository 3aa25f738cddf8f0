"""Measure a chain's peak memory: `python benchmarks/memory.py [BOX CUTOFF]`

At this size a whole warm-up takes hours. So the chain skips to one iteration of each phase, with
trajectories of one step, and is checkpointed after each. The data are noise.
"""

import resource
import sys

import numpy as np

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.forward import ForwardModel
from bao_kernels.inference import FieldLevelChain, FieldLevelPosterior
from bao_kernels.inference import chain as chain_module
from bao_kernels.inference.warmup import BLOCK, SETTLED, LaggedMean
from bao_service.jobs.spectrum import PAPER_TABLE
from bao_service.readers import read_linear_power
from bao_service.store.formats import encode_arrays


def main(box=3200.0, cutoff=0.2):
    model = ForwardModel(box, cutoff)
    modes, template = model.modes, DilatedWiggles(read_linear_power(PAPER_TABLE, redshift=0.0)[0])
    amplitude = np.sqrt((template.power(modes.shell_k, 1.0) + 1000) / modes.volume)[modes.shell]
    data = (amplitude * modes.white_noise(np.random.default_rng(0))).astype(np.complex64)
    chain = FieldLevelChain(FieldLevelPosterior(model, data, template), seed=0)
    chain_module._MOST_STEPS = 1
    for iteration in 0, SETTLED, chain.warmup:
        if iteration == SETTLED:
            half = chain._point.delta / 2
            chain._centre = LaggedMean(half, BLOCK, half.copy(), half.copy())
        chain.iteration = iteration
        chain.step()
        encode_arrays(chain.checkpoint())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"L = {box:g}, Λ = {cutoff:g}: {2 * len(modes):,} unknowns, {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
