"""A request to paste into a POSIX shell."""

import json
import shlex
from pathlib import Path
from typing import Any
from urllib.request import getproxies

import httpx

from fitd.client.address import is_local, token_for
from fitd.client.client import Client
from fitd.client.connection import path
from fitd.client.terminal import UNPRINTABLE

_LONGEST_BODY = 2000  # characters; pictures and very wide rows go as a file


def curl_line(client: Client, model: str, example: dict[str, Any], file: Path | None) -> str:
    address, url = httpx.URL(client.url), client.url + path("models", model, "predict")
    body = UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(example, ensure_ascii=False))
    if len(body) <= _LONGEST_BODY:
        words = [url, "-H", "Content-Type: application/json", "-d", body]
    else:
        words = [f"{url}?format=csv", "-F", f"file=@{_form_name(file)}"]
    if is_local(address) and getproxies().keys() & {"http", "https", "all"}:
        words += ["--noproxy", "*"]
    token = ' -H "Authorization: Bearer $FITD_TOKEN"' if token_for(address, None) else ""
    return shlex.join(["curl", *words]) + token


def _form_name(file: Path | None) -> str:
    """In curl's own quotes, without which it would cut the name at a comma or semicolon."""
    if file is None or not file.is_file() or UNPRINTABLE.search(str(file)):
        return "FILE"
    return json.dumps(str(file), ensure_ascii=False)
