"""A whole model as one ONNX graph: columns in, predictions out."""

import json
from importlib.metadata import version

from fitd.errors import InvalidInput
from fitd.exports.onnx.encoder import encode
from fitd.exports.onnx.graph import Graph
from fitd.exports.onnx.network import answer, decode
from fitd.exports.outputs import about_outputs, output_tensors
from fitd.model.trained import TrainedModel

_MAX_BYTES = 2_000_000_000  # Protocol Buffers hold 2 GiB.


def dump(model: TrainedModel) -> bytes:
    if model.nbytes > _MAX_BYTES:
        message = "The model is larger than the 2 GB that an ONNX file holds; export it with format=fitd."
        raise InvalidInput(message, code="not_exportable", loc=["format"])
    graph, description = Graph([schema.name for schema in model.schemas]), model.description
    x = encode(graph, description).cast(model.dtype)
    outputs = decode(answer(model.networks, description.target.head, x), description.target)
    for name, (dtype, shape) in output_tensors(model).items():
        graph.output(name, outputs[name].reshape(*shape), dtype, shape)
    return graph.serialized(version("fitd"), {"fitd": json.dumps(about_outputs(model))})
