"""`/docs`: Swagger UI, set up so that its examples work from top to bottom."""

from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse

from fitd_app.http.routing import allow

_SCRIPT = Path(__file__).with_name("page.js").read_text(encoding="utf-8")
_PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>fitd API</title>
<link rel="icon" href="/dashboard/icon.svg">
<link rel="stylesheet" href="/static-offline-docs/swagger-ui.css">
<div id="swagger-ui"></div>
<script src="/static-offline-docs/swagger-ui-bundle.js"></script>
<script type="module">{_SCRIPT}</script>
</html>"""


@allow("anyone")
async def _page() -> Response:
    return HTMLResponse(_PAGE)


def add_to(api: FastAPI) -> None:
    api.add_api_route("/docs", _page, methods=["GET", "HEAD"], include_in_schema=False)
