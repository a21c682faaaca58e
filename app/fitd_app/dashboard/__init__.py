"""The dashboard: one page at `/`, and the files that it loads. They hold no data, so anyone may read them."""

import base64
import hashlib
import mimetypes
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from fitd_app.http.routing import allow

_FOLDER = Path(__file__).with_name("static")
_PAGE = (_FOLDER / "index.html").read_text(encoding="utf-8")
# An import map can only be inline, so the policy admits it by its hash.
_IMPORT_MAP = _PAGE.partition('<script type="importmap">')[2].partition("</script>")[0]
_IMPORT_MAP_HASH = base64.b64encode(hashlib.sha256(_IMPORT_MAP.encode()).digest()).decode()
_POLICY = (
    "default-src 'none'",
    f"script-src 'self' 'sha256-{_IMPORT_MAP_HASH}'",
    "style-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "cache-control": "no-cache",  # Or an upgrade would leave a browser with a mix of old and new modules.
}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


@allow("anyone")
async def _page() -> Response:
    return HTMLResponse(_PAGE, headers=_HEADERS)


def add_to(api: FastAPI) -> None:
    for suffix in (".js", ".mjs"):  # A browser refuses a module of any other type, which a system's own table may give.
        mimetypes.add_type("text/javascript", suffix)
    api.add_api_route("/", _page, methods=["GET", "HEAD"], include_in_schema=False)
    api.mount("/dashboard", _Files(directory=_FOLDER))
