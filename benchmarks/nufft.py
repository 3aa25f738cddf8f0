"""Time spreading and gathering against finufft and ducc0, on the model's own particles.

    python benchmarks/nufft.py

All run on one thread, with the three weights of the Lagrangian model at L = 2000, Λ = 0.15. The
peers carry two real weights in one complex one, and use the loosest tolerance that is as accurate
as ours. Their time for the same call on one particle (FFT and deconvolution) is subtracted. Our
gather also returns the gradient, and theirs does not.
"""

import timeit

import ducc0
import finufft
import numpy as np

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.forward import ForwardModel
from bao_kernels.forward.lpt import LPT
from bao_kernels.mesh import Deposit, Window
from bao_kernels.native.particles import ParticleGrid
from bao_kernels.native.workspace import Workspace
from bao_service.jobs.spectrum import PAPER_TABLE
from bao_service.readers import read_linear_power


def best(function):
    return min(timeit.repeat(function, number=1, repeat=2))


def with_finufft(angles, shape, tolerance, upsampling):
    options = {"eps": tolerance, "nthreads": 1, "modeord": 1, "upsampfac": upsampling}
    plan = finufft.Plan(1, shape, isign=-1, dtype="complex64", **options)

    def spread(strengths):
        plan.setpts(*angles)  # Particles move at every gradient; the gather reuses their order.
        return [plan.execute(row) for row in strengths]

    return spread, lambda grids: [plan.execute_adjoint(grid) for grid in grids]


def with_ducc(angles, shape, tolerance):
    coordinates, plans = np.ascontiguousarray(angles.T), []
    options = {"epsilon": tolerance, "nthreads": 1, "fft_order": True, "sigma_max": 2.1}

    def spread(strengths):
        plans[:] = [ducc0.nufft.plan(nu2u=True, coord=coordinates, grid_shape=shape, **options)]
        return [plans[0].nu2u(forward=True, points=row) for row in strengths]

    return spread, lambda grids: [plans[0].u2nu(forward=False, grid=grid) for grid in grids]


PEERS = {
    "finufft, upsampling 1.25": lambda *arguments: with_finufft(*arguments, 1.25),
    "finufft, upsampling 2": lambda *arguments: with_finufft(*arguments, 2.0),
    "ducc0": with_ducc,
}


def main():
    model = ForwardModel(2000.0, 0.15)
    modes, size, workspace = model.modes, model.lattice, model.workspace
    template = DilatedWiggles(read_linear_power(PAPER_TABLE, redshift=0.0)[0])
    amplitude = np.sqrt(template.power(modes.k, 1.0) / modes.volume)
    delta = (amplitude * modes.white_noise(np.random.default_rng(0))).astype(np.complex64)
    (positions, weights), _ = LPT(modes, size, 2, workspace)(delta)
    exact = Deposit.nufft(modes, 1e-6, Workspace("double"))(positions)[0][0]

    def error(matter):
        return np.linalg.norm(matter - exact) / np.linalg.norm(exact)

    window = Window.kaiser_bessel(4, modes.reach / size)
    ours = error(Deposit(modes, size, window, workspace)(positions)[0][0])
    grid = ParticleGrid(size, window.coefficients, 2, True, workspace)
    values, slopes = np.empty_like(weights), np.empty_like(positions)
    own = [
        best(lambda: grid.spread(positions, weights)),
        best(lambda: grid.gather(positions, weights, values, slopes)),
    ]
    print("| Code | Error | Spread (s) | Ratio | Gather (s) | Ratio |\n" + "|---" * 6 + "|")
    print(f"| baofield | {ours:.1e} | {own[0]:.3f} | | {own[1]:.3f} | |")

    angles, shape = 2 * np.pi * (positions % 1), (modes.grid_size,) * 3
    strengths = np.array([np.ones(model.particles), weights[0] + 1j * weights[1]], np.complex64)
    for name, peer in PEERS.items():
        for tolerance in 3e-2 * 0.5 ** np.arange(10):
            spread, _ = peer(angles, shape, tolerance)
            theirs = error(spread(strengths[:1])[0][*modes.wavenumbers()] / model.particles)
            if theirs <= ours:
                break
        times = [
            _time(peer(angles[:, p].copy(), shape, tolerance), strengths[:, p].copy())
            for p in (np.s_[:], np.s_[:1])
        ]
        cells = (
            f"{t:.3f} | {t / mine:.1f}" for t, mine in zip(np.subtract(*times), own, strict=True)
        )
        print(f"| {name} | {theirs:.1e} | {' | '.join(cells)} |", flush=True)


def _time(directions, strengths):
    spread, gather = directions
    grids = spread(strengths)
    return best(lambda: spread(strengths)), best(lambda: gather(grids))


if __name__ == "__main__":
    main()
