"""An inference request's JSON, with its lists of numbers read straight into arrays.

Making a Python float of each number, and an array of those, takes longer than the prediction.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import simdjson

from fitd.data.limits import MIB
from fitd.data.parsing.json_values import load_json
from fitd.specs.inference import InferenceRequest, Tensor

_LONG_BYTES = 4096
# A parser keeps its buffers, which spares their page faults. A process runs its skins in one thread.
_PARSER, _KEPT_BYTES = simdjson.Parser(), 2 * MIB


def load_request(text: bytes) -> Any:
    """As `load_json`, which also takes every request that holds more than numbers, or is at fault."""
    holds_text = b"Y" in text and b'"BYTES"' in text  # One letter is ruled out far sooner.
    if len(text) >= _LONG_BYTES and not holds_text:
        with suppress(ValueError, TypeError, LookupError, RuntimeError):
            document: Any = (_PARSER if len(text) <= _KEPT_BYTES else simdjson.Parser()).parse(text)
            inputs = [_with_array(tensor) for tensor in document["inputs"]]
            return {"inputs": inputs, **_fields(document, InferenceRequest.model_fields.keys() - {"inputs"})}
    return load_json(text)


def holds_floats(datatype: str, shape: list[int]) -> bool:
    """A single column of integers may be codes, with more digits than a float keeps."""
    return datatype.startswith("FP") or (datatype != "BYTES" and max(shape[1:], default=1) > 1)


def _with_array(given: Any) -> dict[str, Any]:
    tensor, data = Tensor.model_validate(_fields(given, Tensor.model_fields.keys() - {"data"})), given["data"]
    if not (isinstance(data, simdjson.Array) and holds_floats(tensor.datatype, tensor.shape)):
        raise TypeError
    if isinstance(data[0], simdjson.Array):
        rows: Any = data
        if [len(rows), *set(map(len, rows))] != tensor.shape:
            raise ValueError
    return {**dict(tensor), "data": np.frombuffer(data.as_buffer(of_type="d"))}


def _fields(given: Any, names: set[str]) -> dict[str, Any]:
    return {name: _plain(given[name]) for name in names.intersection(given)}  # A failed look-up throws in C++.


def _plain(value: Any) -> Any:
    if isinstance(value, simdjson.Object):
        return value.as_dict()
    return value.as_list() if isinstance(value, simdjson.Array) else value
