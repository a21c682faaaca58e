"""Builds an ONNX graph from expressions that read like NumPy's. A tensor's first axis is always the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

ML = "ai.onnx.ml"
_OPSETS = {"": 17, ML: 2}  # old enough for runtimes from 2022 on

Operand: TypeAlias = "OnnxValue | ArrayLike"
_Declared = tuple[str, DTypeLike, Sequence[int]]  # a name, a type and the shape of one row


@dataclass(frozen=True)
class OnnxValue:
    graph: "Graph"
    name: str

    def apply(self, operator: str, *operands: Operand, **attributes: Any) -> "OnnxValue":
        return self.graph.node(operator, self, *operands, **attributes)

    def __add__(self, other: Operand) -> "OnnxValue":
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> "OnnxValue":
        return self.apply("Sub", other)

    def __mul__(self, other: Operand) -> "OnnxValue":
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> "OnnxValue":
        return self.apply("Div", other)

    def cast(self, dtype: DTypeLike) -> "OnnxValue":
        return self.apply("Cast", to=np.dtype(dtype))

    def reshape(self, *row_shape: int) -> "OnnxValue":
        return self.apply("Reshape", [0, *row_shape])  # 0 keeps an axis as it is

    def columns(self, positions: ArrayLike) -> "OnnxValue":
        return self.apply("Gather", np.asarray(positions, np.int64), axis=1)

    def look_up(self, table: Mapping[str, int], default: int) -> "OnnxValue":
        keys, values = list(table), list(table.values())
        return self.apply("LabelEncoder", domain=ML, keys_strings=keys, values_int64s=values, default_int64=default)

    def choose(self, if_true: Operand, if_false: Operand) -> "OnnxValue":
        return self.apply("Where", if_true, if_false)


class Graph:
    def __init__(self, columns: Sequence[str]) -> None:
        """Inputs are named and ordered as their `columns`, so every other name keeps clear of those."""
        self._serial = count()
        self._nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []  # operator, inputs, output, attributes
        self._constants: dict[str, ArrayLike] = {}
        self._inputs: dict[str, _Declared | None] = dict.fromkeys(columns)
        self._outputs: list[_Declared] = []

    def input(self, name: str, dtype: DTypeLike, row_shape: Sequence[int] = ()) -> OnnxValue:
        self._inputs[name] = name, dtype, row_shape
        return OnnxValue(self, name)

    def output(self, name: str, tensor: OnnxValue, dtype: DTypeLike, row_shape: Sequence[int]) -> None:
        name = self._free(name)
        self._nodes.append(("Identity", [tensor.name], name, {}))
        self._outputs.append((name, dtype, row_shape))

    def node(self, operator: str, *operands: Operand, **attributes: Any) -> OnnxValue:
        """An operand that is no tensor becomes a constant of NumPy's type for it: write 1.0 beside a float64."""
        names = [one.name if isinstance(one, OnnxValue) else self._constant(one) for one in operands]
        result = self._free(f"{operator}_{next(self._serial)}")
        self._nodes.append((operator, names, result, attributes))
        return OnnxValue(self, result)

    def side_by_side(self, tensors: Sequence[OnnxValue]) -> OnnxValue:
        return self.node("Concat", *tensors, axis=1)

    def serialized(self, release: str, metadata: Mapping[str, str]) -> bytes:
        from onnx import ValueInfoProto, helper, numpy_helper  # slow to import

        def coded(value: Any) -> Any:
            return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value

        def declared(name: str, dtype: DTypeLike, row_shape: Sequence[int]) -> ValueInfoProto:
            return helper.make_tensor_value_info(name, coded(np.dtype(dtype)), ["N", *row_shape])

        nodes = [
            helper.make_node(operator, names, [result], **{key: coded(value) for key, value in attributes.items()})
            for operator, names, result, attributes in self._nodes
        ]
        inputs = [declared(*one) for one in self._inputs.values() if one]
        constants = [numpy_helper.from_array(np.asarray(values), name) for name, values in self._constants.items()]
        graph = helper.make_graph(nodes, "fitd", inputs, [declared(*one) for one in self._outputs], constants)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        oldest = helper.find_min_ir_version_for(opsets)
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=oldest, producer_name="fitd", producer_version=release
        )
        helper.set_model_props(model, dict(metadata))
        content: bytes = model.SerializeToString()
        return content

    def _constant(self, values: ArrayLike) -> str:
        name = self._free(f"constant_{next(self._serial)}")
        self._constants[name] = values
        return name

    def _free(self, name: str) -> str:
        while name in self._inputs:
            name += "_"
        return name
