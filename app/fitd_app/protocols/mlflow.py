"""The JSON payloads of MLflow's scoring server."""

from collections import Counter
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from fitd.columns import Array, Columns
from fitd.data.parsing.json_values import load_json
from fitd.errors import InvalidInput, quoted
from fitd.model.trained import TrainedModel
from fitd.specs.mlflow import Invocation, InvocationParams, SplitFrame
from fitd_app.http.validation import validated
from fitd_app.prediction.cache import LoadedModel
from fitd_app.protocols.base import Decoded, JsonReplies, by_position
from fitd_app.watching.blocks import Named, transposed

_NO_PARAMS = InvocationParams()


class MlflowProtocol(JsonReplies):
    """MLflow's clients read the `predictions` of fitd's own reply."""

    def decode(self, loaded: LoadedModel, body: bytes) -> Decoded:
        invocation = validated(Invocation, load_json(body))
        columns = partial(_columns, loaded.model, invocation)
        options, sent = invocation.params or _NO_PARAMS, partial(_named, invocation)
        return Decoded(_row_count(invocation), columns, len(body), options, sent)


def _row_count(invocation: Invocation) -> int:
    if invocation.dataframe_split is not None:
        return len(invocation.dataframe_split.data)
    if isinstance(named := invocation.inputs, dict):
        return max((len(cells) for cells in named.values() if isinstance(cells, list)), default=1)
    return len(invocation.dataframe_records or invocation.instances or named or [])


def _columns(model: TrainedModel, invocation: Invocation) -> Columns:
    if invocation.dataframe_split is not None:
        return _from_frame(model, invocation.dataframe_split)
    if isinstance(named := invocation.inputs, dict):
        return model.parser.parse_columns(_named(invocation))
    return _from_rows(model, invocation.dataframe_records or invocation.instances or named or [])


def _named(invocation: Invocation) -> Named:
    if (frame := invocation.dataframe_split) is not None:
        cells = zip(*frame.data, strict=True) if frame.columns else ()
        return {name: own for name, own in zip(frame.columns or (), cells, strict=False) if isinstance(name, str)}
    if isinstance(named := invocation.inputs, dict):
        # MLflow reads an object of single values as one row.
        return {name: cells if isinstance(cells, list) else [cells] for name, cells in named.items()}
    return transposed(invocation.dataframe_records or invocation.instances or named or [])


def _from_frame(model: TrainedModel, frame: SplitFrame) -> Columns:
    if frame.columns is None:
        return _from_rows(model, frame.data)
    names, features = [str(name) for name in frame.columns], {schema.name for schema in model.schemas}
    if frame.columns == list(range(len(names))) and not features.issubset(names):
        return _from_rows(model, frame.data)
    for name, uses in Counter(names).items():
        if uses > 1 and name in features:
            raise InvalidInput(f"`columns` names {quoted(name)} twice.")
    return model.parser.parse_columns(dict(zip(names, _matrix(frame.data, len(names)).T, strict=True)))


def _from_rows(model: TrainedModel, rows: list[Any]) -> Columns:
    schemas = model.schemas
    if not rows or isinstance(rows[0], dict) or (len(schemas) == 1 and schemas[0].type == "array"):
        return model.parser.parse(rows)
    values = _matrix(rows, len(rows[0])) if isinstance(rows[0], list) else np.fromiter(rows, object, len(rows))
    return model.parser.parse_columns(by_position(schemas, values))


def _matrix(rows: list[Any], width: int) -> Array:
    """[rows, width] of the values as they came."""
    for at, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != width:
            raise InvalidInput(f"Row {at + 1} must be a list of {width:,} values, not {quoted(row)}.")
    return np.fromiter(chain.from_iterable(rows), object, len(rows) * width).reshape(len(rows), width)
