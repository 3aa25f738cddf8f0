"""The client alone, against a stand-in for the network. tests/api has it against a service."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import bao_client
import httpx
import numpy as np
import pytest
import zarr
from bao_client import Client
from bao_client.inputs import as_file, as_json, label
from hypothesis import given, settings
from hypothesis import strategies as st

from bao_service.api.job_files import parse_reference
from bao_service.readers import read_catalogue, read_linear_power


def client(answer, **options):
    return Client("http://localhost", "token", transport=httpx.MockTransport(answer), **options)


def test_it_imports_nothing_of_the_service_or_the_kernels():
    code = "import sys, bao_client; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "httpx" in loaded.split()
    assert not {"numba", "bao_kernels", "bao_service", "pydantic", "zarr"} & {*loaded.split()}


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (401, bao_client.AccessError),
        (404, bao_client.NotFoundError),
        (409, bao_client.ConflictError),
        (422, bao_client.InvalidInputError),
        (429, bao_client.LimitError),
        (500, bao_client.ServiceError),
    ],
)
def test_a_refusal_is_typed_and_not_repeated(status, error):
    answers = [httpx.Response(status, json={"detail": "because"})]
    with pytest.raises(error, match=r"^because$"):
        client(lambda _: answers.pop()).service()


def test_another_kind_of_server_is_named():
    with pytest.raises(bao_client.ServiceError, match="is not a baofield service"):
        client(lambda _: httpx.Response(200, html="<p>Hello")).service()


def test_an_unanswered_submission_repeats_one_key_and_gives_it(monkeypatch):
    keys, pauses = [], []
    clock = SimpleNamespace(monotonic=lambda: sum(pauses), sleep=pauses.append)
    monkeypatch.setattr("bao_client.connection.time", clock)

    def answer(request):
        if request.url.path == "/v1/validate":
            return httpx.Response(200, json={"inputs": []})
        keys.append(request.headers["Idempotency-Key"])
        return httpx.Response(503)

    with pytest.raises(bao_client.UnreachableError, match="503") as failure:
        client(answer, patience=5).submit({"kind": "any"})
    key = str(failure.value).partition("the key ")[2].split()[0]
    assert len(keys) > 1
    assert 3 < sum(pauses) <= 5
    assert set(keys) == {hashlib.sha256(key.encode()).hexdigest()}


def test_a_download_that_breaks_starts_again(tmp_path):
    def broken():
        yield b"the beginning, "
        raise httpx.ReadError("cut")

    answers = [
        httpx.Response(200, content=b"all"),
        httpx.Response(200, content=broken()),
        httpx.Response(200, json=[{"name": "a.txt", "bytes": 3, "store": False, "new": 1}]),
    ]
    client(lambda _: answers.pop()).job("0").fetch(tmp_path)
    assert (tmp_path / "a.txt").read_bytes() == b"all"


def test_a_listed_name_cannot_leave_the_folder(tmp_path):
    for name in ("../outside", str(tmp_path / "outside")):
        listing = httpx.Response(200, json=[{"name": name, "bytes": 1, "store": False}])
        with pytest.raises(bao_client.ServiceError, match="outside the job"):
            client(lambda _, listing=listing: listing).job("0").fetch(tmp_path / "job")
    assert not list(tmp_path.iterdir())


def test_the_address_and_the_token_are_never_guessed(monkeypatch):
    monkeypatch.delenv("BAOFIELD_URL", raising=False)
    monkeypatch.delenv("BAOFIELD_TOKEN", raising=False)
    with pytest.raises(bao_client.ClientError, match="BAOFIELD_URL"):
        Client()
    with pytest.raises(bao_client.ClientError, match="BAOFIELD_TOKEN"):
        Client("http://localhost")
    with pytest.raises(bao_client.ClientError, match="is not a URL"):
        Client("localhost:8000", "token")


def test_numpy_settings_become_json_and_data_are_set_aside():
    arrays, grid = {}, np.zeros((2, 2, 2))
    job = {"seed": np.int64(3), "beta": np.array([0.5, 1]), "a": {"b": Path("c"), "grid": grid}}
    expected = {"seed": 3, "beta": [0.5, 1], "a": {"b": "c", "grid": "array.npy"}}
    assert json.loads(json.dumps(as_json(job, arrays))) == expected
    assert arrays == {("a", "grid"): grid}
    with pytest.raises(bao_client.InvalidInputError, match=r"data\.box = nan"):
        as_json({"data": {"box": np.nan}}, {})


def test_the_readers_take_what_the_client_packs(tmp_path, rng, spectrum):
    positions = rng.uniform(0, 100, (50, 3))
    zarr.save_array(tmp_path / "store", positions)
    for source in (positions, tmp_path / "store"):
        packed = as_file(source, tmp_path)
        np.testing.assert_array_equal(read_catalogue(packed, 100).positions, positions)
    table = as_file(np.transpose([spectrum.k, spectrum.power]), tmp_path)
    np.testing.assert_array_equal(read_linear_power(table, redshift=0)[0].power, spectrum.power)


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1, max_size=150).filter(lambda name: "/" not in name and name != "."))
def test_any_file_name_gives_a_valid_reference(name):
    assert parse_reference(Path(f"sha256:{'0' * 64}/{label(Path(name))}"))[1] == label(Path(name))
