"""The figures of a field-level job, from its published draws and its checkpoints."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import zarr
from matplotlib.figure import Figure

from bao_kernels.inference.priors import RESCALE_TERMS, smooth_basis
from bao_kernels.mesh import Modes
from bao_service.report import fields
from bao_service.report.chains import chain_figures
from bao_service.store.chain import ChainFolder
from bao_service.store.fence import numbered
from bao_service.store.folder import JobFolder
from bao_service.store.formats import Arrays, DamagedError, read_arrays, read_record
from bao_service.store.publisher import read_posterior

_NOT_IN_CORNER = ("sigma_eps", "alpha_", "rescale_")  # The first two repeat other parameters.


class _Draw(NamedTuple):
    """One draw's packed linear field, its parameters, and |data - model|² summed over shells."""

    delta: np.ndarray
    parameters: Arrays
    residual: np.ndarray


def draw_figures(folder: JobFolder) -> dict[str, Figure]:
    """Return the figures of the chains and the fields, or none during warm-up."""
    posterior = read_posterior(folder.zarr_path)
    if not posterior:
        return {}
    prepared, modes, draws = read_arrays(folder.prepared_file), _modes(folder), _draws(folder)
    left_out = _NOT_IN_CORNER + ("b_",) * ("held_bias" in prepared)
    main = [name for name in sorted(posterior) if not name.startswith(left_out)]
    main.sort(key=lambda name: not name.startswith("beta"))
    figures = chain_figures(folder, main)
    linear = {"Initial field: posterior mean": _mean_field(folder, modes)}
    if draws:
        linear["Initial field: one draw"] = _as_stored(folder, modes, draws[0])
        figures["residual_power"] = fields.residual_power(
            modes,
            residual=np.mean([draw.residual for draw in draws], axis=0),
            data=prepared["data_modes"],
            noise=np.mean([_noise_power(draw.parameters, modes)[0] for draw in draws], axis=0),
            noise_draws=_noise_power(posterior, modes),
            noise_floor=float(prepared["noise_floor"]) if "noise_floor" in prepared else None,
        )
    figures["slices"] = fields.slices(modes, prepared["data_modes"], linear)
    if "initial_modes" in prepared:
        figures["correlation"] = _correlation(folder, modes, prepared["initial_modes"])
    return figures


def draw_truth_figures(folder: JobFolder, true_field: np.ndarray) -> dict[str, Figure]:
    """Return r(k) with a true linear field, of any amplitude."""
    modes = _modes(folder)
    truth = modes.from_grid(true_field)
    if not read_posterior(folder.zarr_path):
        return {}
    return {"correlation": _correlation(folder, modes, truth)}


def _correlation(folder: JobFolder, modes: Modes, truth: np.ndarray) -> Figure:
    draws = [draw.delta for draw in _draws(folder)]
    pairs = {
        "posterior mean with the truth": (_mean_field(folder, modes), truth),
        "data with the truth": (read_arrays(folder.prepared_file)["data_modes"], truth),
    }
    if draws:
        pairs["one draw with the truth"] = draws[0], truth
    if len(draws) > 1:
        pairs["one draw with another chain's"] = draws[0], draws[1]
    return fields.correlations(modes, pairs)


def _noise_power(parameters: Arrays, modes: Modes) -> np.ndarray:
    """Return the paper's eq. 2.18 for (draws, shells), thinning a long chain.

    In redshift space it is averaged over directions, as the figure's bands are.
    """
    level, slope = (parameters[name].reshape(-1, 1) for name in ("noise_power", "sigma_eps2"))
    some = slice(None, None, 1 + len(level) // 200)
    along = parameters.get("sigma_eps_mu", 0 * level).reshape(-1, 1)[some] * modes.shell_k**2
    mean = 1 + slope[some] * modes.shell_k**2 + along / 3
    return level[some] * (mean**2 + 4 / 45 * along**2)


def _modes(folder: JobFolder) -> Modes:
    spec = folder.identity()["spec"]
    return Modes.sphere(spec["data"]["box"], spec["model"]["cutoff"])


def _mean_field(folder: JobFolder, modes: Modes) -> np.ndarray:
    mean = zarr.open_array(folder.zarr_path / "initial_field" / "mean", mode="r")
    return modes.from_grid(np.asarray(mean[...]))


def _as_stored(folder: JobFolder, modes: Modes, draw: _Draw) -> np.ndarray:
    """Return a draw's field with the amplitude that the stored fields have."""
    if "rescale_0" not in draw.parameters or folder.has_rescaled_fields():
        return draw.delta
    terms = [draw.parameters[f"rescale_{order}"][0] for order in range(RESCALE_TERMS)]
    basis = smooth_basis(modes.k, folder.identity()["spec"]["model"]["cutoff"], RESCALE_TERMS)
    return draw.delta * np.exp(-np.dot(terms, basis) / 2)


def _draws(folder: JobFolder) -> list[_Draw]:
    """Return the newest draw of up to four chains, going no further than the deciding round."""
    rounds, draws = read_record(folder.rounds_file), []
    data, cutoff = folder.identity()["spec"]["data"], folder.identity()["spec"]["model"]["cutoff"]
    rings = Modes.sphere(data["box"], cutoff, data.get("line_of_sight"))
    for index in numbered(folder.chains_path)[:4]:
        chain = ChainFolder(folder, index)
        for iteration in reversed(chain.checkpoints()):
            if rounds["warmup"] < iteration <= rounds["pending"]:
                with suppress(DamagedError):  # A running chain deletes its older checkpoints.
                    draws.append(_draw(chain, iteration, rings))
                    break
    return draws


def _draw(chain: ChainFolder, iteration: int, rings: Modes) -> _Draw:
    """The checkpoint has the products of the operators and the data, so no model need run."""
    point = read_arrays(chain.checkpoint_file(iteration), "state/point.")
    row = chain.trace(iteration, start=iteration - 1)
    parameters = {name.removeprefix("parameters/"): values for name, values in row.items()}
    bias = [values[0] for name, values in parameters.items() if name.startswith("b_")]
    mixture = np.array([*bias, -1.0])
    shell = np.unique(rings.shell_k, return_inverse=True)[1]
    return _Draw(point["delta"], parameters, np.bincount(shell, point["gram"] @ mixture @ mixture))
