"""HTTP to the service: its URL and token, requests that are safe to repeat, and its refusals as exceptions."""

import json
import os
import ssl
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from ipaddress import ip_address
from typing import IO, Any
from urllib.parse import quote

import httpx

from fitd import errors
from fitd.errors import InvalidInput

DEFAULT_URL = "http://127.0.0.1:8000"
_ERRORS: dict[int, type[errors.FitdError]] = {
    401: errors.Unauthorized,
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Conflict,
    413: errors.TooLarge,
    415: errors.UnsupportedFile,
    422: errors.InvalidInput,
    502: errors.Unavailable,
    503: errors.Unavailable,
    504: errors.Unavailable,
    507: errors.StorageFull,
}
_CONNECT_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 1


@dataclass(frozen=True)
class Form:
    """A multipart body. The file is streamed, and read again from its start in a retry."""

    filename: str
    file: IO[bytes]
    fields: Mapping[str, str]


Body = Form | bytes | Mapping[str, Any] | None


def path(*parts: str) -> str:
    return "/v1/" + "/".join(quote(part, safe="") for part in parts)


def new_key() -> str:
    return os.urandom(16).hex()


def as_json(document: object) -> str:
    """NaN goes out as it is, for the service to refuse by name: as null it would quietly mean the default."""
    try:
        return json.dumps(document, default=_plain)
    except (TypeError, ValueError) as error:
        raise errors.InvalidInput(f"The request cannot be written as JSON: {error}.") from None


def _plain(value: Any) -> object:
    if hasattr(value, "tolist"):  # NumPy, pandas and torch
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"it holds {errors.quoted(value)}")


class Connection:
    """Thread-safe. Every request is repeated through an outage, so each POST that creates must bring a `key`."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float = 600, retry_seconds: float = 20
    ) -> None:
        address = service_url(url)
        self.url, self.token = str(address), token_for(address, token)
        self.timeout, self.retry_seconds = timeout, retry_seconds
        self._is_local, self._has_answered = is_local(address), False
        # Loading the certificates is slow, and plain HTTP needs none.
        verify = address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._http = httpx.Client(
            base_url=address,
            headers={"authorization": f"Bearer {self.token}"} if self.token else None,
            timeout=httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
            verify=verify,
            # Given a transport, httpx ignores the proxy variables: this machine's traffic stays on it.
            transport=httpx.HTTPTransport(verify=verify) if self._is_local else None,
        )

    def close(self) -> None:
        self._http.close()

    def get(self, route: str, **query: Any) -> Any:
        return json.loads(self.send("GET", route, query=query).content)

    def send(
        self,
        method: str,
        route: str,
        body: Body = None,
        *,
        query: Mapping[str, Any] | None = None,
        key: str | None = None,
        into: IO[bytes] | None = None,
    ) -> httpx.Response:
        """A successful response. With `into`, a seekable file, its body goes there instead of into memory."""
        give_up, pause, may_have_arrived = None, 0.05, False
        while True:
            try:
                return self._exchange(self._request(method, route, body, query or {}, key), into)
            except errors.NotFound:
                if method == "DELETE" and may_have_arrived:
                    return httpx.Response(204)
                raise
            except errors.Unavailable as error:
                failure = error
            except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
                failure = self._unreachable(error)
                if not self._has_answered:  # No service was ever reached, so retrying would only delay the error.
                    raise failure from None
            except httpx.TimeoutException:
                late = f"fitd at {self.url} did not answer within {self.timeout:g} seconds."
                raise errors.Unavailable(late, code="timeout") from None
            except httpx.TransportError as error:
                failure, may_have_arrived, self._has_answered = self._unreachable(error), True, True
            give_up = give_up or time.monotonic() + self.retry_seconds
            if time.monotonic() + pause > give_up:
                raise failure
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _request(self, method: str, route: str, body: Body, query: Mapping[str, Any], key: str | None) -> httpx.Request:
        params = {name: value for name, value in query.items() if value is not None}
        headers = {"idempotency-key": key} if key else {}
        if isinstance(body, Form):
            # Naming the type saves httpx from reading the system's table of them.
            files = {"file": (body.filename, body.file, "application/octet-stream")}
            return self._http.build_request(
                method, route, params=params, headers=headers, data=body.fields, files=files
            )
        if body is not None:
            headers["content-type"] = "application/json"
        content = as_json(body) if isinstance(body, Mapping) else body
        return self._http.build_request(method, route, params=params, headers=headers, content=content)

    def _exchange(self, request: httpx.Request, into: IO[bytes] | None) -> httpx.Response:
        with closing(self._http.send(request, stream=True)) as response:
            self._has_answered = True
            if not response.is_success or response.headers.get("content-type", "").startswith("text/html"):
                raise self._refusal(response)
            if into is None:
                response.read()
            else:
                into.seek(0)
                into.truncate()
                into.writelines(response.iter_bytes())
            return response

    def _refusal(self, response: httpx.Response) -> errors.FitdError:
        kind = _ERRORS.get(response.status_code, errors.FitdError)
        if not response.headers.get("content-type", "").startswith("application/problem+json"):
            status = f"{response.status_code} {response.reason_phrase}"
            return kind(f"{self.url} answered {status}, and not as fitd does; check the URL.", code="not_fitd")
        problem = json.loads(response.read())
        detail, faults = problem["detail"], problem["errors"]
        if kind is errors.Unauthorized and self.token is None:
            detail += " This client has no token; set FITD_TOKEN."
        return kind(detail, code=problem["code"], loc=faults[0]["loc"] if faults else ())

    def _unreachable(self, error: httpx.TransportError) -> errors.Unavailable:
        if self._is_local and self.url.startswith("http:"):
            hint = "; start it with `fitd serve`, or set FITD_URL."
        else:
            hint = f": {str(error).rstrip('.') or 'the connection failed'}."
        return errors.Unavailable(f"fitd does not answer at {self.url}{hint}", code="unreachable")


def service_url(given: str | None) -> httpx.URL:
    text = (given or os.environ.get("FITD_URL") or DEFAULT_URL).strip().rstrip("/")
    # The text is not repeated, as it may be a secret that was put in the wrong place.
    wrong = InvalidInput(f"The service's URL must look like {DEFAULT_URL}, with no password or query.")
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
    except httpx.InvalidURL:
        raise wrong from None
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or (url.port or 0) > 65535:
        raise wrong
    return url


def token_for(url: httpx.URL, given: str | None) -> str | None:
    """`FITD_TOKEN` belongs to the service at `FITD_URL`, and is sent to no other."""
    if given is None and (not os.environ.get("FITD_URL") or url == service_url(None)):
        given = os.environ.get("FITD_TOKEN")
    token = (given or "").strip()
    if not (token.isascii() and token.isprintable()):  # The HTTP library's own refusal would show it.
        raise InvalidInput("The token holds characters that no token has; copy it again.")
    return token or None


def is_local(url: httpx.URL) -> bool:
    try:
        address = ip_address(url.host)
    except ValueError:
        return url.host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
