"""A protocol's skin turns a request's body into a model's answer. This is the shape of one, and fitd's own."""

from collections.abc import Callable
from typing import Any

import orjson

from fitd.data.documents import load_json
from fitd.errors import InvalidInput, quoted, suggestion
from fitd.model.prediction import Prediction
from fitd_app.library import Loaded

Skin = Callable[[Loaded, bytes], tuple[bytes, dict[str, str]]]
"""Gives the reply's body and headers. It may be sent to the pool, so it is a module's function or a partial of one."""

JSON = {"content-type": "application/json"}


def request_rows(body: bytes) -> list[Any]:
    given = load_json(body)
    if isinstance(given, dict) and isinstance(rows := given.get("rows"), list):
        if len(given) == 1:
            return rows
        unknown = next(name for name in given if name != "rows")
        in_query = unknown in ("threshold", "interval", "keep", "format")
        way_out = f"give it in the URL, as ?{unknown}=…" if in_query else suggestion(unknown, ["rows"])
        raise InvalidInput(f"Unknown field {quoted(unknown)}; {way_out}", loc=[unknown])
    raise InvalidInput('The body must hold a list named `rows`, as in {"rows": [{"column": value}]}.', loc=["rows"])


def own_json(
    loaded: Loaded, body: bytes, threshold: float | None = None, interval: float | None = None
) -> tuple[bytes, dict[str, str]]:
    return json_reply(loaded, loaded.model.predict_rows(request_rows(body), threshold=threshold, interval=interval))


def json_reply(loaded: Loaded, prediction: Prediction) -> tuple[bytes, dict[str, str]]:
    return orjson.dumps(prediction.reply(loaded.id), option=orjson.OPT_SERIALIZE_NUMPY), JSON
