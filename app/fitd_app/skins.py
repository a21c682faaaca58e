"""A protocol's skin turns a request's body into a model's answer. This is the shape of one, and fitd's own."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from fitd.data.documents import load_json
from fitd.data.limits import MIB
from fitd.errors import InvalidInput, quoted, suggestion
from fitd.model.prediction import Prediction
from fitd_app.library import Loaded

Skin = Callable[[Loaded, bytes], tuple[bytes, dict[str, str]]]
"""Gives the reply's body and headers. It may be sent to the pool, so it is a module's function or a partial of one."""

JSON = {"content-type": "application/json"}
_QUICK_BYTES = range(4096, 2 * MIB)  # orjson reserves many times a body's size.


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
    model = loaded.model
    rows = _flat_rows(body) if model.parser.only_numbers and len(body) in _QUICK_BYTES else None
    return json_reply(loaded, model.predict_rows(rows or request_rows(body), threshold=threshold, interval=interval))


def _flat_rows(body: bytes) -> list[Any] | None:
    """`request_rows` for number columns alone, as orjson is quicker but rounds an integer past 64 bits to a float.

    None leaves the rest to that function: a fault, a bare NaN, and nesting, of which orjson allows more.
    """
    with suppress(orjson.JSONDecodeError):
        match orjson.loads(body):
            case {"rows": list(rows), **others} if not others and set(map(type, rows)) == {dict}:
                text = np.frombuffer(body, np.uint8)
                if np.count_nonzero(text == ord("{")) + np.count_nonzero(text == ord("[")) == len(rows) + 2:
                    return rows
    return None


def json_reply(loaded: Loaded, prediction: Prediction) -> tuple[bytes, dict[str, str]]:
    return orjson.dumps(prediction.reply(loaded.id), option=orjson.OPT_SERIALIZE_NUMPY), JSON
