"""HTTP with timeouts, typed errors and retries. Every request of the API is safe to repeat."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx

from bao_client import errors

_ERRORS = {
    400: errors.InvalidInputError,
    401: errors.AccessError,
    403: errors.AccessError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
    413: errors.LimitError,
    422: errors.InvalidInputError,
    429: errors.LimitError,
    507: errors.LimitError,
}
# What a proxy answers while the service behind it restarts.
_GATEWAY_STATUSES = (502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0


class Connection:
    """One service. A request that gets no answer is repeated for `patience` seconds."""

    def __init__(
        self,
        url: str,
        token: str,
        timeout: float,
        patience: float,
        transport: httpx.BaseTransport | None,
    ) -> None:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise errors.InvalidInputError(f"'{url}' is not a URL such as http://127.0.0.1:8000.")
        if not (token.isascii() and token.isprintable()):
            raise errors.AccessError("The token has characters that no token has.")
        self.url, self.timeout, self._patience = url.rstrip("/"), timeout, patience
        self._http = httpx.Client(
            base_url=f"{self.url}/v1",
            headers={"Authorization": f"Bearer {token}"},
            timeout=timeout,
            transport=transport,
            # A cluster's HTTP proxy cannot reach this machine's loopback, nor should see the token.
            trust_env=address.host not in ("localhost", "127.0.0.1", "::1"),
        )

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, *, patience: float = 0, **options: Any) -> Any:
        """Return the JSON answer to a request. Parameters that are None are left out."""
        given = options.pop("params", {})
        params = {name: value for name, value in given.items() if value is not None}
        return self._retrying(
            lambda: _decoded(self._http.request(method, path, params=params, **options)), patience
        )

    def upload(self, source: Path) -> Any:
        """Stream a file to the service."""

        def attempt() -> Any:
            with source.open("rb") as file:
                return _decoded(self._http.post("/uploads", content=file))

        return self._retrying(attempt)

    def download(self, path: str, target: Path) -> None:
        """Stream an answer to a file."""

        def attempt() -> None:
            with self._http.stream("GET", path) as response, target.open("wb") as file:
                _raise_refusal(response)
                file.writelines(response.iter_bytes())

        self._retrying(attempt)

    def _retrying[T](self, attempt: Callable[[], T], patience: float = 0) -> T:
        pause, deadline = _FIRST_PAUSE, None
        while True:
            try:
                return attempt()
            except httpx.TransportError as error:
                deadline = deadline or time.monotonic() + max(patience, self._patience)
                if time.monotonic() + pause > deadline:
                    reason = str(error).rstrip(".") or type(error).__name__
                    raise errors.UnreachableError(f"No answer from {self.url}: {reason}.") from None
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


def _decoded(response: httpx.Response) -> Any:
    _raise_refusal(response)
    try:
        return response.json() if response.content else None
    except ValueError:
        raise errors.ServiceError(f"{response.url} is not a baofield service.") from None


def _raise_refusal(response: httpx.Response) -> None:
    if response.is_success:
        return
    status = f"{response.status_code} {response.reason_phrase}"
    if response.status_code in _GATEWAY_STATUSES:
        raise httpx.ProxyError(status)
    response.read()
    try:
        detail = response.json()["detail"]
    except ValueError, KeyError, TypeError:
        detail = f"{response.url} answered {status}."
    raise _ERRORS.get(response.status_code, errors.ServiceError)(detail)
