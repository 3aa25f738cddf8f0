"""The figures of a comparison."""

import numpy as np
from matplotlib.figure import Figure

from bao_service.jobs import field_level
from bao_service.jobs.compare.fits import read_fits
from bao_service.jobs.compare.parts import field_level_folder, mock_folder
from bao_service.jobs.compare.result import LABELS
from bao_service.jobs.mock import GRIDS
from bao_service.report import bao
from bao_service.store.folder import JobFolder
from bao_service.store.formats import DamagedError
from bao_service.store.publisher import read_posterior


def draw_figures(folder: JobFolder) -> dict[str, Figure]:
    """Return none before the fits are done, and add field level once it has draws."""
    try:
        fits = {LABELS[stage]: fit for stage, fit in read_fits(folder).stages.items()}
    except DamagedError:
        if folder.result():
            raise
        return {}
    chains, mock = field_level_folder(folder), mock_folder(folder)
    truth, draws = mock.result().get("mock", {}), read_posterior(chains.zarr_path)
    verdict = chains.result().get("verdict", "provisional")
    figures = {
        "wiggles": bao.wiggles(fits),
        "delta_chi2": bao.delta_chi2(fits, truth),
        "posteriors": bao.posteriors(fits, draws, verdict, truth),
    }
    if truth and draws:
        figures |= field_level.truth_figures(chains, np.load(mock.path / GRIDS["initial"]))
    return figures
