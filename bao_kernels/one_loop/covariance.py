"""The paper's covariance. Bins are independent, so it has shape (bin, spectrum, spectrum)."""

import numpy as np

K_EFFECTIVE = 0.1  # h/Mpc


def gaussian_covariance(
    modes: np.ndarray,
    auto: np.ndarray,
    cross: np.ndarray | None = None,
    matter: np.ndarray | None = None,
) -> np.ndarray:
    """Return that of an auto-spectrum, or of (P_gg, P_gm). `auto` and `matter` include shot noise.

    `modes` counts both k and -k.
    """
    if cross is None or matter is None:
        return (2 * auto**2 / modes)[:, None, None]
    blocks = np.array(
        [[2 * auto**2, 2 * auto * cross], [2 * auto * cross, auto * matter + cross**2]]
    )
    return np.moveaxis(blocks / modes, -1, 0)


def floored(measured: np.ndarray, gaussian: np.ndarray, keep_correlation: bool) -> np.ndarray:
    """Keep the larger of the measured and the Gaussian value of each entry.

    With `keep_correlation`, the cross term instead keeps the Gaussian correlation coefficient.
    Either way, each block is positive definite if both given ones are.
    """
    larger = np.where(np.abs(measured) > np.abs(gaussian), measured, gaussian)
    if not keep_correlation:
        return larger
    inflation = np.sqrt(np.diagonal(larger, 0, 1, 2) / np.diagonal(gaussian, 0, 1, 2))
    return gaussian * inflation[:, :, None] * inflation[:, None, :]


def sample_covariance(realisations: np.ndarray, ddof: int = 1) -> np.ndarray:
    """Return the covariance of one box, from power of shape (box, bin, spectrum)."""
    deviations = realisations - realisations.mean(axis=0)
    return np.einsum("nbi,nbj->bij", deviations, deviations) / (len(realisations) - ddof)


def diagonal_blocks(matrix: np.ndarray, spectra: int) -> np.ndarray:
    """Keep each bin's own entries, of a matrix that runs over one spectrum after the other."""
    bins = len(matrix) // spectra
    return np.einsum("ibjb->bij", matrix.reshape(spectra, bins, spectra, bins))


def effective_volume(volume: float, k: np.ndarray, power: np.ndarray, shot_noise: float) -> float:
    """Return V [n̄P / (1 + n̄P)]² at `K_EFFECTIVE`, for power without its shot noise."""
    signal = np.interp(K_EFFECTIVE, k, power)
    return float(volume * (signal / (signal + shot_noise)) ** 2)
