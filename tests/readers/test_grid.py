import h5py
import numcodecs
import numpy as np
import pytest
import zarr

from bao_kernels.errors import InputError
from bao_service.readers import read_grid


@pytest.fixture
def counts(rng):
    return rng.poisson(4, (9, 9, 9))


@pytest.fixture
def delta(counts):
    return counts / counts.mean() - 1


def test_quantity_is_recognised_and_the_source_unchanged(counts, delta):
    for values, mean_count in ((delta, None), (1 + delta, None), (1.0 * counts, counts.mean())):
        before = values.copy()
        grid = read_grid(values)
        np.testing.assert_allclose(grid.delta, delta, atol=1e-14)
        np.testing.assert_array_equal(values, before)
        assert grid.mean_count == mean_count


def test_doubtful_or_contradicted_quantity_is_refused(counts, delta):
    one_per_cell = np.indices((4, 4, 4))[0] % 2 * 2
    for values, quantity in (
        (counts * 0.37, None),
        (one_per_cell, None),
        (1 + delta, "delta"),
        (delta, "1+delta"),
        (delta, "counts"),
    ):
        with pytest.raises(InputError, match=r"\[data\] quantity"):
            read_grid(values, quantity=quantity)
    np.testing.assert_allclose(read_grid(counts * 0.37, quantity="counts").delta, delta, atol=1e-14)


def test_formats_keep_the_order_of_axes(tmp_path, delta):
    np.save(tmp_path / "a.npy", np.asfortranarray(delta.astype(">f8")))
    np.savez(tmp_path / "b.npz", field=delta, box=100)
    with h5py.File(tmp_path / "c", "w") as file:
        file["fields/delta"] = delta
    zarr.save_array(tmp_path / "d", delta, zarr_format=2)
    zarr.save_group(tmp_path / "e", delta=delta, x=np.arange(9))
    with zarr.storage.ZipStore(tmp_path / "f", mode="w") as store:
        zarr.create_array(store, data=delta)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_grid(path).delta, delta)


def test_several_grids_need_a_choice(tmp_path, delta):
    np.savez(tmp_path / "two.npz", early=delta, late=2 * delta)
    with pytest.raises(InputError, match=r"early.*late.*\[data\] dataset"):
        read_grid(tmp_path / "two.npz")
    np.testing.assert_array_equal(read_grid(tmp_path / "two.npz", dataset="late").delta, 2 * delta)


def test_pickled_zarr_is_refused(tmp_path, delta):
    zarr.create_array(tmp_path / "z", data=delta, zarr_format=2, compressors=numcodecs.Pickle())
    with pytest.raises(InputError, match=r"Cannot read.*pickle"):
        read_grid(tmp_path / "z")


def test_bad_grids_are_refused(delta):
    holed = delta.copy()
    holed[1, 2, 3] = np.nan
    for values, message in (
        (holed, r"1 of.*\(1, 2, 3\)"),
        (delta[:, :, :5], r"\(9, 9, 5\)"),
        (delta.reshape(-1, 3), r"\[data\] catalog"),
        (delta + 0j, "real numbers"),
        (0 * delta, "nothing to measure"),
    ):
        with pytest.raises(InputError, match=message):
            read_grid(values)


def test_real_grid_of_one_plus_delta(test_data):
    path = test_data / "catalogs/mpgadget_L500_linear_z0.npy"
    np.testing.assert_allclose(read_grid(path).delta, np.load(path) - 1, atol=1e-5)
