"""Time the loop terms against FAST-PT, and a likelihood call against CAMB plus FAST-PT.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/one_loop.py

FAST-PT gets its fastest grid that is accurate to 5e-4 of P_lin, and neither its set-up nor the
interpolation onto and off that grid is timed. Our times include both interpolations.
"""

import time
from collections.abc import Callable
from statistics import median

import camb
import numpy as np
from fastpt import FASTPT
from scipy.interpolate import CubicSpline

from bao_kernels import grpt_power, one_loop_terms
from bao_kernels.cosmology import LinearSpectrum
from bao_kernels.one_loop.bias import BiasModel
from bao_kernels.one_loop.bins import Shells
from bao_kernels.one_loop.covariance import gaussian_covariance
from bao_kernels.one_loop.interpolation import build_table, interpolated_terms
from bao_kernels.one_loop.posterior import Measurement, OneLoopPosterior
from bao_kernels.one_loop.straightened import Straightened
from bao_kernels.one_loop.theory import Theory, term_weights
from bao_service.jobs.spectrum import PAPER_TABLE
from bao_service.specs.one_loop_fit import FlatPriors

SPECTRUM = LinearSpectrum(*np.loadtxt(PAPER_TABLE, unpack=True))
K = np.linspace(0.01, 0.4, 100)
TOLERANCE = 5e-4
THEORY = Theory(0.57, 0.0222, 0.963)


def seconds(call: Callable[[float], object], repeats: int) -> float:
    """Return the median time of a call. Its argument keeps changing, which defeats any cache."""
    times = []
    for factor in np.linspace(0.99, 1.01, repeats + 1).tolist():
        started = time.perf_counter()
        call(factor)
        times.append(time.perf_counter() - started)
    return median(times[1:])


class Peer:
    """FAST-PT on a grid of its own."""

    def __init__(self, points: int, low: float, high: float) -> None:
        self.name = f"{points} points from {low:g} to {high:g}"
        self.k = np.geomspace(low, high, points)
        self.power, self.plan = SPECTRUM(self.k), FASTPT(self.k, n_pad=points // 2)

    def __call__(self, factor: float) -> tuple:
        return self.plan.one_loop_dd_bias_b3nl(factor * self.power, C_window=0.75)

    def terms(self) -> np.ndarray:
        """Return its results at K, in the order and the basis of `one_loop_terms`."""
        loop, _, d1d2, d2d2, d1s2, d2s2, s2s2, sig4, sig3 = self(1.0)
        b1g2 = 2 * d1s2 - 4 / 3 * d1d2 - 9 * sig3
        tidal = [d2s2 - 2 / 3 * d2d2, s2s2 - 4 / 3 * d2s2 + 4 / 9 * d2d2]
        terms = [loop, d1d2, b1g2, (d2d2 - 2 * sig4) / 4, *tidal, 21 / 2 * sig3]
        return CubicSpline(np.log(self.k), terms, axis=1)(np.log(K))


def compare_loops() -> float:
    """Print the times of the loop terms, and return FAST-PT's."""
    reference = Peer(4096, 1e-6, 1e4).terms()

    def error(terms: object) -> float:
        return float(np.max(np.abs(np.subtract(terms, reference)) / SPECTRUM(K)))

    ranges = [(1e-4, 3e2), (1e-4, 1e3), (1e-5, 1e3)]
    peers = [Peer(n, *ends) for n in (192, 256, 320, 384, 512, 768, 1024) for ends in ranges]
    timed = {peer: seconds(peer, 30) for peer in peers if error(peer.terms()) < TOLERANCE}
    peer = min(timed, key=timed.__getitem__)
    ours = seconds(lambda factor: one_loop_terms(SPECTRUM.k, factor * SPECTRUM.power, K), 200)
    our_error = error(list(one_loop_terms(SPECTRUM.k, SPECTRUM.power, K).values()))
    grpt = seconds(lambda factor: grpt_power(SPECTRUM.k, factor * SPECTRUM.power, K), 20)
    print(f"Loop terms at {len(K)} wavenumbers; errors over P_lin, from FAST-PT at 4096 points")
    print(f"  FAST-PT, {peer.name}: {1e3 * timed[peer]:.2f} ms, error {error(peer.terms()):.1e}")
    print(f"  one_loop_terms: {1e3 * ours:.2f} ms, error {our_error:.1e}")
    print(f"  {timed[peer] / ours:.1f} times faster. grpt_power takes {1e3 * grpt:.1f} ms.")
    return timed[peer]


def default_camb(factor: float) -> None:
    """Run CAMB with its own defaults, which are quicker and less accurate than the fit's."""
    parameters = camb.set_params(
        H0=70 * factor, ombh2=0.0222, omch2=0.115, mnu=0, num_massive_neutrinos=0, WantCls=False
    )
    parameters.set_matter_power(redshifts=[0.57], kmax=7.7)
    camb.get_results(parameters).get_matter_power_spectrum(maxkh=10, npoints=512)


def compare_likelihoods(loop_seconds: float) -> None:
    """Print the time of a call for P_gg and P_gm up to k = 0.3, in bins of 2π / 1500."""
    edges = 2 * np.pi / 1500 * np.arange(1, 73)
    shells = Shells(edges[:-1], edges[1:], 1500.0)
    bins, linear = shells.quadrature(), 0.55 * SPECTRUM(shells.mean_k)
    bias = BiasModel("gg+gm", shot_noise=2500.0)
    names = ("h", "omega_c", "As_1e9", *bias.parameters)
    priors = {name: tuple(getattr(FlatPriors(), name)) for name in names}
    started = time.perf_counter()
    table = build_table(THEORY, np.array(list(priors.values())[:3]), 0.35)
    table_seconds = time.perf_counter() - started
    data = Measurement(
        np.outer(linear, [4, 2]),
        gaussian_covariance(shells.modes, 4 * linear + 2500, 2 * linear, linear),
        shells.mean_k**2,
    )
    terms = interpolated_terms(table, bins.k, term_weights(bins))
    posterior = OneLoopPosterior(data, THEORY, terms, bias, priors, {})
    centre = np.array([0.7, 0.115, 2.2, 1.25, -0.1, -0.05, 0.1])
    straightened = Straightened(posterior, centre)

    ours = seconds(lambda factor: posterior.log_density(factor * centre), 5000)
    step = seconds(lambda factor: straightened.log_density(factor * centre), 5000)
    print(f"Likelihood of {data.power.size} points, with h, omega_c and A_s free")
    print(f"  interpolated: {1e6 * ours:.1f} µs, after {table_seconds:.1f} s for the table")
    print(f"  the same with the sampler's shear: {1e6 * step:.1f} µs")
    baselines = {
        "the fit's accuracy": lambda factor: THEORY.linear(
            THEORY.cosmology(0.7, 0.115 * factor, 2)
        ),
        "its default accuracy": default_camb,
    }
    for label, call in baselines.items():
        total = seconds(call, 7) + loop_seconds
        print(
            f"  CAMB at {label} plus FAST-PT: {1e3 * total:.0f} ms,"
            f" {total / ours:,.0f} and {total / step:,.0f} times as long"
        )


if __name__ == "__main__":
    compare_likelihoods(compare_loops())
