import numpy as np
import pytest

from bao_kernels.errors import InputError
from bao_service.readers import read_catalogue

POINTS = [[1.5, 2.25, 3.0], [40.5, 50.0, 6.125], [7.0, 80.5, 99.5]]
ROWS = "1.5,2.25,3.0\n40.5,50.0,6.125\n7.0,80.5,99.5\n"
SPACED = ROWS.replace(",", "  ")
LAYOUTS = {
    "bare": ROWS,
    "semicolons": "x;y;z\n" + ROWS.replace(",", ";"),
    "tabs": "X\tY\tZ\n" + ROWS.replace(",", "\t"),
    "padded": "x , y , z\n" + ROWS.replace(",", " , "),
    "windows": "\ufeff" + ("x,y,z\n" + ROWS).replace("\n", "\r\n"),
    "mark without header": "\ufeff" + ROWS,
    "decimal commas": "x;y;z\n" + ROWS.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": SPACED.replace(".", ","),
    "titles": 'Halos of "run 3\nBox 100 seed 4\n\nx y z\nMpc Mpc Mpc\n' + SPACED,
    "count of rows": "3\n" + SPACED,
    "comments": "# z = 0.5\n" + SPACED.replace("\n", " # note\n  # more\n"),
    "blank rows": "x,y,z\n,,\n" + ROWS.replace("\n", "\n\n,,\n  \n"),
    "trailing separator": "x,y,z,\n" + ROWS.replace("\n", ",\n"),
    "quoted": '"x","y","z"\n' + "".join('"{}","{}","{}"\n'.format(*p) for p in POINTS),
    "fortran": "".join("{}D+00 {}D+00 {}D+00\n".format(*p) for p in POINTS),
    "units and order": "# z [Mpc/h] x [Mpc/h] y [Mpc/h]\n"
    + "".join("{2} {0} {1}\n".format(*p) for p in POINTS),
    "halo finder": "#id(0) x(1) y(2) z(3)\n#made by a finder\n"
    + "".join("9 {} {} {}\n".format(*p) for p in POINTS),
    "labels": "name,x,y,z\n" + "".join("NGC 1,{},{},{}\n".format(*p) for p in POINTS),
    "tabs and gaps": "x\tnote\ty\tz\n1.5\t\t2.25\t3\n40.5\t\t50\t6.125\n7\t\t80.5\t99.5\n",
}


def read(tmp_path, text, **settings):
    (tmp_path / "table").write_bytes(text.encode())
    return read_catalogue(tmp_path / "table", 100, **settings).positions


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    np.testing.assert_array_equal(read(tmp_path, LAYOUTS[layout]), POINTS)


def test_column_numbers_count_labels_too(tmp_path):
    np.testing.assert_array_equal(read(tmp_path, LAYOUTS["labels"], columns=[1, 2, 3]), POINTS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS + "nan,nan,nan\n", "row 3"),
        (ROWS + "1.0,2.0\n", "row 3"),
        ("1.0,,2.0\n" + ROWS, "row 0"),
        ("1.0,oops,2.0\n" + ROWS, "'oops' in row 0"),
        (ROWS + "1,2,3,4\n", "Expected 3 fields near row 3"),
        (ROWS + "x,y,z\n" + ROWS, "'x' in row 3"),
        ("1.0,#DIV/0!,2.0\n" + ROWS, "row 0"),
        ("x;y;z\n1.273,9;2,5;3,5\n1.100,5;2,5;3,5\n", "'1.273,9' in row 0"),
        ("x,y,z\n", "empty"),
    ],
)
@pytest.mark.parametrize("piece_bytes", [2**20, 5])
def test_faulty_rows_are_never_dropped(tmp_path, text, message, piece_bytes, monkeypatch):
    monkeypatch.setattr("bao_service.readers.text._PIECE_BYTES", piece_bytes)
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("row", [0, 30])
def test_a_row_that_starts_with_a_spreadsheet_error_is_not_taken_for_a_comment(tmp_path, row):
    rows = [f"{i},{i + 1},{i + 2}" for i in range(60)]
    rows[row] = "#DIV/0!,1,2"
    (tmp_path / "table.csv").write_text("\n".join(["x,y,z", *rows]))
    with pytest.raises(InputError, match="spreadsheet error #DIV/0!"):
        read_catalogue(tmp_path / "table.csv", 60.0)
