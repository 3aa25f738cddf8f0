import numpy as np
import pytest

from bao_kernels.cosmology import LinearSpectrum, camb_spectrum
from bao_kernels.errors import InputError


def test_power_law_is_exact_inside_and_beyond_the_table():
    table = np.geomspace(0.01, 1, 20)
    k = np.geomspace(1e-5, 100, 12).reshape(2, 3, 2)
    spectrum = LinearSpectrum(table, 3 * table**-1.5)
    np.testing.assert_allclose(spectrum(k), 3 * k**-1.5, rtol=1e-10)
    assert spectrum(0.0) == 0


def test_sigma8_and_bao_scale_match_what_camb_reported(spectrum):
    assert spectrum.sigma8 == pytest.approx(0.85, rel=1e-4)
    assert spectrum.scaled(4).sigma8 == pytest.approx(1.7, rel=1e-4)
    assert spectrum.bao_scale == pytest.approx(101.74, rel=0.005)


def test_camb_reproduces_the_fiducial_table(spectrum):
    computed = camb_spectrum(omega_m=0.3, omega_b=0.047, h=0.7, n_s=0.967, sigma8=0.85)
    k = np.geomspace(1e-3, 1, 500)
    np.testing.assert_allclose(computed(k), spectrum(k), rtol=2e-3)


def test_camb_refuses_h0_for_h():
    with pytest.raises(InputError, match="H0 / 100"):
        camb_spectrum(0.3, 0.047, 70, 0.967, 0.85)


@pytest.mark.parametrize(
    ("k", "power", "message"),
    [
        ([1, 2, 3, 4], [1, 0, 1, 1], "row 1"),
        ([1, 2, 3, 4], [1, 1, np.nan, 1], "row 2"),
        ([1, 2, 1, 2], [1, 1, 1, 1], "must increase"),
        ([1, 2, 3, 4], [1, 1, 1], "one length"),
    ],
)
def test_bad_tables_are_refused(k, power, message):
    with pytest.raises(InputError, match=message):
        LinearSpectrum(k, power)
