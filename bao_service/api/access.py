"""Who may talk to the service. Every check comes before any of the body is read."""

import json
import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from bao_kernels.errors import InputError
from bao_service.api.options import MAX_BODY_BYTES

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
UPLOAD_PATH = "/v1/uploads"


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    """Return a refusal. Escaping keeps it valid even if it quotes broken Unicode."""
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


def service_token(file: Path) -> tuple[str, bool]:
    """Return the token, and whether it is the generated one, which a restart keeps."""
    # Taken out of the environment, so that no job's process inherits it.
    if token := os.environ.pop("BAOFIELD_TOKEN", "").strip():
        if not (token.isascii() and token.isprintable()):
            raise InputError("BAOFIELD_TOKEN must be printable ASCII, to fit in an HTTP header.")
        return token, False
    file.touch(mode=0o600)
    if not file.read_text().strip():
        file.write_text(secrets.token_hex(24) + "\n")
    return file.read_text().strip(), True


class Guard:
    """Middleware that checks the Host, the Origin, the token and the size of each request."""

    def __init__(
        self,
        app: ASGIApp,
        *,
        token: str,
        hosts: Iterable[str],
        public_paths: Iterable[str],
        max_upload_bytes: int,
    ) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = {host.lower() for host in (*LOOPBACK_HOSTS, *hosts)}
        self._public_paths, self._max_upload_bytes = set(public_paths), max_upload_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            limit = self._max_upload_bytes if scope["path"] == UPLOAD_PATH else MAX_BODY_BYTES
            app = self._refusal(scope, limit) or RequestBodyLimitMiddleware(app, limit)
        await app(scope, receive, send)

    def _refusal(self, scope: Scope, limit: int) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if _without_port(host) not in self._hosts:
            return problem(400, "This Host is not served. Start the service with --allow-host.")
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            return problem(403, "Requests from the pages of other sites are refused.")
        if scope["path"] not in self._public_paths and not self._has_token(headers):
            return problem(
                401,
                "The token is missing or wrong. Send it as 'Authorization: Bearer TOKEN'.",
                {"WWW-Authenticate": "Bearer"},
            )
        if (size := int(headers.get("content-length", 0))) > limit:
            return problem(413, f"The request has {size:,} bytes, and the limit is {limit:,}.")
        return None

    def _has_token(self, headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), self._token)


def _without_port(host: str) -> str:
    """Any port will do, because a tunnel changes it."""
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdecimal() else host).strip("[]")
