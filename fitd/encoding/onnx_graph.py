"""Builds an ONNX graph from expressions that read like NumPy's. A tensor's first axis is always the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

_ML = "ai.onnx.ml"
_OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid(_ML, 2)]  # old enough for runtimes from 2022 on

Operand: TypeAlias = "OnnxValue | ArrayLike"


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
        return self.apply("Cast", to=_element_type(dtype))

    def reshape(self, *row_shape: int) -> "OnnxValue":
        return self.apply("Reshape", [0, *row_shape])  # 0 keeps an axis as it is

    def columns(self, positions: ArrayLike) -> "OnnxValue":
        return self.apply("Gather", np.asarray(positions, np.int64), axis=1)

    def look_up(self, table: Mapping[str, int], default: int) -> "OnnxValue":
        keys, values = list(table), list(table.values())
        return self.apply("LabelEncoder", domain=_ML, keys_strings=keys, values_int64s=values, default_int64=default)

    def choose(self, if_true: Operand, if_false: Operand) -> "OnnxValue":
        return self.apply("Where", if_true, if_false)


class Graph:
    def __init__(self, columns: Sequence[str]) -> None:
        """Inputs are named and ordered as their `columns`, so every other name keeps clear of those."""
        self._serial = count()
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: dict[str, ValueInfoProto | None] = dict.fromkeys(columns)
        self._outputs: list[ValueInfoProto] = []

    def input(self, name: str, dtype: DTypeLike, row_shape: Sequence[int] = ()) -> OnnxValue:
        self._inputs[name] = _declared(name, dtype, row_shape)
        return OnnxValue(self, name)

    def output(self, name: str, tensor: OnnxValue, dtype: DTypeLike, row_shape: Sequence[int]) -> None:
        name = self._free(name)
        self._nodes.append(helper.make_node("Identity", [tensor.name], [name]))
        self._outputs.append(_declared(name, dtype, row_shape))

    def node(self, operator: str, *operands: Operand, **attributes: Any) -> OnnxValue:
        """An operand that is no tensor becomes a constant of NumPy's type for it: write 1.0 beside a float64."""
        names = [one.name if isinstance(one, OnnxValue) else self._constant(one) for one in operands]
        result = self._free(f"{operator}_{next(self._serial)}")
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return OnnxValue(self, result)

    def side_by_side(self, tensors: Sequence[OnnxValue]) -> OnnxValue:
        return self.node("Concat", *tensors, axis=1)

    def serialized(self, release: str, metadata: Mapping[str, str]) -> bytes:
        model = helper.make_model(
            helper.make_graph(
                self._nodes, "fitd", list(filter(None, self._inputs.values())), self._outputs, self._constants
            ),
            opset_imports=_OPSETS,
            ir_version=helper.find_min_ir_version_for(_OPSETS),
            producer_name="fitd",
            producer_version=release,
        )
        helper.set_model_props(model, dict(metadata))
        content: bytes = model.SerializeToString()
        return content

    def _constant(self, values: ArrayLike) -> str:
        name = self._free(f"constant_{next(self._serial)}")
        self._constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def _free(self, name: str) -> str:
        while name in self._inputs:
            name += "_"
        return name


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _declared(name: str, dtype: DTypeLike, row_shape: Sequence[int]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(dtype), ["N", *row_shape])
