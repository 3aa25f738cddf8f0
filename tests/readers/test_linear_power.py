import re
from types import SimpleNamespace

import numpy as np
import pytest

from bao_kernels.cosmology import DilatedWiggles
from bao_kernels.errors import InputError
from bao_service.jobs.spectrum import fiducial_spectrum
from bao_service.readers import read_linear_power
from bao_service.specs.cosmology import Cosmology

CLASS_HEADER = """Matter power spectrum P(k) at redshift z=0.5
for k=0.0001 to 50 h/Mpc,
   1:k (h/Mpc)              2:P (Mpc/h)^3"""


@pytest.fixture
def read(tmp_path, spectrum):
    def write_and_read(change=lambda k, p: (k, p), redshift=0.0, **layout):
        np.savetxt(tmp_path / "pk", np.transpose(change(spectrum.k, spectrum.power)), **layout)
        return read_linear_power(tmp_path / "pk", redshift=redshift)

    return write_and_read


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"header": "k/h    P"},
        {"header": "K;P(K)", "comments": "", "delimiter": ";", "newline": "\r\n"},
        {"header": "Pk,k", "delimiter": ",", "change": lambda k, p: (p, k)},
        {"header": "k P_nw P_lin", "change": lambda k, p: (k, 2 * p, p)},
        {"change": lambda k, p: (k[::-1], p[::-1])},
        {"header": "K\tP", "comments": "", "delimiter": "\t"},
        {"header": "k,P", "comments": "\ufeff", "delimiter": ",", "encoding": "utf-8"},
        {"header": "Linear spectrum of run 3\nk P", "comments": "", "newline": "\n\n"},
        {"newline": "\n# a comment\n"},
    ],
)
def test_layouts(read, spectrum, layout):
    found, redshift = read(**layout)
    np.testing.assert_allclose([found.k, found.power], [spectrum.k, spectrum.power], rtol=1e-13)
    assert redshift == 0


@pytest.mark.parametrize(
    "header", [CLASS_HEADER, "sigma8(z=0) = 0.85\nz = 0.5\nz_reio = 7", "P(k), redshift: 5e-1"]
)
def test_header_redshift_is_used_and_checked(read, header):
    assert read(header=header, redshift=None)[1] == read(header=header, redshift=0.5)[1] == 0.5
    with pytest.raises(InputError, match=r"z = 0\.5, but.*linear_power_redshift = 0"):
        read(header=header, redshift=0.0)


def test_a_job_shows_the_numbers_that_expose_wrong_units(read, tmp_path):
    read()
    cosmology = Cosmology(Omega_m=0.3, linear_power=tmp_path / "pk", linear_power_redshift=0)
    notes = []
    table = fiducial_spectrum(cosmology, 0.0, SimpleNamespace(note=notes.append))
    sigma8, scale = re.search(r"sigma8 = (\S+) at z = 0, BAO scale (\S+) Mpc/h", notes[0]).groups()
    assert float(sigma8) == pytest.approx(table.sigma8, abs=1e-3)
    assert 95 < float(scale) < 110


def test_redshift_is_never_assumed(read):
    with pytest.raises(InputError, match=r"\[cosmology\] linear_power_redshift"):
        read(redshift=None, header="sigma8 at z = 0 is 0.85")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda k, p: (0.7 * k, p / 0.343), "1/Mpc"),
        (lambda k, p: (k[k < 0.1], p[k < 0.1]), "wider range"),
        (lambda k, p: (k[k > 0.02], p[k > 0.02]), "wider range"),
        (lambda k, p: (k[::40], p[::40]), "too coarse"),
        (lambda k, p: (k, k**3 * p / (2 * np.pi**2)), "k³P"),
        (lambda k, p: (k, np.sqrt(p / k**0.967)), "transfer"),
        (lambda k, p: (k, *[p] * 12), "has 13.*transfer"),
        (lambda k, p: (k, p + 400 * k / (0.1 + k**2)), "nonlinear"),
        (lambda k, p: (k, p / (2 * np.pi) ** 3), "σ8 = 0.054"),
        (lambda k, p: (np.log(k), np.log(p)), "positive"),
    ],
)
def test_other_curves_are_refused(read, change, message):
    with pytest.raises(InputError, match=message):
        read(change)


def test_table_without_wiggles_is_refused(read, spectrum):
    with pytest.raises(InputError, match="no BAO wiggles"):
        read(lambda k, _: (k, DilatedWiggles(spectrum).smooth(k)))


def test_header_in_the_wrong_unit_is_refused(read):
    with pytest.raises(InputError, match="header gives k in 1/Mpc"):
        read(header="k [1/Mpc]  P [Mpc^3]")


def test_faulty_first_row_is_not_taken_for_a_title(read):
    with pytest.raises(InputError, match="'n/a' in row 0"):
        read(header="k P\nn/a 450.0", comments="")


def test_real_tables(test_data):
    folder = test_data / "linear_power"
    quijote, _ = read_linear_power(folder / "camb_quijote_z0.dat", redshift=0.0)
    assert quijote.sigma8 == pytest.approx(0.834, abs=1e-3)
    assert read_linear_power(folder / "class_abacus_z1.dat", redshift=None)[1] == 1
    assert read_linear_power(folder / "fiducial_z0.txt", redshift=None)[1] == 0
    with pytest.raises(InputError, match="transfer"):
        read_linear_power(folder / "camb_transfer_not_a_power_spectrum.dat", redshift=0.0)
