import gzip
import pickle
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from astropy.io import fits
from astropy.table import Table

from bao_kernels.errors import InputError
from bao_kernels.measure import Overdensity, power_spectrum
from bao_service.readers import pieces, read_catalogue, text

BOX = 100.0


@pytest.fixture
def base(rng):
    return rng.uniform(0, BOX, (2000, 3)).round(5)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "upload"  # No suffix to go by.


def records(**columns):
    return Table(columns).as_array()


def xyz(points, names="xyz"):
    return dict(zip(names, points.T, strict=True))


def save_numpy(save, path, *unnamed, **named):
    with path.open("wb") as file:
        save(file, *unnamed, **named)


def save_hdf5(path, datasets, **options):
    with h5py.File(path, "w", **options) as file:
        file.update(datasets)


def save_fits(path, **columns):
    Table(columns).write(path, format="fits")


def save_gzipped_fits(path, points):
    save_fits(path, **xyz(points))
    path.write_bytes(gzip.compress(path.read_bytes()))


def save_ascii_fits(path, points):
    columns = [fits.Column(name, "F12.5", array=x) for name, x in xyz(points).items()]
    fits.TableHDU.from_columns(columns).writeto(path)


def save_chunked_hdf5(path, points):
    with h5py.File(path, "w") as file:
        file.create_dataset("pos", data=points.T, chunks=(2, 450), compression="gzip")


def save_text(path, points, separator=",", head="", end="\n"):
    rows = (separator.join(map(str, point)) + end for point in points)
    path.write_bytes((head + "".join(rows)).encode())


WRITERS = {
    "npy": lambda f, p: save_numpy(np.save, f, p),
    "npy 3 x N": lambda f, p: save_numpy(np.save, f, p.T.astype(">f8")),
    "npy records": lambda f, p: save_numpy(np.save, f, records(Z=p[:, 2], X=p[:, 0], Y=p[:, 1])),
    "npz": lambda f, p: save_numpy(np.savez_compressed, f, vel=-p, pos=p, box=BOX, notes={}),
    "npz columns": lambda f, p: save_numpy(np.savez, f, **xyz(p)),
    "hdf5 snapshot": lambda f, p: save_hdf5(f, {"a/Coordinates": p, "a/Velocities": -p}),
    "hdf5 3 x N": lambda f, p: save_hdf5(f, {"anything": p.T}, userblock_size=512),
    "hdf5 user block": lambda f, p: save_hdf5(f, {"pos": p}, userblock_size=1024),
    "npy swapped": lambda f, p: save_numpy(np.save, f, p.astype(">f8")),
    "hdf5 plain table": lambda f, p: save_hdf5(f, {"t": records(**xyz(p))}),
    "hdf5 columns": lambda f, p: save_hdf5(f, xyz(p, ["g/pos_x", "g/pos_y", "g/pos_z"])),
    "hdf5 table": lambda f, p: save_hdf5(f, {"t": records(vx=-p[:, 0], **xyz(p))}),
    "hdf5 vector field": lambda f, p: save_hdf5(f, {"t": records(Velocity=-p, Position=p)}),
    "fits": lambda f, p: save_fits(f, NAME=["a"] * len(p), **xyz(p, "XYZ")),
    "fits vector": lambda f, p: save_fits(f, POS=p),
    "fits gzip": save_gzipped_fits,
    "fits ascii": save_ascii_fits,
    "npz 3 x N": lambda f, p: save_numpy(np.savez, f, np.ascontiguousarray(p.T)),
    "npz fortran": lambda f, p: save_numpy(np.savez, f, np.asfortranarray(p)),
    "hdf5 chunks": save_chunked_hdf5,
    "zarr": lambda f, p: zarr.create_array(f, data=p, chunks=(450, 2)),
    "commas": save_text,
    "semicolons": lambda f, p: save_text(f, p, ";", "x;y;z\n"),
    "tabs and upper case": lambda f, p: save_text(f, p, "\t", "X\tY\tZ\n"),
    "windows": lambda f, p: save_text(f, p, ",", "\ufeffx,y,z\r\n", "\r\n"),
    "carriage returns": lambda f, p: save_text(f, p, ",", "x,y,z\r", "\r"),
    "title": lambda f, p: save_text(f, p, " ", "Halos à z = 0.5\n\nx y z\n"),
    "comments and blank rows": lambda f, p: save_text(f, p, " ", "# run 3\n", "\n\n# next\n"),
    "savetxt": lambda f, p: np.savetxt(f, p, header="my halo catalogue"),
    "pandas": lambda f, p: pd.DataFrame(xyz(p)).to_csv(f),
    "pandas unnamed": lambda f, p: pd.DataFrame(p).to_csv(f, index=False),
    "pandas gzip": lambda f, p: pd.DataFrame(xyz(p)).to_csv(f, compression="gzip"),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("in_pieces", [False, True])
def test_every_format_gives_the_same_positions_and_power(
    writer, in_pieces, path, base, monkeypatch
):
    if in_pieces:
        monkeypatch.setattr(pieces, "_PIECE_ROWS", 300)
        monkeypatch.setattr(text, "_PIECE_BYTES", 5003)
    WRITERS[writer](path, base)
    catalogue = read_catalogue(path, BOX)
    np.testing.assert_allclose(catalogue.positions, base, rtol=1e-14)
    assert catalogue.positions.flags.c_contiguous
    assert catalogue.positions.dtype == float
    assert (catalogue.origin, catalogue.weights, catalogue.shot_noise) == (0, None, 500)
    read, original = (
        power_spectrum(Overdensity.from_catalogue(x, BOX, 32)) for x in (catalogue.positions, base)
    )
    np.testing.assert_allclose(read.total, original.total, rtol=1e-6)


def test_weights_and_faults_in_later_pieces_keep_their_rows(path, base, monkeypatch):
    monkeypatch.setattr(pieces, "_PIECE_ROWS", 300)
    save_hdf5(path, {"pos": base, "w": np.arange(2000)})
    weights = read_catalogue(path, BOX, weights="w").weights
    np.testing.assert_allclose(weights, np.arange(2000) / 999.5)
    base[1234, 1] = np.nan
    with pytest.raises(InputError, match="row 1234"):
        read_catalogue(base, BOX)


@pytest.mark.parametrize("writer", ["npy", "npz", "hdf5 table", "fits", "fits gzip", "pandas gzip"])
def test_truncated_files_are_refused(writer, path, base):
    WRITERS[writer](path, base)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError):
        read_catalogue(path, BOX)


@pytest.mark.parametrize("dtype", ["f2", "<f4", ">f4", ">f8", "i4", "u1"])
def test_arrays_of_any_type_and_stride_are_copied(base, dtype):
    source = np.asfortranarray(base.astype(dtype))[::-1]
    positions = read_catalogue(source, BOX).positions
    np.testing.assert_array_equal(positions, source)
    assert positions.dtype in (np.float32, np.float64)
    assert not np.shares_memory(positions, source)


def test_ambiguous_files_list_their_columns(path, base):
    save_hdf5(
        path, {"halos/pos": base, "halos/m": base[:, 0], "subs/pos": base[::-1], "subs/m": [1]}
    )
    with pytest.raises(InputError, match=r"halos/pos.*subs/pos.*\[data\] dataset"):
        read_catalogue(path, BOX)
    with pytest.raises(InputError, match=r"not in the file.*halos/pos \(2000, 3\)"):
        read_catalogue(path, BOX, dataset="galaxies")
    with pytest.raises(InputError, match="number of rows"):
        read_catalogue(path, BOX, dataset="subs", weights="m")
    for choice in ({"dataset": "/halos"}, {"dataset": "halos/pos"}, {"columns": ["halos/pos"]}):
        catalogue = read_catalogue(path, BOX, weights="m", **choice)
        np.testing.assert_array_equal(catalogue.positions, base)
        np.testing.assert_allclose(catalogue.weights, base[:, 0] / base[:, 0].mean())


def test_columns_are_never_guessed(base):
    wide = np.column_stack([np.arange(len(base)), base])
    for source in (wide, records(**xyz(base, ["ra", "dec", "z"])), records(velocity=base)):
        with pytest.raises(InputError, match=r"\[data\] columns"):
            read_catalogue(source, BOX)
    for columns in ([1, 2], [1, 1, 2], [1, 2, 4], ["x", "y", "z"]):
        with pytest.raises(InputError, match=r"\[data\] columns"):
            read_catalogue(wide, BOX, columns=columns)
    chosen = read_catalogue(wide, BOX, columns=[3, 1, 2])
    np.testing.assert_array_equal(chosen.positions, base[:, [2, 0, 1]])


def test_edges_centred_boxes_lattices_and_small_overshoots_are_kept_as_given(base, rng):
    base[:2] = [[BOX] * 3, [0] * 3]
    lattice = np.indices((16, 16, 16)).reshape(3, -1).T * BOX / 16
    unwrapped = rng.uniform(0, BOX, (50_000, 3)) + rng.normal(0, 0.8, (50_000, 3))
    for points, origin in ((base, 0), (base - 50, -50), (lattice, 0), (unwrapped, 0)):
        catalogue = read_catalogue(points, BOX)
        np.testing.assert_array_equal(catalogue.positions, points)
        assert catalogue.origin == origin


@pytest.mark.parametrize(
    ("factor", "shift", "message"),
    [
        (1000, 0, r"kpc/h: set \[data\] scale = 0.001"),
        (0.01, 0, r"units of the box: set \[data\] scale = 100"),
        (1 / 0.7, 0, r"Mpc without h.*near 0.7"),
        (1.024, 0, "near 102.4"),
        (1.024, -51.2, "near 102.4"),
        (0.98, 0, "near 98"),
        ([1, 1, 2], 0, "non-cubic"),
        ([1, 1, 0.63], [0, 0, 12.5], "z 12.5.* to 75.*\n.*slab"),
        (1, 30, "Shift them"),
    ],
)
def test_wrong_box_names_extent_and_cause(rng, factor, shift, message):
    with pytest.raises(InputError, match=message):
        read_catalogue(rng.uniform(0, BOX, (50_000, 3)) * factor + shift, BOX)


@pytest.mark.parametrize("origin", [0, -BOX / 2])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("value", [-999, 999, np.nan, -np.nan, np.inf, -np.inf])
def test_one_bad_value_among_many_is_found(rng, origin, dtype, value):
    points = (origin + BOX * rng.random((300_000, 3))).astype(dtype)
    assert read_catalogue(points, BOX).origin == origin
    points[234_567, 2] = value
    with pytest.raises(InputError, match=r"1 of 300000 rows.*row 234567"):
        read_catalogue(points, BOX)


def test_text_is_scaled_in_place_but_not_its_masses(path, base, monkeypatch):
    monkeypatch.setattr(text, "_PIECE_BYTES", 5003)
    pd.DataFrame(xyz(2 * base)).to_csv(path, index=False, compression="gzip")
    catalogue = read_catalogue(path, BOX, scale=0.5, mass="x", min_mass=BOX)
    np.testing.assert_allclose(catalogue.positions, base[base[:, 0] >= BOX / 2], rtol=1e-14)


def test_sphere_is_not_a_filled_box(rng):
    points = rng.uniform(-500, 500, (100_000, 3))
    assert read_catalogue(points, 1000).origin == -500
    with pytest.raises(InputError, match="nearly empty"):
        read_catalogue(points[np.linalg.norm(points, axis=1) < 500], 1000)


def test_placeholder_row_is_named(base):
    base[12] = -999
    with pytest.raises(InputError, match=r"Only 1 of 2000 rows.*row 12"):
        read_catalogue(base, BOX)


def test_scale_converts_units(base):
    np.testing.assert_allclose(read_catalogue(base * 1000, BOX, scale=1e-3).positions, base)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [7, 1999])
def test_non_finite_rows_are_counted(base, value, row):
    base[row, 1] = value
    with pytest.raises(InputError, match=f"1 of 2000 rows.*row {row}"):
        read_catalogue(base, BOX)


@pytest.mark.parametrize("unit", [1e-300, 1, 1e305])
def test_weights_of_any_magnitude(base, unit):
    table = np.column_stack([base, np.tile([unit, 3 * unit], 1000)])
    catalogue = read_catalogue(table, BOX, columns=[0, 1, 2], weights=3)
    assert catalogue.shot_noise == pytest.approx(BOX**3 * 10_000 / 4000**2)
    np.testing.assert_allclose(catalogue.weights[:2], [0.5, 1.5])


def test_selection_keeps_the_order_of_rows(base):
    table = records(pos=base, m=np.arange(2000, dtype="u4") % 1000)
    cut = read_catalogue(table, BOX, mass="m", min_mass=998, weights="m")
    np.testing.assert_array_equal(cut.positions, base[[998, 999, 1998, 1999]])
    np.testing.assert_allclose(cut.weights * 998.5, [998, 999, 998, 999])
    top = read_catalogue(table, BOX, mass="m", top=3)
    np.testing.assert_array_equal(top.positions, base[[998, 999, 1999]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"top": 5}, r"need \[data\] mass"),
        ({"mass": "zero"}, "selects nothing"),
        ({"mass": "zero", "min_mass": 1}, "keeps nothing"),
        ({"mass": "zero", "top": 2001}, "more than the 2000"),
        ({"mass": "nan", "top": 1}, "NaN"),
        ({"weights": "zero"}, "all zero"),
        ({"weights": "signed"}, "negative"),
        ({"weights": "pos"}, "one column"),
        ({"scale": 0}, "positive"),
    ],
)
def test_bad_settings_are_named(base, settings, message):
    zero = np.zeros(2000)
    table = records(pos=base, zero=zero, nan=zero + np.nan, signed=np.tile([1, -1], 1000))
    with pytest.raises(InputError, match=message):
        read_catalogue(table, BOX, **settings)


def test_missing_and_empty_inputs(path):
    with pytest.raises(InputError, match="No such file"):
        read_catalogue(path, BOX)
    path.touch()
    for source in (path, np.empty((0, 3)), np.empty((3, 0))):
        with pytest.raises(InputError, match=r"empty|\(3, 0\)"):
            read_catalogue(source, BOX)


def test_pickles_are_refused(path, base):
    save_numpy(np.save, path, base.astype(object))
    with pytest.raises(InputError, match="objects"):
        read_catalogue(path, BOX)
    path.write_bytes(pickle.dumps(base))
    with pytest.raises(InputError, match="neither"):
        read_catalogue(path, BOX)


@pytest.mark.parametrize("kind", ["link", "virtual", "storage"])
def test_hdf5_never_reads_other_files(path, tmp_path, base, kind):
    other = tmp_path / "other"
    save_hdf5(other, {"pos": base})
    with h5py.File(path, "w") as file:
        if kind == "link":
            file["pos"] = h5py.ExternalLink(other, "pos")
        elif kind == "virtual":
            layout = h5py.VirtualLayout(base.shape, float)
            layout[:] = h5py.VirtualSource(str(other), "pos", base.shape)
            file.create_virtual_dataset("pos", layout)
        else:
            file.create_dataset("pos", data=base, external=str(tmp_path / "raw"))
    with pytest.raises(InputError, match="not followed"):
        read_catalogue(path, BOX, dataset="pos")


def test_real_catalogues(test_data):
    galaxies = read_catalogue(test_data / "catalogs/beyond2pt_L1100.h5", 1100)
    assert galaxies.shot_noise == pytest.approx(9507, abs=1)
    halos = test_data / "catalogs/mpgadget_L500_halos.hdf5"
    with pytest.raises(InputError, match="scale = 500"):
        read_catalogue(halos, 500)
    assert len(read_catalogue(halos, 500, scale=500).positions) == 3303
    assert len(read_catalogue(test_data / "pm_boxes/open_positions.npy", 1000).positions) == 500_749


def test_importing_the_readers_loads_no_heavy_library():
    heavy = "{'numba', 'scipy', 'pandas', 'h5py', 'astropy', 'zarr'}"
    code = f"import sys, bao_service.readers; sys.exit(str({heavy} & set(sys.modules) or '') or 0)"
    subprocess.run([sys.executable, "-c", code], check=True)
