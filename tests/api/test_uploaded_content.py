"""An upload is read by the service's own user, so its content must lead to no other file."""

import json
import pickle
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from bao_kernels.errors import InputError
from bao_service.readers import read_catalogue

ROWS = 777


@pytest.fixture
def private(tmp_path, rng):
    positions = rng.uniform(0, 100, (ROWS, 3))
    positions.tofile(tmp_path / "private.raw")
    with h5py.File(tmp_path / "private.h5", "w") as file:
        file["positions"] = positions
    return tmp_path / "private.h5"


def external_link(file, private):
    file["positions"] = h5py.ExternalLink(private, "positions")


def external_storage(file, private):
    storage = [(private.with_suffix(".raw"), 0, ROWS * 24)]
    file.create_dataset("positions", (ROWS, 3), float, external=storage)


def virtual(file, private):
    layout = h5py.VirtualLayout((ROWS, 3), float)
    layout[:] = h5py.VirtualSource(private, "positions", (ROWS, 3))
    file.create_virtual_dataset("positions", layout)


def growing_virtual(file, private):
    """HDF5 opens the other file merely to tell the shape of this one."""
    layout = h5py.VirtualLayout((1, 3), float, maxshape=(None, 3))
    source = h5py.VirtualSource(private, "positions", (1, 3), maxshape=(None, 3))
    layout[: h5py.h5s.UNLIMITED] = source[: h5py.h5s.UNLIMITED]
    file.create_virtual_dataset("positions", layout)


@pytest.mark.parametrize("refer", [external_link, external_storage, virtual, growing_virtual])
@pytest.mark.parametrize("dataset", ["positions", "absent"])
def test_hdf5_leads_to_no_other_file(tmp_path, private, refer, dataset):
    with h5py.File(tmp_path / "upload", "w") as file:
        refer(file, private)
    with pytest.raises(InputError) as refusal:
        read_catalogue(tmp_path / "upload", 100, dataset=dataset)
    assert refer is not growing_virtual or str(ROWS) not in str(refusal.value)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def zarr_2(**codecs):
    array = {"zarr_format": 2, "shape": [4, 3], "chunks": [4, 3], "dtype": "<f8", "order": "C"}
    return array | {"fill_value": 0, "compressor": None, "filters": None} | codecs


@pytest.mark.parametrize(
    "metadata",
    [
        zarr_2(compressor={"id": "pickle"}),
        zarr_2(filters=[{"id": "pickle"}]),
        zarr_2(dtype="|O", fill_value="", filters=[{"id": "vlen-utf8"}, {"id": "pickle"}]),
        zarr_2(
            dtype=[[axis, "<f8"] for axis in "xyz"],
            shape=[4],
            chunks=[4],
            fill_value=None,
            compressor={"id": "pickle"},
        ),
    ],
)
def test_zarr_is_never_unpickled(tmp_path, metadata):
    with zipfile.ZipFile(tmp_path / "upload", "w") as archive:
        archive.writestr(".zarray", json.dumps(metadata))
        for chunk in ("0", "0.0"):
            archive.writestr(chunk, pickle.dumps(Touch(tmp_path / "unpickled")))
    with pytest.raises(InputError):
        read_catalogue(tmp_path / "upload", 100)
    assert not (tmp_path / "unpickled").exists()


def test_npy_is_never_unpickled(tmp_path):
    np.save(tmp_path / "upload.npy", np.full((4, 3), Touch(tmp_path / "unpickled")))
    with pytest.raises(InputError):
        read_catalogue(tmp_path / "upload.npy", 100)
    assert not (tmp_path / "unpickled").exists()
