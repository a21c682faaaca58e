"""Where the service is, and the token that goes there."""

import os
from ipaddress import ip_address

import httpx

from fitd.errors import InvalidInput

DEFAULT_URL = "http://127.0.0.1:8000"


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
