"""Predictions for files, frames, arrays and rows, in chunks."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import chain
from typing import Any

import numpy as np
import orjson
from pydantic import TypeAdapter

from fitd.client import pictures, tables
from fitd.client.connection import Connection, Form, path
from fitd.client.frames import Frame, Library, frame_of
from fitd.client.reviewing import reason_columns
from fitd.columns import Array
from fitd.data.parsing.names import match_names
from fitd.errors import Forbidden, InvalidInput, NotFound, listed
from fitd.specs.base import Label, Notice
from fitd.specs.model import Explanation, Model

Reply = dict[str, Any]

_EXPLANATIONS = TypeAdapter(list[Explanation | list[Explanation]])
_TABLE_CELLS = 2_000_000  # in one request, those of its answer included
_JSON_CELLS = 50_000
_IN_FLIGHT = 2  # so that one chunk is written or read while the service works on another


@dataclass(frozen=True)
class PredictionResult:
    """A model's answer, with a row for each row that it was given."""

    model: str
    """The id of the model that answered."""
    predictions: Array
    """Labels or numbers; [rows, targets] for a list of targets."""
    classes: list[Label] | None
    """The order of `probabilities`."""
    probabilities: Array | None
    """[rows, classes]."""
    lower: Array | None
    """With `interval`: its lower ends."""
    upper: Array | None
    """With `interval`: its upper ends."""
    warnings: list[Notice]
    """Unseen categories, and numbers far outside the training range."""
    explanations: list[Explanation | list[Explanation]] | None = None
    """With `explain`: each row's `base`, `contributions` and `rest`; a list of those for a list of targets."""
    files: list[str] | None = None
    """For a folder or a zip of pictures: each row's path in it."""
    _library: Library = field(default="pandas", repr=False)

    def to_frame(self) -> Frame:
        """Any `file`, `prediction`, then `probability_<class>` or `lower` and `upper`. Several targets count from 0."""
        columns: dict[str, Array] = {"file": np.array(self.files, object)} if self.files else {}
        for name, values in (("prediction", self.predictions), ("lower", self.lower), ("upper", self.upper)):
            if values is not None:
                columns |= {name: values} if values.ndim == 1 else {f"{name}_{at}": v for at, v in enumerate(values.T)}
        if self.probabilities is not None and self.classes is not None:
            columns |= {f"probability_{c}": p for c, p in zip(self.classes, self.probabilities.T, strict=True)}
        return frame_of({**columns, **reason_columns(self.explanations or ())}, self._library)


@dataclass(frozen=True)
class ChunkedPredictor:
    connection: Connection
    query: Mapping[str, Any]
    chunk_rows: int | None
    library: Library

    def on_file(self, ref: str, form: Form) -> PredictionResult:
        return self._joined([self._post(ref, form)])

    def on_images(self, ref: str, images: Sequence[Any]) -> PredictionResult:
        with pictures.images_form(images) as form:
            return replace(self.on_file(ref, form), files=None)

    def on_rows(self, ref: str, rows: Sequence[Mapping[Any, Any]]) -> PredictionResult:
        step = self.chunk_rows or max(1, _JSON_CELLS // (1 + sum(map(_size, rows[0].values())) if rows else 1))
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        model_id = self._model(ref).id if len(rows) > step else ref

        def predict_chunk(start: int) -> Reply:
            try:
                body = orjson.dumps({"rows": rows[start : start + step]}, _plain_cell, options)
            except orjson.JSONEncodeError as error:
                raise InvalidInput(f"The rows cannot be sent as JSON: {error}.") from None
            return self._post_chunk(ref, model_id, body)

        return self._in_chunks(predict_chunk, len(rows), step)

    def on_table(self, ref: str, data: Any) -> PredictionResult:
        model = self._model(ref)
        named = tables.named_columns(data) if tables.has_names(data) else self._by_position(model, data)
        features = [feature.name for feature in model.features]
        bound = match_names(features, named)
        # With a column lacking, all are sent, so that the service can name the one that was meant.
        wanted = {name: named[bound[name]] for name in features} if len(bound) == len(features) else named
        if model.log_key and model.log_key not in wanted:
            wanted |= {key: named[own] for key, own in match_names([model.log_key], named).items()}
        columns = tables.convert(wanted)
        if not (rows := len(next(iter(columns.values()), ()))):
            return self.on_rows(model.id, [])
        cells = sum(int(np.prod(feature.shape or 1)) for feature in model.features) + len(model.classes or ())
        step = self.chunk_rows or max(1, _TABLE_CELLS // cells)

        def predict_chunk(start: int) -> Reply:
            chunk = {name: values[start : start + step] for name, values in columns.items()}
            with tables.table_form(chunk, {}) as form:
                return self._post_chunk(ref, model.id, form)

        return self._in_chunks(predict_chunk, rows, step)

    def _by_position(self, model: Model, data: Any) -> dict[str, Any]:
        array, names = tables.as_array(data), [feature.name for feature in model.features]
        if len(names) == 1 and (array.ndim == 1 or model.features[0].type == "array"):
            return {names[0]: array}
        if array.ndim == 2:
            positions = [tables.position_name(at) for at in range(array.shape[1])]
            if set(names) == set(positions) or (set(names) < set(positions) and self._had_columns(model, positions)):
                return dict(zip(positions, array.T, strict=True))
            if len(names) == len(positions):
                return dict(zip(names, array.T, strict=True))
        raise InvalidInput(
            f"The array has shape {array.shape}, and the model takes rows of {len(names):,} columns: {listed(names)}."
        )

    def _had_columns(self, model: Model, positions: list[str]) -> bool:
        """Whether it was trained on an array this wide, of which some columns were left out."""
        try:
            columns = self.connection.get(path("datasets", model.dataset))["columns"] if model.dataset else []
        except (NotFound, Forbidden):
            return False
        return set(positions) <= {column["name"] for column in columns}

    def _model(self, ref: str) -> Model:
        return Model.model_validate(self.connection.get(path("models", ref)))

    def _post_chunk(self, ref: str, model_id: str, body: Form | bytes) -> Reply:
        """By the alias, so that its log has the rows; by the id if the alias has moved since the first chunk."""
        if ref != model_id:
            with suppress(InvalidInput, NotFound):
                if (reply := self._post(ref, body))["model"] == model_id:
                    return reply
        return self._post(model_id, body)

    def _post(self, ref: str, body: Form | bytes) -> Reply:
        response = self.connection.send("POST", path("models", ref, "predict"), body, query=self.query)
        reply: Reply = orjson.loads(response.content)
        for name in reply.keys() & {"probabilities", "lower", "upper"}:
            reply[name] = _numbers(reply[name])
        if "classes" in reply:
            reply["probabilities"] = reply["probabilities"].reshape(-1, len(reply["classes"]))
            reply["predictions"] = _labels(reply["predictions"], reply["classes"])
        else:
            reply["predictions"] = _numbers(reply["predictions"])
        return reply

    def _in_chunks(self, predict_chunk: Callable[[int], Reply], rows: int, step: int) -> PredictionResult:
        if rows <= step:
            return self._joined([predict_chunk(0)])

        def with_row_offset(start: int) -> Reply:
            try:
                return predict_chunk(start)
            except InvalidInput as error:
                detail = f"{error.detail} Rows are counted from row {start + 1:,}." if start else error.detail
                raise InvalidInput(detail, code=error.code, loc=error.loc) from None

        with ThreadPoolExecutor(_IN_FLIGHT) as threads:
            return self._joined(list(threads.map(with_row_offset, range(0, rows, step))))

    def _joined(self, replies: list[Reply]) -> PredictionResult:
        first, warnings = replies[0], dict[object, Notice]()
        for notice in chain.from_iterable(reply["warnings"] for reply in replies):
            warnings.setdefault((notice["code"], notice["column"]), Notice(**notice))
        arrays = {
            name: np.concatenate([reply[name] for reply in replies])
            for name in first.keys() & {"predictions", "probabilities", "lower", "upper"}
        }
        explained = [one for reply in replies for one in reply.get("explanations", ())]
        return PredictionResult(
            model=first["model"],
            predictions=arrays["predictions"],
            classes=first.get("classes"),
            probabilities=arrays.get("probabilities"),
            lower=arrays.get("lower"),
            upper=arrays.get("upper"),
            warnings=list(warnings.values()),
            explanations=_EXPLANATIONS.validate_python(explained) if "explanations" in first else None,
            files=first.get("files"),
            _library=self.library,
        )


def _numbers(values: list[Any]) -> Array:
    """Null becomes NaN."""
    if values and isinstance(values[0], list):  # Several times faster than np.array on nested lists.
        return np.fromiter(chain.from_iterable(values), float, len(values) * len(values[0])).reshape(len(values), -1)
    return np.array(values, float)


def _labels(values: list[Label | None], classes: list[Label]) -> Array:
    are_plain = not any(isinstance(label, str) for label in classes) and None not in values
    return np.array(values, np.array(classes).dtype if are_plain else object)


def _size(cell: Any) -> int:
    if pictures.is_image(cell):
        return int(cell.width * cell.height)
    return len(cell) * _size(cell[0]) if isinstance(cell, list) and cell else int(getattr(cell, "size", 1))


def _plain_cell(cell: Any) -> object:
    if pictures.is_image(cell):
        return pictures.as_cell(cell)
    if hasattr(cell, "tolist"):
        return cell.tolist()
    if tables.is_missing(cell):
        return None
    return cell.isoformat() if isinstance(cell, date) else str(cell)
