"""A protocol's skin turns a request's body into a model's answer. This is the shape of one, and fitd's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import orjson

from fitd.data.parsing.json_values import load_json
from fitd.errors import InvalidInput, quoted, suggestion
from fitd.model.prediction import EVERY_ROW, Prediction
from fitd_app.prediction.cache import Loaded

Reply = tuple[bytes, dict[str, str]]  # its body and headers
Skin = Callable[[Loaded, bytes], Reply]
"""It may be sent to the pool, so it is a module's function or an instance of a module's class."""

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


@dataclass(frozen=True, slots=True, eq=False)
class OwnJson:
    threshold: float | None
    interval: float | None

    def __call__(self, loaded: Loaded, body: bytes) -> Reply:
        model = loaded.model
        rows = model.flat_rows.decode(body)
        columns = model.flat_rows.columns(rows) if rows else model.parser.parse(request_rows(body))
        return json_reply(loaded, model.predict(columns, threshold=self.threshold, interval=self.interval))

    def answer_lone_rows(self, loaded: Loaded, bodies: list[bytes]) -> list[Reply | None]:
        """Replies for the bodies of one row, from a single prediction. None leaves a body to be answered by itself."""
        model = loaded.model
        replies: list[Reply | None] = [None] * len(bodies)
        lone = {at: rows[0] for at, rows in enumerate(map(model.flat_rows.decode, bodies)) if len(rows) == 1}
        if not lone:
            return replies
        try:
            columns = model.flat_rows.columns(list(lone.values()))
            prediction = model.predict(columns, threshold=self.threshold, interval=self.interval, apart=True)
        except Exception:  # Whichever body caused it will raise it again.
            return replies
        if len(lone) == 1 or not prediction.warnings:  # They do not tell which row they are about.
            for row, at in enumerate(lone):
                replies[at] = json_reply(loaded, prediction, slice(row, row + 1))
        return replies


def json_reply(loaded: Loaded, prediction: Prediction, rows: slice = EVERY_ROW) -> Reply:
    return orjson.dumps(prediction.reply(loaded.id, rows), option=orjson.OPT_SERIALIZE_NUMPY), JSON
