"""Figures of fields, which are given as packed modes."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from bao_kernels.mesh import Modes
from bao_service.report.style import COLOURS, GREY, K_LABEL, POWER_UNIT, panels

_BANDS = 20


def slices(modes: Modes, data: np.ndarray, linear: Mapping[str, np.ndarray]) -> Figure:
    """Draw the plane z = 0 of the data and, on one colour scale, of some linear fields."""
    figure, axes = panels(1, 1 + len(linear), size=(3.9, 4.3))
    data_plane, *planes = (_plane(modes, field) for field in (data, *linear.values()))
    groups = {"overdensity, as analysed": [data_plane], "linear overdensity": planes}
    half_cell = modes.box / len(data_plane) / 2
    extent = (-half_cell, modes.box - half_cell) * 2
    for group_axes, (label, group) in zip((axes[:1], axes[1:]), groups.items(), strict=True):
        limit = 3 * max(plane.std() for plane in group)
        for panel, plane in zip(group_axes, group, strict=True):
            image = panel.imshow(plane.T, "RdBu_r", origin="lower", extent=extent)
            image.set_clim(-limit, limit)
        aspect = 25 * len(group)
        figure.colorbar(image, ax=group_axes, label=label, location="bottom", aspect=aspect)
    for panel, title in zip(axes, ("Data below the cutoff", *linear), strict=True):
        panel.set(title=title, xlabel=r"$x$ [Mpc/$h$]")
        panel.spines[:].set_visible(True)
    axes[0].set_ylabel(r"$y$ [Mpc/$h$]")
    return figure


def residual_power(
    modes: Modes,
    *,
    residual: np.ndarray,
    data: np.ndarray,
    noise: np.ndarray,
    noise_draws: np.ndarray,
    noise_floor: float | None,
) -> Figure:
    """Draw the power of data minus model against the noise model.

    `residual` is its square summed over each shell, and `noise` is P_eps in each shell for the
    same draws. `noise_draws` is P_eps for (draws, shells) of the whole posterior.
    """
    figure, (top, ratio) = panels(2, size=(6.4, 2.7), sharex=True)
    counts = _band_sums(modes, modes.shell_counts)
    k = _band_k(modes)
    measured = modes.volume * _band_sums(modes, residual) / counts
    expected = _band_sums(modes, modes.shell_counts * noise) / counts
    top.plot(k, modes.volume * _products(modes, data, data) / counts, color=GREY, label="data")
    low, high = np.quantile(noise_draws, [0.16, 0.84], axis=0)
    top.plot(modes.shell_k, noise, color=COLOURS[1], label="noise model")
    top.fill_between(
        modes.shell_k, low, high, color=COLOURS[1], alpha=0.3, lw=0, label="68% of draws"
    )
    top.plot(k, measured, "o", color=COLOURS[0], ms=4, label="data − model")
    if noise_floor:
        top.axhline(noise_floor, color="k", lw=0.8, ls="--", label="floor")
    top.set(yscale="log", ylabel=f"$P(k)$ {POWER_UNIT}")
    top.legend(frameon=False, fontsize=9, ncols=5, loc="lower center", bbox_to_anchor=(0.5, 1))
    ratio.axhline(1, color=COLOURS[1])
    ratio.errorbar(k, measured / expected, counts**-0.5, fmt="o", color=COLOURS[0], ms=4)
    ratio.set(xlabel=K_LABEL, ylabel="residual / noise model")
    return figure


def correlations(modes: Modes, pairs: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Draw the correlation coefficient r(k) of each pair of fields."""
    figure, (panel,) = panels()
    for label, (a, b) in pairs.items():
        r = _products(modes, a, b) / np.sqrt(_products(modes, a, a) * _products(modes, b, b))
        panel.plot(_band_k(modes), r, "o-", ms=3, label=label)
    panel.set(xlabel=K_LABEL, ylabel="$r(k)$", ylim=(min(0, panel.get_ylim()[0]), 1.02))
    panel.legend(frameon=False)
    return figure


def _plane(modes: Modes, packed: np.ndarray) -> np.ndarray:
    """Return the plane z = 0, on a grid fine enough to look smooth."""
    size = max(256, modes.grid_size)
    n_x, n_y, _ = modes.wavenumbers()
    projected = np.zeros((size, size), complex)
    np.add.at(projected, (n_x, n_y), packed)
    return 2 * np.fft.ifft2(projected, norm="forward").real


def _products(modes: Modes, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _band_sums(modes, np.bincount(modes.shell, (a * b.conj()).real))


def _band_k(modes: Modes) -> np.ndarray:
    counts = modes.shell_counts
    return _band_sums(modes, counts * modes.shell_k) / _band_sums(modes, counts)


def _band_sums(modes: Modes, by_shell: np.ndarray) -> np.ndarray:
    """Add up the shells of each occupied band of k, which is at least a fundamental wide."""
    bands = min(_BANDS, modes.reach)
    band = np.ceil(bands * modes.shell_k / modes.shell_k[-1] - 1e-9)
    return np.bincount(np.unique(band, return_inverse=True)[1], by_shell)
