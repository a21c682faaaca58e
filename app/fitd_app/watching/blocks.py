"""What the blocks of an alias's log hold. It is stored, so a change needs a new format.

- `keys`: a JSON list with each row's key as text, or null.
- `answers`: JSON, as `Answers` or `Outcomes`.
- `requests`: JSON documents between NUL bytes. One is a body in fitd's own protocol, as it was sent, which costs a
  request almost nothing; or it is `{"columns": {name: cells}}`, with the features as the model read them.
"""

import codecs
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypedDict

import msgspec
import numpy as np
import orjson
from pydantic_core import from_json, to_json

from fitd.columns import Array, Columns, numbers
from fitd.data.parsing.names import flattened
from fitd.data.parsing.values import as_text
from fitd.data.parsing.words import tidy
from fitd.data.table import json_cells
from fitd.encoding.target import ClassTarget
from fitd.errors import InvalidInput
from fitd.model.trained import TrainedModel
from fitd.specs.base import Label
from fitd.store.resources.logs import ActiveLog, Block

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?(Z|[+-]\d\d:?\d\d)?")

Named = Mapping[str, Sequence[Any]]
Sent = list[bytes] | Callable[[], Named]
"""A request as it came: bodies in fitd's own protocol, or a way to get those of its columns that have names."""


class Answers(TypedDict):
    model: str
    targets: list[str]
    classes: list[Label] | None
    sizes: list[int]  # the rows of each document
    times: list[float]  # when each was answered
    values: Any  # [rows, classes or targets]
    labels: list[Label | None] | None


class Outcomes(TypedDict):
    targets: list[str]
    time: float
    values: list[list[Label]]  # [rows, targets]


class Call(NamedTuple):
    """Some rows that were predicted together."""

    columns: Columns
    decoded: Array
    labels: list[Label | None] | Array
    sent: Sent
    time: float


def key_text(cell: object) -> str | None:
    """Equal for 7, 7.0, "7" and " 7.0", as a key may pass through JSON on one way and a spreadsheet on the other."""
    if type(cell) is str:
        text = tidy(cell)
        if ":" in text and _MOMENT.fullmatch(text):
            return _moment_text(text)
        return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text or None
    if type(cell) is int:
        return str(cell)
    return as_text(cell) if isinstance(cell, bool | float) and cell == cell else None


def _moment_text(text: str) -> str:
    """Each format spells a time in its own way, and Parquet gives a day as its midnight."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat().removesuffix("T00:00:00")
    return text


def named_columns(sent: Sent) -> Callable[[], Named]:
    """They are made once, and only if a log asks for them."""
    return cache(sent if callable(sent) else lambda: transposed([row for body in sent for row in _rows(body)]))


def some_rows(named: Callable[[], Named], rows: slice) -> Sent:
    return lambda: {name: cells[rows] for name, cells in named().items()}


def transposed(rows: Sequence[Any]) -> Named:
    """The columns of those rows that are objects."""
    flat = [_flat(row) for row in rows]
    names = dict.fromkeys(name for row in flat for name in row)
    if len(names) * len(flat) > 10 * sum(map(len, flat)):  # A name for each row would take quadratic memory.
        names = dict.fromkeys(flat[0])
    return {name: [row.get(name) for row in flat] for name in names}


def of_calls(log: ActiveLog, model_id: str, model: TrainedModel, calls: Sequence[Call]) -> Block:
    keys: list[str | None] = []
    documents, sizes, times, keys_of = [], [], [], _key_reader(log.key)
    for call in calls:
        if callable(call.sent):
            parts = [_columns_document(model, call, call.sent(), log.key)]
        else:
            parts = [(body, keys_of(body)) for body in call.sent]
        for document, cells in parts:
            documents.append(document)
            sizes.append(len(cells))
            keys += map(key_text, cells)
        times += [call.time] * len(parts)
    target = model.description.target
    classes = target.labels if isinstance(target, ClassTarget) else None
    answers: Answers = {
        "model": model_id,
        "targets": model.spec.targets,
        "classes": classes,
        "sizes": sizes,
        "times": times,
        "values": np.ascontiguousarray(np.concatenate([call.decoded for call in calls])),
        "labels": [label for call in calls for label in call.labels] if classes else None,
    }
    stored = orjson.dumps(keys), orjson.dumps(answers, option=orjson.OPT_SERIALIZE_NUMPY), b"\0".join(documents)
    return Block(log.id, "predictions", times[0], len(keys), keys.count(None), *stored)


def of_outcomes(log: str, keys: Sequence[str], outcomes: Outcomes) -> Block:
    return Block(log, "outcomes", outcomes["time"], len(keys), 0, orjson.dumps(keys), orjson.dumps(outcomes))


def requested_rows(requests: bytes, sizes: Sequence[int], wanted: Array) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows at these ascending positions in a block, each with its position."""
    first = 0
    for document, size in zip(requests.split(b"\0"), sizes, strict=True):
        start, stop = wanted.searchsorted([first, first + size])
        if start < stop:
            with suppress(ValueError):  # A column that the model skipped may be nested too deeply to read.
                rows = _rows(document)
                for at in wanted[start:stop].tolist():
                    yield at, _flat(rows[at - first])
        first += size


def _rows(document: bytes) -> list[Any]:
    given = from_json(document.removeprefix(codecs.BOM_UTF8))
    if "rows" in given:
        return given["rows"]  # type: ignore[no-any-return]
    return [dict(zip(given["columns"], row, strict=True)) for row in zip(*given["columns"].values(), strict=True)]


def _flat(row: Any) -> dict[str, Any]:
    if not isinstance(row, dict):
        return {}
    if dict in map(type, row.values()):
        with suppress(InvalidInput):
            return flattened(row)
    return row


@lru_cache(maxsize=64)
def _key_reader(key: str) -> Callable[[bytes], list[Any]]:
    """From a body to each row's key. msgspec skips the other cells, and takes a fifth of the time of reading them."""

    def by_reading_all(body: bytes) -> list[Any]:
        return [_flat(row).get(key) for row in _rows(body)]

    if "." in key or orjson.dumps(key)[1:-1] != key.encode():  # It may be nested, or msgspec cannot name it.
        return by_reading_all
    row: Any = msgspec.defstruct("Row", [("key", Any, msgspec.field(name=key, default=None))], gc=False)
    request: Any = msgspec.defstruct("Request", [("rows", list[row])], gc=False)
    decode = msgspec.json.Decoder(request).decode

    def by_skipping(body: bytes) -> list[Any]:
        try:
            return [one.key for one in decode(body).rows]
        except ValueError:  # a bare NaN, or rows that are bare arrays
            return by_reading_all(body)

    return by_skipping


def _columns_document(model: TrainedModel, call: Call, sent: Named, key: str) -> tuple[bytes, Sequence[Any]]:
    """With the keys. A file may spell its numbers and dates in its own way, so features are kept as they were read."""
    rows, features = len(call.decoded), {one.name for one in model.schemas}
    named = {name: cells for name, cells in sent.items() if len(cells) == rows}
    columns: dict[str, Any] = {name: cells for name, cells in named.items() if name not in features}
    for schema in model.schemas:
        values = call.columns[schema.name]
        if schema.shape or schema.type == "number":
            array = numbers(values)
            columns[schema.name] = np.ascontiguousarray(array, None if array.dtype == np.uint8 else float)
        else:
            columns[schema.name] = json_cells(schema, values)
    parts = (b"%b:%b" % (to_json(name), _dumps(cells)) for name, cells in columns.items())
    keys = named.get(key) or columns.get(key, [None] * rows)
    return b'{"columns":{%b}}' % b",".join(parts), keys.tolist() if isinstance(keys, np.ndarray) else keys


def _dumps(cells: Sequence[Any] | Array) -> bytes:
    if isinstance(cells, np.ndarray):
        return orjson.dumps(cells, option=orjson.OPT_SERIALIZE_NUMPY)
    return to_json(cells, inf_nan_mode="null", bytes_mode="base64")  # orjson takes no integer beyond 64 bits.
