import hashlib
import socket

import httpx
import psutil
import pytest
from bao_client import AccessError, Client, LimitError


def answer_to_headers(service, path, **headers):
    """Announce a body and send none, so that only a check on the headers can answer."""
    headers = {
        "Host": "localhost",
        "Authorization": f"Bearer {service.token}",
        "Content-Length": 1000,
        **headers,
    }
    lines = [f"POST {path} HTTP/1.1", *(f"{key}: {value}" for key, value in headers.items())]
    with socket.create_connection(("127.0.0.1", int(service.port)), timeout=30) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        return int(connection.recv(100).split()[1])


@pytest.mark.parametrize("path", ["/v1/uploads", "/v1/jobs"])
@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Authorization": "Bearer β"}, 401),
        ({"Authorization": ""}, 401),
        ({"Host": "localhost.example"}, 400),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Length": 10**6 + 1}, 413),
    ],
)
def test_refusals_come_before_the_body(service, path, headers, status):
    assert answer_to_headers(service, path, **headers) == status


def test_every_route_but_the_page_needs_the_token(service):
    paths = service.http.get("/v1/openapi.json").json()["paths"]
    with httpx.Client(base_url=service.url, trust_env=False) as stranger:
        for path, methods in (paths | {"/v1/openapi.json": ["get"]}).items():
            for method in methods:
                assert stranger.request(method, path).status_code == 401
        assert stranger.get("/").status_code == 200
    with pytest.raises(AccessError):
        Client(service.url, "wrong").service()


def test_a_tunnel_may_change_the_port(service):
    for host in ("localhost:9", "[::1]:9", "127.0.0.1"):
        headers = {"Host": host, "Origin": f"http://{host}"}
        assert service.http.get("/v1/jobs", headers=headers).status_code == 200


def test_it_listens_on_the_loopback_only(service):
    sockets = psutil.Process(service.process.pid).net_connections()
    assert [item.laddr.ip for item in sockets if item.status == "LISTEN"] == ["127.0.0.1"]


def test_uploads_are_stored_by_content_and_within_the_limit(service, tmp_path):
    content = bytes(range(256)) * 1000
    upload = service.http.post("/v1/uploads", content=iter([content[:7], content[7:]])).json()
    assert upload["sha256"] == hashlib.sha256(content).hexdigest()
    assert (service.data / "uploads" / upload["sha256"]).read_bytes() == content

    before = service.client.uploads()
    assert service.http.post("/v1/uploads", content=iter([content] * 4)).status_code == 413
    (tmp_path / "large").write_bytes(content * 4)
    with pytest.raises(LimitError, match="1,024,000 bytes, and the limit is 1,000,000"):
        service.client.upload(tmp_path / "large")
    with socket.create_connection(("127.0.0.1", int(service.port))) as cut_short:
        head = f"Host: localhost\r\nAuthorization: Bearer {service.token}\r\nContent-Length: 99"
        cut_short.sendall(f"POST /v1/uploads HTTP/1.1\r\n{head}\r\n\r\nsome".encode())
        service.until(lambda: list(service.data.glob("epochs/*/stage*/*")))
    service.until(lambda: not list(service.data.glob("epochs/*/stage*/*")))
    assert service.client.uploads() == before


def test_a_job_cannot_name_a_path(service):
    sha256 = service.client.upload(service.centre).partition("/")[0]
    for name in (
        str(service.centre),
        "../centre.txt",
        f"{sha256}/..",
        f"{sha256}/../../../../../centre.txt",
        f"{sha256}/a\n",
        "sha256:" + "0" * 64,
    ):
        response = service.http.post("/v1/jobs", json={"kind": "toy", "centre": name})
        assert response.status_code == 422
        assert response.json()["detail"].startswith("centre: ")


def test_only_listed_files_are_served(service, finished):
    files = f"/v1/jobs/{finished.id}/files"
    link = service.data / "jobs" / finished.id / "output" / "link.txt"
    link.symlink_to(service.centre)
    for name in ("link.txt", "..%2Fticket.json", f"%2F{service.centre}", "rounds.json", "%00", ""):
        assert service.http.get(f"{files}/{name}").status_code == 404
    assert service.http.get(f"{files}/job.json").headers["Content-Security-Policy"] == "sandbox"
    assert service.http.get(f"/v1/jobs/{finished.id}/draws?part=../output").status_code == 422


@pytest.mark.parametrize(
    "body",
    [
        '{"kind": "family", "seed": NaN}',
        '{"kind": "family", "name": "\\ud800"}',
        '{"kind": "family", "\\ud800": 1}',
        '{"kind": ["family"]}',
        "[1]",
        "{",
    ],
)
def test_malformed_bodies_are_explained(service, body):
    headers = {"Content-Type": "application/json"}
    response = service.http.post("/v1/jobs", content=body, headers=headers)
    assert response.status_code == 422
    assert isinstance(response.json()["detail"], str)
