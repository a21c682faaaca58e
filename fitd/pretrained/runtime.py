"""ONNX Runtime, held to arithmetic. It is imported on first use, so that a service without encoders never loads it."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from fitd.columns import Array
from fitd.pretrained.attachment import Attachment
from fitd.runtime.onnx_session import open_session

_RUNNERS: WeakKeyDictionary[Attachment, Callable[[Array], Array]] = WeakKeyDictionary()


def runner(graph: Attachment) -> Callable[[Array], Array]:
    """A function from one row's input to its embedding. It uses one core, and threads may share it."""
    if graph not in _RUNNERS:
        _RUNNERS[graph] = _load(graph.content)
    return _RUNNERS[graph]


def _load(graph: bytes) -> Callable[[Array], Array]:
    if not is_plain(graph):
        raise ValueError("an encoder's graph does more than arithmetic")
    session = open_session(graph)
    return lambda row: session.run(None, {"input": row[None]})[0][0]


def is_plain(graph: bytes) -> bool:
    """Whether it has standard operators alone, in one pass, on weights that it holds itself.

    A graph can come in an uploaded model. ONNX lets a tensor name a file, other domains have operators that load
    libraries, and a subgraph or a function could hide either, or loop for ever.
    """
    import onnx

    model = onnx.load_model_from_string(graph)
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    nested = {"g", "graphs", "tensors", "sparse_tensor", "sparse_tensors"}
    tensors = [*model.graph.initializer, *(attribute.t for attribute in attributes)]
    return (
        not (model.functions or model.training_info or model.metadata_props or model.graph.sparse_initializer)
        and all(node.domain == "" and onnx.defs.has(node.op_type) for node in model.graph.node)
        and not any(field.name in nested for attribute in attributes for field, _ in attribute.ListFields())
        and not any(tensor.data_location or tensor.external_data for tensor in tensors)
    )
