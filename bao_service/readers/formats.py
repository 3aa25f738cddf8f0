"""List the arrays in a file, whose format is told from its content and never from its name.

Files may come from other people, so nothing here unpickles or follows a link to another file.
"""

import gzip
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np

from bao_kernels.errors import InputError
from bao_service.readers.columns import is_transposed
from bao_service.readers.stored import Fields, Mapped, Stored
from bao_service.readers.text import TextTable

Source = Path | str | np.ndarray

# What the libraries raise for a missing, truncated or damaged file.
_DAMAGE = (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error)
_ZARR_MARKERS = {"zarr.json", ".zarray", ".zgroup"}


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Turn a library's complaint about a file into one line for its owner."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or str(error).strip().split("\n")[0]
        raise InputError(f"Cannot read {Path(path).name}: {reason}") from error


@contextmanager
def open_arrays(source: Source) -> Iterator[list[Stored]]:
    """Yield the arrays of `source`, which can be read until the block ends."""
    if not isinstance(source, Path | str):
        yield [_in_memory(source)]
        return
    with reading(source), ExitStack() as open_files:
        yield _list_arrays(Path(source), open_files)


def _list_arrays(path: Path, open_files: ExitStack) -> list[Stored]:
    if path.is_dir():
        if not any((path / marker).exists() for marker in _ZARR_MARKERS):
            raise InputError(f"{path.name} is a folder, and not a Zarr store. Name one file.")
        return _zarr_arrays(path)
    file = open_files.enter_context(path.open("rb"))
    head = file.read(8200)
    if head.startswith(b"\x93NUMPY"):
        values = np.load(path, mmap_mode="r", allow_pickle=False)
        return [Stored("", values.shape, values.dtype, lambda _: Mapped(file, values))]
    if head.startswith(b"PK"):
        return _zip_arrays(path, open_files)
    # HDF5 allows a user block before its signature.
    if any(head.startswith(b"\x89HDF", start) for start in (0, 512, 1024, 2048, 4096, 8192)):
        return _hdf5_arrays(path, file, open_files)
    compressed = head.startswith(b"\x1f\x8b")
    if compressed:
        with gzip.open(path) as unpacked:
            head = unpacked.read(80)
    if head.startswith(b"SIMPLE  ="):
        return _fits_arrays(path, open_files)
    table = TextTable(path, compressed=compressed)
    return [Stored("", (), table.dtype, lambda names: Fields(table.read(names)), private=True)]


def _in_memory(values: np.ndarray) -> Stored:
    if np.ma.is_masked(values):
        raise InputError("The array has masked entries. Remove or fill them.")
    array = np.asarray(values)
    return Stored("", array.shape, array.dtype, lambda _: array)


class _Rows:
    """Consecutive rows of a C-ordered array in a stream."""

    def __init__(self, file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._file, self._shape, self._dtype = file, shape, dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        shape = len(range(self._shape[0])[rows]), *self._shape[1:]
        content = self._file.read(prod(shape) * self._dtype.itemsize)
        return np.frombuffer(content, self._dtype).reshape(shape)


def _zip_arrays(path: Path, open_files: ExitStack) -> list[Stored]:
    archive = open_files.enter_context(zipfile.ZipFile(path))
    if _ZARR_MARKERS & set(archive.namelist()):
        from zarr.storage import ZipStore

        store = ZipStore(path, mode="r")
        arrays = _zarr_arrays(store)
        open_files.callback(store.close)
        return arrays

    def read_whole(member: str, _: list[str]) -> np.ndarray:
        with archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    def describe(member: str) -> Stored:
        name, file = member.removesuffix(".npy"), open_files.enter_context(archive.open(member))
        if np.lib.format.read_magic(file) == (1, 0):
            shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(file)
        if fortran_order or is_transposed(shape) or dtype.hasobject:
            return Stored(name, shape, dtype, partial(read_whole, member))
        return Stored(name, shape, dtype, lambda _: _Rows(file, shape, dtype), sequential=True)

    members = [member for member in archive.namelist() if member.endswith(".npy")]
    if not members:
        raise InputError(f"{path.name} is a zip archive, but neither npz nor Zarr. Unpack it.")
    return [describe(member) for member in members]


def _hdf5_arrays(path: Path, file: IO[bytes], open_files: ExitStack) -> list[Stored]:
    import h5py

    def read(dataset: h5py.Dataset, fields: list[str]) -> Any:
        if dataset.is_virtual or dataset.external:
            raise InputError(
                f"The HDF5 dataset {dataset.name} keeps its values in other files, which are not"
                " followed. Copy the values into one file."
            )
        offset, dtype = dataset.id.get_offset(), dataset.dtype
        if offset and not dtype.hasobject and dataset.id.get_type() == h5py.h5t.py_create(dtype):
            # HDF5 itself serves only one thread.
            return Mapped(file, np.memmap(path, dtype, "r", offset, dataset.shape))
        if fields and len(fields) < len(dataset.dtype.names):
            return dataset.fields(fields)
        return dataset

    def shape(dataset: h5py.Dataset) -> tuple[int, ...]:
        if not dataset.is_virtual:
            return dataset.shape or ()
        # Its true shape may be found by opening the files that it points to.
        layout = dataset.id.get_create_plist()
        return layout.get_virtual_vspace(0).shape if layout.get_virtual_count() else ()

    arrays = []

    def add(name: str, node: h5py.HLObject) -> None:
        if isinstance(node, h5py.Dataset):
            arrays.append(Stored(name, shape(node), node.dtype, partial(read, node), node.chunks))

    open_files.enter_context(h5py.File(path, "r")).visititems(add)  # Visits only hard links.
    if not arrays:
        raise InputError(f"{path.name} holds no dataset. Links to other files are not followed.")
    return arrays


def _fits_arrays(path: Path, open_files: ExitStack) -> list[Stored]:
    from astropy.io import fits

    def read(hdu: Any, fields: list[str]) -> Any:
        try:
            return Fields({name: hdu.data[name] for name in fields}) if fields else hdu.data
        except TypeError as error:  # NumPy's word for a buffer that ends early.
            raise OSError("the FITS file is truncated") from error

    with warnings.catch_warnings(action="ignore"):  # About header cards, which are not used.
        hdus = open_files.enter_context(fits.open(path, lazy_load_hdus=False))
    names = [hdu.name for hdu in hdus]
    arrays = []
    for number, hdu in enumerate(hdus):
        name = hdu.name if hdu.name and names.count(hdu.name) == 1 else str(number)
        if isinstance(hdu, fits.BinTableHDU | fits.TableHDU):
            dtype = hdu.columns.dtype
            if isinstance(hdu, fits.TableHDU):  # Its numbers are stored as characters.
                dtype = np.dtype([(column.name, column.dtype) for column in hdu.columns])
            arrays.append(Stored(name, (hdu.header["NAXIS2"],), dtype, partial(read, hdu)))
        elif hdu.is_image and hdu.shape:
            arrays.append(Stored(name, hdu.shape, np.dtype(float), partial(read, hdu)))
    return arrays


class _Chunked:
    """A Zarr array that reports damage as files do."""

    def __init__(self, array: Any, _fields: list[str]) -> None:
        codecs = (*array.filters, *array.compressors)
        if any(getattr(codec, "codec_id", None) == "pickle" for codec in codecs):
            raise ValueError("it is pickled, and unpickling could run any code")
        self._array = array

    def __getitem__(self, index: Any) -> np.ndarray:
        try:
            return self._array[index]
        except RuntimeError as error:  # From the codecs, for a damaged chunk.
            raise OSError(str(error)) from error


def _zarr_arrays(store: Any) -> list[Stored]:
    import zarr

    root = zarr.open(store, mode="r")
    nodes = root.members(max_depth=None) if isinstance(root, zarr.Group) else [("", root)]
    return [
        Stored(name, node.shape, np.dtype(node.dtype), partial(_Chunked, node), node.chunks)
        for name, node in sorted(nodes, key=lambda member: member[0])
        if isinstance(node, zarr.Array)
    ]
