"""The Open Inference Protocol v2, with its binary tensor extension."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from fitd.columns import Array, Columns
from fitd.data.limits import JSON_BYTES, check_bytes
from fitd.data.parsing.json_values import load_json
from fitd.data.parsing.values import as_text
from fitd.errors import InvalidInput, NotFound, UnsupportedFile, quoted, suggestion
from fitd.exports.outputs import label_array, output_tensors
from fitd.model.trained import Prediction, TrainedModel
from fitd.specs.dataset import ColumnType
from fitd.specs.inference import Datatype, InferenceParameters, InferenceRequest, ModelMetadata, TensorMetadata
from fitd_app.http.validation import validated
from fitd_app.prediction.cache import LoadedModel
from fitd_app.protocols.base import JSON_HEADERS, Decoded, Reply, by_position
from fitd_app.protocols.tensors import DATATYPES, as_bytes, read_tensors

JSON_LENGTH = "inference-header-content-length"
_INPUT_TYPES: dict[ColumnType, Datatype] = {"number": "FP64", "array": "FP64", "boolean": "BOOL"}
_NO_PARAMETERS = InferenceParameters()


def check_version(ref: str, version: str | None, model_id: str) -> None:
    """A model never changes, so it has one version: its id, or 1 for clients that count."""
    if version not in (None, "1", model_id):
        raise NotFound(f"{quoted(ref)} has no version {quoted(version)}; it is at {model_id}.")


def metadata(ref: str, loaded: LoadedModel) -> ModelMetadata:
    model = loaded.model
    inputs = [
        TensorMetadata(
            name=one.name,
            datatype=_INPUT_TYPES.get(one.type, "BYTES"),
            shape=[-1, *(one.shape or ())],
        )
        for one in model.info().features
    ]
    outputs = [
        TensorMetadata(name=name, datatype=DATATYPES[dtype], shape=[-1, *shape])
        for name, (dtype, shape) in output_tensors(model).items()
    ]
    return ModelMetadata(name=ref, versions=[loaded.id], inputs=inputs, outputs=outputs)


@dataclass(slots=True)
class _DecodedTensors(Decoded):
    request: InferenceRequest


@dataclass(frozen=True, slots=True)
class InferenceProtocol:
    ref: str
    version: str | None
    json_length: str | None
    content_encoding: str

    def decode(self, loaded: LoadedModel, body: bytes) -> _DecodedTensors:
        check_version(self.ref, self.version, loaded.id)
        document, binary = self._split(body if self.content_encoding == "identity" else self._decompressed(body))
        request = validated(InferenceRequest, load_json(document))
        columns = _columns(loaded.model, read_tensors(request.inputs, binary))
        return _DecodedTensors(columns, request.parameters or _NO_PARAMETERS, request)

    def encode(self, loaded: LoadedModel, decoded: _DecodedTensors, prediction: Prediction) -> Reply:
        request = decoded.request
        reply: dict[str, Any] = {"model_name": self.ref, "model_version": loaded.id}
        if request.id is not None:
            reply["id"] = request.id
        for warning in prediction.warnings:
            messages = reply.setdefault("parameters", {})
            messages[warning.code] = f"{messages.get(warning.code, '')} {warning.message}".lstrip()
        reply["outputs"], chunks = _encode_outputs(_outputs(prediction), request)
        header = orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)
        if not chunks:
            return header, JSON_HEADERS
        return b"".join([header, *chunks]), {"content-type": "application/octet-stream", JSON_LENGTH: str(len(header))}

    def _decompressed(self, body: bytes) -> bytes:
        if self.content_encoding not in ("gzip", "deflate"):
            name = quoted(self.content_encoding)
            raise UnsupportedFile(f"The Content-Encoding {name} is not read; use gzip or deflate.")
        stream = zlib.decompressobj(32 + zlib.MAX_WBITS)  # takes either header
        try:
            content = stream.decompress(body, JSON_BYTES + 1)
        except zlib.error:
            content = b""
        check_bytes("The unpacked request", len(content), JSON_BYTES)
        if not stream.eof:
            raise InvalidInput(f"The body is not whole {self.content_encoding} data, as its Content-Encoding says.")
        return content

    def _split(self, body: bytes) -> tuple[bytes, memoryview]:
        if (given := self.json_length) is None:
            return body, memoryview(b"")
        if not (given.isdecimal() and len(given) < 20 and 0 < int(given) <= len(body)):
            raise InvalidInput(
                f"Inference-Header-Content-Length must be the length of the JSON that starts the body's "
                f"{len(body):,} bytes, not {quoted(given)}."
            )
        return body[: int(given)], memoryview(body)[int(given) :]


def _columns(model: TrainedModel, tensors: Mapping[str, Array]) -> Columns:
    """A lone matrix holds all the features, unless it is one feature's own column."""
    if len(tensors) != 1:
        return model.parser.parse_columns(tensors)
    ((name, values),) = tensors.items()
    if values.ndim == 1 or any(one.name == name and (one.shape or values.shape[1] == 1) for one in model.schemas):
        return model.parser.parse_columns(tensors)
    return model.parser.parse_matrix(values) or model.parser.parse_columns(by_position(model.schemas, values))


def _outputs(prediction: Prediction) -> dict[str, Array]:
    values = prediction.predictions
    if isinstance(values, list):
        if not all(values) and None in values:  # The first test is the quicker.
            raise InvalidInput(f"Row {values.index(None) + 1} has numbers too large for the model to choose a class.")
        classes = prediction.classes or []
        typed = label_array(classes)
        if typed.tolist() != classes:  # Labels of mixed types have become text.
            values = [as_text(label) for label in values if label is not None]
        values = np.fromiter(values, typed.dtype, len(values))
    others = {"probabilities": prediction.probabilities, "lower": prediction.lower, "upper": prediction.upper}
    return {"predictions": values, **{name: array for name, array in others.items() if array is not None}}


def _encode_outputs(
    outputs: Mapping[str, Array], request: InferenceRequest
) -> tuple[list[dict[str, Any]], list[bytes]]:
    """The tensors for the JSON, and the bytes that follow it."""
    requested = {one.name: one.parameters for one in request.outputs or ()} or dict.fromkeys(outputs)
    binary_by_default = (request.parameters or _NO_PARAMETERS).binary_data_output
    tensors, chunks = [], []
    for name, options in requested.items():
        if name not in outputs:
            raise InvalidInput(f"The model has no output {quoted(name)}; {suggestion(name, outputs)}")
        if options and options.classification:
            raise InvalidInput("The classification extension is not served; ask for `predictions` without it.")
        values = outputs[name]
        tensor: dict[str, Any] = {"name": name, "datatype": DATATYPES[values.dtype], "shape": values.shape}
        if binary_by_default if options is None or options.binary_data is None else options.binary_data:
            chunks.append(as_bytes(values))
            tensor["parameters"] = {"binary_data_size": len(chunks[-1])}
        else:
            tensor["data"] = values.tolist() if values.dtype == object else values.ravel()
        tensors.append(tensor)
    return tensors, chunks
