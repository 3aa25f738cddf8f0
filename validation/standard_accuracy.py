"""Compare P(k), shifts and the quadrupole test with references, on simulated catalogues.

BAOFIELD_TEST_DATA=FOLDER python validation/standard_accuracy.py
"""

import os
from pathlib import Path

import numpy as np

from bao_kernels.measure import (
    Overdensity,
    Recipe,
    cross_correlation,
    power_spectrum,
    quadrupole,
    reconstruct,
)
from bao_service.readers import read_catalogue, read_grid


def galaxies(data: Path) -> None:
    positions = read_catalogue(data / "catalogs/beyond2pt_L1100.h5", 1100.0).positions
    exact = np.loadtxt(data / "expected/beyond2pt_power.txt")[:63, 4]
    for window in ("ngp", "cic", "tsc", "pcs"):
        field = Overdensity.from_catalogue(positions, 1100.0, 128, window=window)
        error = np.abs(power_spectrum(field).total / exact - 1)
        print(f"{window}: {error[:31].max():.1e} to half of Nyquist, {error.max():.1e} to Nyquist")
    exact = np.loadtxt(data / "expected/beyond2pt_shifts.txt")[:, 6:]
    shifts = reconstruct(positions, 1100.0, 3.0, Recipe(mesh=128)).shifts[: len(exact)]
    print(f"Shifts: {np.linalg.norm(shifts - exact) / np.linalg.norm(exact):.2%} rms")


def halos(data: Path) -> None:
    catalogue = read_catalogue(data / "catalogs/mpgadget_L500_halos.hdf5", 500.0, scale=500.0)
    linear = read_grid(data / "catalogs/mpgadget_L500_linear_z0.npy").delta
    truth = Overdensity.from_grid(linear, 500.0)
    result = reconstruct(catalogue.positions, 500.0, 4.0, Recipe(20.0, 64))
    before, after = (cross_correlation(f, truth)[1][11] for f in (result.before(), result.after()))
    k, *_, r_before, r_after = np.loadtxt(data / "expected/mpgadget_cross_correlation.txt")[11]
    print(f"r(k = {k:.2f}): {before:.3f} to {after:.3f}; pyrecon {r_before:.3f} to {r_after:.3f}")


def redshift_space(data: Path) -> None:
    positions = np.load(data / "pm_boxes/open_positions.npy")
    for space, offsets in (("real", 0), ("redshift", np.load(data / "pm_boxes/open_dz.npy"))):
        positions[:, 2] += offsets
        ratios, error = quadrupole(Overdensity.from_catalogue(positions, 1000.0, 72))
        print(f"P2/P0 about z in {space} space: {ratios[2]:.3f} ± {error:.3f}")


if __name__ == "__main__":
    for check in (galaxies, halos, redshift_space):
        check(Path(os.environ["BAOFIELD_TEST_DATA"]))
