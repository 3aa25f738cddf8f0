import numpy as np
import pytest

from bao_kernels.errors import InputError
from bao_service.readers.measured_power import read_covariance, read_measured_power, read_ratio

ROWS = "0.01 900 30\n0.02 800 20\n0.03 700 10\n"


@pytest.fixture
def write(tmp_path):
    def write(text):
        path = tmp_path / "table.txt"
        path.write_text(text, encoding="utf-8")
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "# k [h/Mpc] P sigma\n" + ROWS,
        "# wavenumber spectrum uncertainty\n" + ROWS,
        "Run 7\nerror;k;P_gg\n30;0,01;900\n20;0,02;800\n10;0,03;700\n",
        "".join(reversed(ROWS.splitlines(keepends=True))),
        "0 0 0\n" + ROWS,
    ],
)
def test_layouts_give_the_same_table(write, text):
    table = read_measured_power(write(text))
    assert table.k.tolist() == [0.01, 0.02, 0.03]
    assert table.power.tolist() == [[900, 800, 700]]
    assert table.extras["error"].tolist() == [30, 20, 10]


def test_realisations_can_be_columns_or_repeated_rows(write):
    wide = read_measured_power(write(ROWS), realisations=True)
    stacked = "# k P\n0.01 900\n0.02 800\n0.03 700\n# k P\n0.01 30\n0.02 20\n0.03 10\n"
    assert wide.power.tolist() == [[900, 800, 700], [30, 20, 10]]
    assert read_measured_power(write(stacked)).power.tolist() == wide.power.tolist()


def test_empty_bins_are_dropped_but_keep_their_rows(write):
    rows = ["0 1 .5 6 9 2", "1 2 nan 0 nan 2", "2 3 2.5 8 7 2", "3 4 3.5 9 6 2"]
    table = read_measured_power(
        write("\n".join(["# k_lo k_hi k_mean n_modes power shot_noise", *rows]))
    )
    assert (table.rows.tolist(), table.row_count) == ([0, 2, 3], 4)
    assert table.extras["k_hi"].tolist() == [1, 3, 4]
    assert table.power.tolist() == [[9, 7, 6]]


def test_columns_pick_from_a_wide_table(test_data):
    path = test_data / "measured_power" / "okumura_centrals_z005.dat"
    table = read_measured_power(path, [0, 11, 12])
    expected = np.loadtxt(path, usecols=(0, 11, 12), unpack=True)
    np.testing.assert_allclose([table.k, table.power[0], table.extras["error"]], expected)


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (ROWS.replace("\n", " 1\n"), None, "Cannot tell which columns"),
        ("# P k other\n" + ROWS, None, "Cannot tell which columns"),
        (ROWS, [0, 5], "no numeric column 5"),
        (ROWS, [0, 0], "twice"),
        (ROWS.replace("800", "nan"), None, "first is row 1"),
        (ROWS.replace("20", "-20"), None, "negative error"),
        (ROWS + "0.02 1 1\n", None, "k = 0.02 in 2 rows"),
        ("# k [1/Mpc] P error\n" + ROWS, None, "1/Mpc"),
        ("0.1 5\n", None, "only 1 bins"),
    ],
)
def test_faulty_tables_are_refused(write, text, columns, message):
    with pytest.raises(InputError, match=message):
        read_measured_power(write(text), columns)


def test_covariance_from_text_or_npy(write, tmp_path):
    np.save(tmp_path / "matrix.npy", [[4, 1], [1, 9]])
    for path in (write("4 1\n1 9\n"), tmp_path / "matrix.npy"):
        assert read_covariance(path, 2).tolist() == [[4, 1], [1, 9]]
    with pytest.raises(InputError, match="3 rows in all"):
        read_covariance(path, 3)
    for text in ("4 1\n2 9\n", "4 7\n7 9\n", "-4 1\n1 9\n"):
        with pytest.raises(InputError, match="not a covariance"):
            read_covariance(write(text), 2)


def test_a_ratio_must_be_near_one(write):
    assert np.array(read_ratio(write("0.2 0.99\n0.1 1.01\n"))).tolist() == [
        [0.1, 0.2],
        [1.01, 0.99],
    ]
    with pytest.raises(InputError, match="ratio from"):
        read_ratio(write("0.1 0.005\n0.2 -0.005\n"))
