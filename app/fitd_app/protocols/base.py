"""What a protocol is, and the parts that several share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import IO, Protocol, TypeVar

import orjson

from fitd.columns import Array, Columns
from fitd.errors import InvalidInput, listed
from fitd.model.trained import EVERY_ROW, Prediction
from fitd.specs.dataset import ColumnSchema
from fitd.specs.model import DecisionOptions
from fitd_app.prediction.cache import LoadedModel
from fitd_app.protocols.files import write_json
from fitd_app.watching.blocks import Sent

Reply = tuple[bytes, dict[str, str]]  # its body and headers
JSON_HEADERS = {"content-type": "application/json"}


@dataclass(slots=True)
class Decoded:
    """A request as the model takes it. A protocol may extend it with what its reply needs."""

    rows: int
    columns: Callable[[], Columns]  # called once `rows` has been judged, as missing arrays can take gigabytes
    body_bytes: int  # unpacked
    options: DecisionOptions
    sent: Sent


AnyDecoded = TypeVar("AnyDecoded", bound=Decoded)


class PredictionProtocol(Protocol[AnyDecoded]):
    """An instance may be sent to the pool, so it holds only plain values from the request's URL and headers."""

    def decode(self, loaded: LoadedModel, body: bytes) -> AnyDecoded: ...

    def encode(self, loaded: LoadedModel, decoded: AnyDecoded, prediction: Prediction) -> Reply: ...

    def write(
        self, file: IO[bytes], loaded: LoadedModel, decoded: AnyDecoded, batches: Iterable[Prediction], scratch: Path
    ) -> dict[str, str]:
        """As `encode`, in bounded memory. The last batch has the warnings. Returns the reply's headers."""


class JsonReplies:
    """The half of a protocol whose reply is fitd's own."""

    __slots__ = ()

    def encode(self, loaded: LoadedModel, decoded: Decoded, prediction: Prediction) -> Reply:
        return json_reply(loaded.id, prediction)

    def write(
        self, file: IO[bytes], loaded: LoadedModel, decoded: Decoded, batches: Iterable[Prediction], scratch: Path
    ) -> dict[str, str]:
        write_json(file, loaded.id, batches, scratch)
        return JSON_HEADERS


def json_reply(model_id: str, prediction: Prediction, rows: slice = EVERY_ROW) -> Reply:
    return orjson.dumps(prediction.reply(model_id, rows), option=orjson.OPT_SERIALIZE_NUMPY), JSON_HEADERS


def by_position(schemas: list[ColumnSchema], values: Array) -> dict[str, Array]:
    """Names values that come in the order of the model's features.

    `values` is [rows, cells], where an array feature takes a cell for each element; or a lone feature's column.
    """
    if len(schemas) == 1 and (values.ndim == 1 or schemas[0].type == "array"):
        return {schemas[0].name: values}
    widths = [prod(schema.shape or ()) for schema in schemas]
    if values.shape[1:] != (sum(widths),):
        names = listed((schema.name for schema in schemas), 12)
        raise InvalidInput(
            f"Values without column names need the shape [rows, {sum(widths)}], for {names} in that order, "
            f"and these have {list(values.shape)}."
        )
    columns, start = {}, 0
    for schema, width in zip(schemas, widths, strict=True):
        columns[schema.name] = values[:, start : start + width] if schema.type == "array" else values[:, start]
        start += width
    return columns
