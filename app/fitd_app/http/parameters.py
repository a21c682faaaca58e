"""Parameters that several routes share."""

import csv
import hashlib
from datetime import datetime
from typing import Annotated, Any, Literal, TypedDict

from fastapi import Body, Depends, Header, Path, Query, Request
from python_multipart.multipart import parse_options_header

from fitd.data.output import MEDIA_TYPES, TableFormat
from fitd.errors import InvalidInput
from fitd.specs.housekeeping import Changes
from fitd.store.resources.idempotency import Key
from fitd_app.http import examples
from fitd_app.http.access import CallerDep
from fitd_app.http.bodies import header

JSON = "application/json"
_FORMATS: dict[str, TableFormat | None] = {media_type: table for table, media_type in MEDIA_TYPES.items()}
_FORMATS[JSON] = None


def example(value: object) -> dict[str, Any]:
    return {"example": {"value": value}}


DatasetRef = Annotated[
    str, Path(description="The dataset's id, its name, or `NAME@3`.", openapi_examples=example(examples.DATASET))
]
ModelRef = Annotated[str, Path(description="The model's id, or an alias.", openapi_examples=example(examples.ALIAS))]
JobId = Annotated[str, Path(description="The job's id.", openapi_examples=example(examples.id_of("job")))]
ChangesBody = Annotated[Changes, Body(openapi_examples=example({"tags": {"team": "growth"}, "note": "Checked."}))]
Wait = Annotated[
    float,
    Query(
        ge=0,
        le=86_400,
        description="Answer when it has ended, or after this many seconds, whichever is first.",
        openapi_examples=example(60),
    ),
]
Format = Annotated[
    Literal["json", "csv", "xlsx"] | None,
    Query(description="`csv` or `xlsx` answers a table. Default: as the `Accept` header asks, else `json`."),
]


class Paging(TypedDict):
    limit: int
    cursor: str | None


async def _paging(
    limit: Annotated[int, Query(ge=1, le=1000, description="The most items in a page.")] = 100,
    cursor: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
) -> Paging:
    return {"limit": limit, "cursor": cursor}


class CommonFilters(TypedDict):
    tags: list[str]
    since: datetime | None
    before: datetime | None


async def _common_filters(
    tag: Annotated[list[str] | None, Query(description="Only those with each tag: `key=value`, or `key`.")] = None,
    since: Annotated[datetime | None, Query(description="Only those made from this date or time (UTC) on.")] = None,
    before: Annotated[datetime | None, Query(description="Only those made before this date or time (UTC).")] = None,
) -> CommonFilters:
    return {"tags": tag or [], "since": since, "before": before}


CommonFiltersDep = Annotated[CommonFilters, Depends(_common_filters)]


class Filters(CommonFilters):
    dataset: str | None
    target: str | None
    sort: str | None


async def _filters(
    common: CommonFiltersDep,
    dataset: Annotated[
        str | None, Query(description="Only those trained on this dataset; for a name, on any of its versions.")
    ] = None,
    target: Annotated[str | None, Query(description="Only those that predict this column.")] = None,
    sort: Annotated[
        str | None, Query(description="A metric such as `rmse` or `roc_auc`: the best on held-out rows come first.")
    ] = None,
) -> Filters:
    return {**common, "dataset": dataset, "target": target, "sort": sort}


async def _idempotency_key(
    request: Request,
    caller: CallerDep,
    idempotency_key: Annotated[
        str | None,
        Header(
            max_length=255,
            description="Any text of your choice. A retry with the same key gets what the first request made.",
        ),
    ] = None,
) -> Key | None:
    """A route with a body replaces the fingerprint."""
    if not idempotency_key:
        return None
    return Key(ascii((caller.name, request.scope["path"])), idempotency_key, hashlib.sha256().hexdigest())


PagingDep = Annotated[Paging, Depends(_paging)]
FiltersDep = Annotated[Filters, Depends(_filters)]
IdempotencyKey = Annotated[Key | None, Depends(_idempotency_key)]


def table_format(request: Request, asked: Literal["json", "csv", "xlsx"] | None) -> TableFormat | None:
    """The table that the query or else the `Accept` header asks for; None for JSON."""
    if asked is not None:
        return None if asked == "json" else asked
    accept = header(request, b"accept").decode("latin-1").lower()
    if "csv" not in accept and "sheet" not in accept:
        return None
    ranges = [parse_options_header(one) for one in accept.split(",")]
    known = [(kind.decode("latin-1"), options) for kind, options in ranges if kind.decode("latin-1") in _FORMATS]
    # Weights are written as 0.x or 1, so their text sorts as they do.
    best, _ = max(known, key=lambda one: one[1].get(b"q", b"1").rstrip(b"0").rstrip(b"."), default=(JSON, {}))
    return _FORMATS[best]


def kept_names(keep: str | None) -> list[str]:
    """Read as a line of CSV, so that a name with a comma can be given in quotes."""
    try:
        return [name.strip() for name in next(csv.reader([keep or ""], skipinitialspace=True), []) if name.strip()]
    except csv.Error:
        raise InvalidInput("`keep` must be one line of names between commas.", loc=["keep"]) from None


def download(table: TableFormat | None, stem: str) -> dict[str, str]:
    """The headers of a reply in this format."""
    if table is None:
        return {"content-type": JSON}
    media_type = MEDIA_TYPES[table] + ("; charset=utf-8" if table == "csv" else "")
    return {"content-type": media_type, "content-disposition": f'attachment; filename="{stem}.{table}"'}
