import errno
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bao_kernels.errors import InputError
from bao_kernels.sampling.chain import Draw
from bao_service.store.chain import BLOCK_ROWS, ChainFolder, ChainWriter
from bao_service.store.fence import DiskFullError, Fence, SupersededError
from bao_service.store.folder import JobFolder
from bao_service.store.formats import (
    DamagedError,
    encode_arrays,
    encode_record,
    peek_arrays,
    read_arrays,
    read_record,
)
from bao_service.store.provenance import input_checksums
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
    with monkeypatch.context() as patch, pytest.raises(DiskFullError):
        patch.setattr(os, "fsync", no_space)
        writer.commit({"state": np.array(2)}, {})

    assert not any(writer.fence.stage.iterdir())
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


def test_peeking_never_returns_altered_values(tmp_path):
    file, content = tmp_path / "arrays", encode_arrays({"trace/x": np.arange(3.0)})
    for position in range(len(content)):
        flipped = bytes([content[position] ^ 4])
        file.write_bytes(content[:position] + flipped + content[position + 1 :])
        with suppress(DamagedError):
            assert all(x.tolist() == [0, 1, 2] for x in peek_arrays(file, "trace/").values())


@pytest.fixture(scope="module", params=[2 * BLOCK_ROWS, 2 * BLOCK_ROWS + 50])
def counting_chain(tmp_path_factory, request):
    """A chain whose rows count up, with more of them appended than committed."""
    chain = ChainFolder(JobFolder(tmp_path_factory.mktemp("job")), 0)
    writer = ChainWriter(chain)
    for row in range(4 * BLOCK_ROWS):
        writer.append(Draw({"x": row}, {"y": -row}))
        if writer.iteration == request.param:
            writer.commit({"state": np.array(0)}, {})
    return chain


edges = st.builds(lambda n, d: max(0, n * BLOCK_ROWS + d), st.integers(0, 3), st.integers(-2, 60))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(start=edges, stop=st.none() | edges)
def test_any_range_of_rows_holds_committed_draws_only(counting_chain, start, stop):
    rows = counting_chain.rows(start, stop, keys=["parameters/x"])
    assert list(rows) == ["parameters/x"]
    assert rows["parameters/x"].tolist() == list(range(counting_chain.committed()))[start:stop]


def test_a_slow_reader_of_a_quick_chain_sees_no_damage(tmp_path, monkeypatch):
    writer = ChainWriter(ChainFolder(JobFolder(tmp_path), 0))

    def step():
        writer.append(Draw({"x": writer.iteration}, {}))
        writer.commit({"state": np.array(0)}, {})
        writer.keep_only([writer.iteration])

    def peek_too_late(*arguments):
        if writer.iteration < 4:
            step()
        return peek_arrays(*arguments)

    step()
    monkeypatch.setattr("bao_service.store.chain.peek_arrays", peek_too_late)
    assert writer.folder.rows()["parameters/x"].tolist() == [0, 1, 2, 3]
    writer.folder.checkpoint_file(4).write_bytes(b"")
    with pytest.raises(DamagedError):
        writer.folder.rows()


def test_an_edited_record_is_detected(tmp_path):
    file = tmp_path / "record"
    file.write_bytes(encode_record({"pending": 30}).replace(b": 30", b": 20"))
    with pytest.raises(DamagedError):
        read_record(file)


def test_the_checksum_of_an_input_folder_follows_names_and_contents_but_not_its_place(toy):
    store = toy.centre.with_name("store.zarr")
    (store / "c").mkdir(parents=True)
    (store / "c" / "0").write_text("one")

    def checksum():
        return input_checksums(toy.spec(centre=store))["centre"]

    first = checksum()
    store = store.rename(store.with_name("moved.zarr"))
    assert checksum() == first
    (store / "c" / "0").write_text("two")
    second = checksum()
    (store / "c" / "0").rename(store / "c" / "1")
    assert len({first, second, checksum()}) == 3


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


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"short")])
def test_a_lost_chunk_is_an_error_and_not_a_row_of_nan(tmp_path, rng, damage):
    path, trace = tmp_path / "chains.zarr", {"parameters/a": rng.random((2, 1100))}
    publish(path, Fence(tmp_path), Contents(trace, 0, {}, range(0), {}, {}), 0)
    damage(path / "posterior/a/c/1/1")
    with pytest.raises(DamagedError, match="posterior/a/c/1/1"):
        read_posterior(path)
