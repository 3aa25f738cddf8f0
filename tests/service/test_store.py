import errno
import os
from pathlib import Path

import numpy as np
import pytest

from bao_kernels.errors import InputError
from bao_kernels.sampling.chain import Draw
from bao_service.store.chain import ChainFolder, ChainWriter
from bao_service.store.fence import Fence, SupersededError
from bao_service.store.folder import JobFolder
from bao_service.store.formats import (
    DamagedError,
    encode_arrays,
    encode_record,
    read_arrays,
    read_record,
)
from bao_service.store.publisher import Contents, publish, read_posterior


def test_a_superseded_writer_can_neither_write_nor_delete(tmp_path):
    file, stale = tmp_path / "file", Fence(tmp_path)
    Fence(tmp_path).write(file, b"new")

    with pytest.raises(SupersededError):
        stale.write(file, b"old")
    with pytest.raises(SupersededError):
        stale.discard(file)
    assert file.read_bytes() == b"new"


def test_a_writer_frozen_just_before_its_rename_is_shut_out(tmp_path, monkeypatch):
    file, stale = tmp_path / "file", Fence(tmp_path)

    def take_over(descriptor):
        monkeypatch.undo()
        Fence(tmp_path).write(file, b"new")

    monkeypatch.setattr(os, "fsync", take_over)
    with pytest.raises(SupersededError):
        stale.write(file, b"old")
    assert file.read_bytes() == b"new"


def test_content_is_synced_before_the_rename_and_the_folder_after(tmp_path, monkeypatch):
    file, fence, visible = tmp_path / "file", Fence(tmp_path), []
    monkeypatch.setattr(os, "fsync", lambda _: visible.append(file.exists()))
    fence.write(file, b"content")
    assert visible == [False, True]


def test_a_full_disk_keeps_the_last_commit(tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    chain = ChainFolder(JobFolder(tmp_path), 0)
    writer = ChainWriter(chain)
    writer.append(Draw({"x": 1.0}, {}))
    writer.commit({"state": np.array(1)}, {})
    writer.append(Draw({"x": 2.0}, {}))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", no_space)
        writer.commit({"state": np.array(2)}, {})

    assert ChainWriter(chain).resume() == {"state": 1}
    assert chain.trace(chain.committed())["parameters/x"].tolist() == [1.0]


def test_every_flipped_byte_and_truncation_of_an_archive_is_detected(tmp_path):
    file, content = tmp_path / "arrays", encode_arrays({"x": np.arange(3.0)})
    for position in range(len(content)):
        flipped = content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :]
        for damaged in flipped, content[:position]:
            file.write_bytes(damaged)
            with pytest.raises(DamagedError):
                read_arrays(file)


def test_an_edited_record_is_detected(tmp_path):
    file = tmp_path / "record"
    file.write_bytes(encode_record({"pending": 30}).replace(b": 30", b": 20"))
    with pytest.raises(DamagedError):
        read_record(file)


def test_another_store_format_is_refused(tmp_path):
    folder = JobFolder(tmp_path)
    folder.identity_file.write_bytes(encode_record({"format": 99}))
    with pytest.raises(InputError, match="store format 99"):
        folder.identity()


def test_a_reader_sees_whole_rounds_at_every_moment_of_publishing(tmp_path, monkeypatch, rng):
    path, fence, draws = tmp_path / "chains.zarr", Fence(tmp_path), rng.random((2, 1100))
    seen = set()

    def publish_first(count, already):
        trace = {"parameters/a": draws[:, :count], "parameters/b": draws[:, :count]}
        publish(path, fence, Contents(trace, 0, {}, range(0), {}, {}), already)

    def replace_and_read(source, target):
        os.rename(source, target)  # noqa: PTH104
        a, b = read_posterior(path).values()
        np.testing.assert_array_equal([a, b], [draws[:, : a.shape[1]]] * 2)
        seen.add(a.shape[1])

    publish_first(1000, already=0)
    monkeypatch.setattr(Path, "replace", replace_and_read)
    publish_first(1100, already=1000)
    assert seen == {1000, 1100}
