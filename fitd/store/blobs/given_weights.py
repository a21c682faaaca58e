"""A spec's starting weights can be megabytes, so large ones are stored as a blob and not in a job's or model's row.

Lists, waits and progress reports then never parse or rewrite them. In the row, `model.init.layers` is empty.
"""

from typing import Any

import orjson
from sqlalchemy import Connection

from fitd.store import blobs, refs

_MAX_BYTES_IN_ROW = 100_000
_STUB: dict[str, Any] = {"layers": []}


def set_apart(connection: Connection, owner: str, spec: dict[str, Any]) -> dict[str, Any]:
    """The spec for the owner's row."""
    text = orjson.dumps(_init(spec))
    if len(text) <= _MAX_BYTES_IN_ROW:
        return spec
    blobs.publish(connection, blobs.Staged(refs.new_id("blob"), 0, text), owner, "weights")
    return _with_init(spec, _STUB)


def are_apart(spec: dict[str, Any]) -> bool:
    return bool(_init(spec) == _STUB)


def whole_spec(connection: Connection, owner: str, spec: dict[str, Any]) -> dict[str, Any]:
    text = blobs.read(connection, owner, "weights") if are_apart(spec) else None
    return spec if text is None else _with_init(spec, orjson.loads(text))


def unparsed_spec(connection: Connection, owner: str, spec: dict[str, Any]) -> dict[str, Any]:
    """As `whole_spec`, for orjson to write."""
    text = blobs.read(connection, owner, "weights") if are_apart(spec) else None
    return spec if text is None else _with_init(spec, orjson.Fragment(text))


def left_out(spec: dict[str, Any]) -> dict[str, Any]:
    """For a caller who may not read weights."""
    if not (isinstance(init := _init(spec), dict) and "layers" in init):
        return spec
    return {**spec, "model": {name: value for name, value in spec["model"].items() if name != "init"}}


def _init(spec: dict[str, Any]) -> Any:
    return spec.get("model", {}).get("init")


def _with_init(spec: dict[str, Any], init: object) -> dict[str, Any]:
    return {**spec, "model": {**spec["model"], "init": init}}
