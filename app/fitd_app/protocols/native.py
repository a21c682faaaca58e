"""fitd's own JSON: `{"rows": [...]}` in, `{"predictions": [...]}` out."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from fitd.data.parsing.json_values import load_json
from fitd.errors import InvalidInput, quoted, suggestion
from fitd.specs.model import DecisionOptions
from fitd_app.prediction.cache import LoadedModel
from fitd_app.protocols.base import Decoded, JsonReplies


def request_rows(body: bytes) -> list[Any]:
    given = load_json(body)
    if isinstance(given, dict) and isinstance(rows := given.get("rows"), list):
        if len(given) == 1:
            return rows
        unknown = next(name for name in given if name != "rows")
        in_query = unknown in ("threshold", "interval", "explain", "keep", "format")
        way_out = f"give it in the URL, as ?{unknown}=…" if in_query else suggestion(unknown, ["rows"])
        raise InvalidInput(f"Unknown field {quoted(unknown)}; {way_out}", loc=[unknown])
    raise InvalidInput('The body must hold a list named `rows`, as in {"rows": [{"column": value}]}.', loc=["rows"])


@dataclass(frozen=True, slots=True, eq=False)
class NativeProtocol(JsonReplies):
    options: DecisionOptions  # from the URL
    explains: bool = False  # Such a request is too much work to share a batch.

    def decode(self, loaded: LoadedModel, body: bytes) -> Decoded:
        model = loaded.model
        if flat := model.flat_rows.decode(body):
            return Decoded(len(flat), partial(model.flat_rows.columns, flat), len(body), self.options, [body])
        rows = request_rows(body)
        return Decoded(len(rows), partial(model.parser.parse, rows), len(body), self.options, [body])
