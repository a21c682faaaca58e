"""The Open Inference Protocol v2, with its binary tensor extension."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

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
from fitd.specs.inference import (
    Datatype,
    InferenceParameters,
    InferenceRequest,
    ModelConfig,
    ModelMetadata,
    TensorConfig,
    TensorMetadata,
)
from fitd_app.http.validation import validated
from fitd_app.prediction.cache import LoadedModel
from fitd_app.protocols.base import JSON_HEADERS, Decoded, Reply, by_position
from fitd_app.protocols.files import append
from fitd_app.protocols.tensors import DATATYPES, as_bytes, read_tensors

JSON_LENGTH = "inference-header-content-length"
_INPUT_TYPES: dict[ColumnType, Datatype] = {"number": "FP64", "array": "FP64", "boolean": "BOOL"}
_NO_PARAMETERS = InferenceParameters()
_dumps = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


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


def config(described: ModelMetadata) -> ModelConfig:
    """The same in the words of Triton's model configuration."""

    def tensor(one: TensorMetadata) -> TensorConfig:
        return TensorConfig(name=one.name, data_type=f"TYPE_{one.datatype.replace('BYTES', 'STRING')}", dims=one.shape)

    inputs, outputs = list(map(tensor, described.inputs)), list(map(tensor, described.outputs))
    return ModelConfig(name=described.name, input=inputs, output=outputs)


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
        if self.content_encoding != "identity":
            body = self._decompressed(body)
        document, binary = self._split(body)
        request = validated(InferenceRequest, load_json(document))
        tensors = read_tensors(request.inputs, binary)
        rows, options = max(map(len, tensors.values()), default=0), request.parameters or _NO_PARAMETERS
        columns, sent = partial(_columns, loaded.model, tensors), partial(_single_values, tensors)
        return _DecodedTensors(rows, columns, len(body), options, sent, request)

    def encode(self, loaded: LoadedModel, decoded: _DecodedTensors, prediction: Prediction) -> Reply:
        tensors, chunks = [], []
        for name, values, is_binary in _requested(_outputs(prediction), decoded.request):
            tensor: dict[str, Any] = {"name": name, "datatype": DATATYPES[values.dtype], "shape": values.shape}
            if is_binary:
                chunks.append(as_bytes(values))
                tensor["parameters"] = {"binary_data_size": len(chunks[-1])}
            else:
                tensor["data"] = _as_json(values)
            tensors.append(tensor)
        header = _dumps(self._about(loaded, decoded, prediction) | {"outputs": tensors})
        return (b"".join([header, *chunks]), _binary_headers(len(header))) if chunks else (header, JSON_HEADERS)

    def write(
        self,
        file: IO[bytes],
        loaded: LoadedModel,
        decoded: _DecodedTensors,
        batches: Iterable[Prediction],
        scratch: Path,
    ) -> dict[str, str]:
        with ExitStack() as stack:
            spools: dict[str, IO[bytes]] = defaultdict(lambda: stack.enter_context(TemporaryFile(dir=scratch)))
            rows = 0
            for prediction in batches:
                outputs = _requested(_outputs(prediction), decoded.request)
                for name, values, is_binary in outputs:
                    spools[name].write(
                        as_bytes(values) if is_binary else b"," * bool(rows) + _dumps(_as_json(values))[1:-1]
                    )
                rows += len(prediction.predictions)
            file.write(_dumps(self._about(loaded, decoded, prediction))[:-1] + b',"outputs":[')
            for at, (name, values, is_binary) in enumerate(outputs):
                tensor = {"name": name, "datatype": DATATYPES[values.dtype], "shape": [rows, *values.shape[1:]]}
                file.write(b"," * bool(at) + _dumps(tensor)[:-1])
                if is_binary:
                    file.write(b',"parameters":{"binary_data_size":%d}}' % spools[name].tell())
                else:
                    file.write(b',"data":[')
                    append(file, spools.pop(name))
                    file.write(b"]}")
            file.write(b"]}")
            headers = _binary_headers(file.tell()) if spools else JSON_HEADERS
            for spool in spools.values():
                append(file, spool)
        return headers

    def _about(self, loaded: LoadedModel, decoded: _DecodedTensors, prediction: Prediction) -> dict[str, Any]:
        """All of the reply but its outputs."""
        reply: dict[str, Any] = {"model_name": self.ref, "model_version": loaded.id}
        if decoded.request.id is not None:
            reply["id"] = decoded.request.id
        for warning in prediction.warnings:
            messages = reply.setdefault("parameters", {})
            messages[warning.code] = f"{messages.get(warning.code, '')} {warning.message}".lstrip()
        return reply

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


def _single_values(tensors: Mapping[str, Array]) -> dict[str, list[Any]]:
    return {name: values.reshape(-1).tolist() for name, values in tensors.items() if values.size == len(values)}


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


def _requested(outputs: Mapping[str, Array], request: InferenceRequest) -> list[tuple[str, Array, bool]]:
    """The outputs that are asked for, in order, each with whether it goes as bytes after the JSON."""
    requested = {one.name: one.parameters for one in request.outputs or ()} or dict.fromkeys(outputs)
    binary_by_default = (request.parameters or _NO_PARAMETERS).binary_data_output
    chosen = []
    for name, options in requested.items():
        if name not in outputs:
            raise InvalidInput(f"The model has no output {quoted(name)}; {suggestion(name, outputs)}")
        if options and options.classification:
            raise InvalidInput("The classification extension is not served; ask for `predictions` without it.")
        is_binary = binary_by_default if options is None or options.binary_data is None else options.binary_data
        chosen.append((name, outputs[name], is_binary))
    return chosen


def _as_json(values: Array) -> object:
    return values.tolist() if values.dtype == object else values.ravel()


def _binary_headers(json_length: int) -> dict[str, str]:
    return {"content-type": "application/octet-stream", JSON_LENGTH: str(json_length)}
