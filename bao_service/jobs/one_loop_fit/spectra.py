"""Turn the measured tables into a data vector and the paper's covariance."""

from dataclasses import replace

import numpy as np

from bao_kernels.errors import InputError
from bao_kernels.one_loop import covariance
from bao_service.jobs.one_loop_fit.binning import require_reach, shells_of
from bao_service.readers.measured_power import MeasuredPower, read_covariance, read_measured_power
from bao_service.specs.one_loop_fit import AutoTable, OneLoopFitSpec, Spectra, Table
from bao_service.store.formats import Arrays


def read_auto(source: AutoTable) -> tuple[MeasuredPower, float]:
    """Return an auto-spectrum without its shot noise, and that noise, which is 0 if unknown."""
    table = _read(source)
    stated = float(table.extras.get("shot_noise", np.zeros(1)).mean())
    noise = 1 / source.number_density if source.number_density else stated
    if stated and abs(noise / stated - 1) > 0.05:
        raise InputError(
            f"{table.name} has a shot noise of {stated:.4g}, but 1 / number_density is {noise:.4g}."
            " Leave number_density out."
        )
    if source.shot_noise_removed:
        return table, noise
    if not noise:
        raise InputError(f"Set number_density, so that the noise can be taken from {table.name}.")
    return replace(table, power=table.power - noise), noise


def read_spectra(spec: OneLoopFitSpec) -> Arrays:
    """Return the bins up to the largest k_max, their mean power, and the covariance of one box."""
    data, model = spec.data, spec.model
    source = data.gg or data.mm
    assert source
    auto, noise = read_auto(source)
    if data.gg and not noise:
        raise InputError("data.gg.number_density is required: the table has no shot_noise column.")
    require_reach(auto, model.scan[-1])
    bins = np.flatnonzero((auto.k >= model.k_min) & (auto.k <= model.scan[-1]))
    if not len(bins):
        raise InputError(f"{auto.name} has no bin between model.k_min and model.k_max.")
    shells = shells_of(auto, data, bins)

    tables = [auto, _read(data.gm)] if data.gm else [auto]
    for table in tables[1:]:
        _require_same_bins(table, auto, bins)
        if len(table.power) != len(auto.power):
            raise InputError(f"{table.name} and {auto.name} differ in their number of boxes.")
    realisations = np.stack([table.power[:, bins] for table in tables], axis=-1)
    power = realisations.mean(axis=0)
    if (power[:, 0] + noise).min() <= 0:
        raise InputError(f"{auto.name} has no power in some bins, even with its shot noise.")

    gaussian = _gaussian(data, auto, bins, shells.modes, power, noise)
    measured = _measured(spec, tables, bins, realisations)
    one_box = covariance.floored(measured, gaussian, spec.errors.cross_term != "larger")
    if data.gm and (one_box[:, 0, 1] ** 2 > (1 - 1e-9) * one_box[:, 0, 0] * one_box[:, 1, 1]).any():
        raise InputError(
            "The covariance of P_gg and P_gm is singular in some bins. Use more realisations, or"
            ' set errors.cross_term = "gaussian_correlation".'
        )
    if len(realisations) > 1:
        deviations = realisations - power
        scatter = np.einsum("nbi,bij,nbj", deviations, np.linalg.inv(one_box), deviations)
    else:
        scatter = (data.boxes - 1) * power.size  # Its expectation.
    volume = covariance.effective_volume(
        (data.box / 1000) ** 3, auto.k, auto.power.mean(axis=0), noise if data.gg else 0.0
    )
    rescaling = volume / (spec.errors.effective_volume or volume)
    quadrature = shells.quadrature()
    numbers = {
        "shot_noise": noise,
        "boxes": len(realisations) * data.boxes,
        "scatter_chi2": scatter,
        "effective_volume": volume,
        "rescaling": rescaling,
        "measured_over_gaussian": np.median(measured[:, 0, 0] / gaussian[:, 0, 0]),
    }
    return {
        "k": auto.k[bins],
        "nodes": quadrature.k,
        "node_weights": quadrature.weights,
        "power": power,
        "covariance": rescaling * one_box,
        **{name: np.array(value) for name, value in numbers.items()},
    }


def _read(source: Table) -> MeasuredPower:
    return read_measured_power(source.file, source.columns, realisations=source.realisations)


def _require_same_bins(table: MeasuredPower, auto: MeasuredPower, bins: np.ndarray) -> None:
    if len(table.k) <= bins[-1] or not np.allclose(table.k[bins], auto.k[bins], rtol=1e-3):
        raise InputError(f"{table.name} and {auto.name} must have the same bins.")


def _gaussian(
    data: Spectra,
    auto: MeasuredPower,
    bins: np.ndarray,
    modes: np.ndarray,
    power: np.ndarray,
    noise: float,
) -> np.ndarray:
    total = power[:, 0] + noise
    if not data.gm:
        return covariance.gaussian_covariance(modes, total)
    cross = power[:, 1]
    if data.mm:
        table, particle_noise = read_auto(data.mm)
        _require_same_bins(table, auto, bins)
        matter = table.power.mean(axis=0)[bins] + particle_noise
    else:  # As if galaxies were a Poisson sample of the matter.
        matter = cross**2 / np.maximum(power[:, 0], 1e-3 * noise)
    if not (sound := total * matter > cross**2 * (1 + 1e-9)).all():
        raise InputError(
            f"At k = {auto.k[bins][sound.argmin()]:.3g}, P_gm² is not below P_gg P_mm with their"
            " shot noise. Check that the three spectra are of the same boxes."
        )
    return covariance.gaussian_covariance(modes, total, cross, matter)


def _measured(
    spec: OneLoopFitSpec, tables: list[MeasuredPower], bins: np.ndarray, realisations: np.ndarray
) -> np.ndarray:
    """Return the covariance of one box as the user gives it, with zeros for what is not given."""
    data, spectra = spec.data, len(tables)
    if len(realisations) > 1:
        if data.covariance or data.boxes > 1:
            raise InputError(
                f"{tables[0].name} holds {len(realisations)} realisations, so data.covariance and"
                " data.boxes have no effect. Leave them out."
            )
        return covariance.sample_covariance(realisations, spec.errors.ddof)
    to_one_box = data.boxes if data.errors_of == "mean" else 1
    if data.covariance:
        starts = np.cumsum([0] + [table.row_count for table in tables])
        matrix = read_covariance(data.covariance, starts[-1])
        rows = np.concatenate([s + t.rows[bins] for s, t in zip(starts, tables, strict=False)])
        return to_one_box * covariance.diagonal_blocks(matrix[np.ix_(rows, rows)], spectra)
    errors = [table.extras.get("error", np.zeros(len(table.k)))[bins] for table in tables]
    return to_one_box * np.transpose(errors)[:, :, None] ** 2 * np.eye(spectra)
