"""A spec's starting weights can be megabytes, so large ones are stored as a blob and not in the job's row.

Lists, waits and progress reports then never parse or rewrite them. In the row, `model.init.layers` is empty.
"""

from typing import Any

import orjson
from sqlalchemy import Connection

from fitd.store import blobs, refs

_MAX_BYTES_IN_ROW = 100_000
_STUB: dict[str, Any] = {"layers": []}


def set_apart(connection: Connection, job_id: str, spec: dict[str, Any]) -> dict[str, Any]:
    """The spec for the job's row."""
    text = orjson.dumps(_init(spec))
    if len(text) <= _MAX_BYTES_IN_ROW:
        return spec
    blobs.publish(connection, blobs.Staged(refs.new_id("blob"), 0, text), job_id, "weights")
    return _with_init(spec, _STUB)


def are_apart(spec: dict[str, Any]) -> bool:
    return bool(_init(spec) == _STUB)


def whole_spec(connection: Connection, job_id: str, spec: dict[str, Any]) -> dict[str, Any]:
    text = blobs.read(connection, job_id, "weights") if are_apart(spec) else None
    return spec if text is None else _with_init(spec, orjson.loads(text))


def unparsed_spec(connection: Connection, job_id: str, spec: dict[str, Any]) -> dict[str, Any]:
    """As `whole_spec`, for orjson to write."""
    text = blobs.read(connection, job_id, "weights") if are_apart(spec) else None
    return spec if text is None else _with_init(spec, orjson.Fragment(text))


def _init(spec: dict[str, Any]) -> Any:
    return spec.get("model", {}).get("init")


def _with_init(spec: dict[str, Any], init: object) -> dict[str, Any]:
    return {**spec, "model": {**spec["model"], "init": init}}
