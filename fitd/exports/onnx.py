"""A whole model as one ONNX graph: columns in, predictions out."""

import json
from importlib.metadata import version

from fitd.encoding.number import number_onnx
from fitd.encoding.onnx_graph import Graph, OnnxValue
from fitd.encoding.target import ClassTarget, RegressionTarget
from fitd.errors import InvalidInput
from fitd.exports.outputs import about_outputs, label_array, output_tensors
from fitd.metrics.loss import Head
from fitd.model.trained import TrainedModel

_MAX_BYTES = 2_000_000_000  # Protocol Buffers hold 2 GiB.


def dump(model: TrainedModel) -> bytes:
    if model.nbytes > _MAX_BYTES:
        message = "The model is larger than the 2 GB that an ONNX file holds; export it with format=fitd."
        raise InvalidInput(message, code="not_exportable", loc=["format"])
    graph, target = Graph([schema.name for schema in model.schemas]), model.description.target
    members = [_head(z, target.head) for z in model.predictor.to_onnx(model.encoder.to_onnx(graph, model.schemas))]
    answer = sum(members[1:], members[0]) / float(len(members))
    outputs = _classes(answer, target) if isinstance(target, ClassTarget) else _values(answer, target)
    if (exposure := model.description.exposure) is not None:
        outputs["predictions"] *= number_onnx(graph, exposure).reshape(1)
    for name, (dtype, shape) in output_tensors(model).items():
        graph.output(name, outputs[name].reshape(*shape), dtype, shape)
    return graph.serialized(version("fitd"), {"fitd": json.dumps(about_outputs(model))})


def _head(z: OnnxValue, head: Head) -> OnnxValue:
    if head == "softmax":
        return z.apply("Softmax", axis=1)
    return z if head == "values" else z.apply(head.capitalize())


def _values(answer: OnnxValue, target: RegressionTarget) -> dict[str, OnnxValue]:
    values = answer * target.scale + target.centre
    if target.transform != "none":
        values = values.apply("Exp") - float(target.transform == "log1p")
    return {"predictions": values.apply("Clip", 0.0) if target.non_negative else values}


def _classes(answer: OnnxValue, target: ClassTarget) -> dict[str, OnnxValue]:
    graph, probabilities = answer.graph, answer
    if target.head == "sigmoid":
        rest = graph.node("Sub", 1.0, answer)
        probabilities = graph.side_by_side([rest, answer] if target.positive else [answer, rest])
    if target.positive is None or target.threshold is None:
        chosen = probabilities.apply("ArgMax", axis=1, keepdims=0)
    else:
        is_positive = probabilities.columns(target.positive).apply("GreaterOrEqual", target.threshold)
        chosen = is_positive.choose(target.positive, target.reference)
    return {"predictions": graph.node("Gather", label_array(target.labels), chosen), "probabilities": probabilities}
