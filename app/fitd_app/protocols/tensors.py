"""The Open Inference Protocol's tensors, as JSON values or as bytes, to arrays and back."""

import struct
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, get_args

import numpy as np

from fitd.columns import Array
from fitd.data.parsing.json_values import flatten, numeric_array
from fitd.errors import InvalidInput, TooLarge, quoted
from fitd.specs.inference import Datatype, Tensor

MAX_ROWS = 10_000_000  # A row can take as little as one byte.
DTYPES: dict[Datatype, np.dtype[Any]] = {
    name: np.dtype(name.replace("FP", "float").replace("BYTES", "object").lower()).newbyteorder("<")
    for name in get_args(Datatype)
}
DATATYPES = {dtype: datatype for datatype, dtype in DTYPES.items()}
_LENGTH = struct.Struct("<I")  # before each BYTES element


def read_tensors(tensors: Sequence[Tensor], binary: memoryview) -> dict[str, Array]:
    """`binary` is what follows the JSON. Values that are not plain numbers are left as they came, for the parser."""
    arrays: dict[str, Array] = {}
    for tensor in tensors:
        if tensor.name in arrays:
            raise _bad_input(tensor, "is given twice")
        if 0 in tensor.shape[1:] or prod(tensor.shape[1:]) >= 2**31:
            raise _bad_input(tensor, f"cannot have the shape {tensor.shape}")
        if tensor.shape[0] > MAX_ROWS:
            raise TooLarge(f"The input {quoted(tensor.name)} has more than the limit of {MAX_ROWS:,} rows.")
        size = tensor.parameters.binary_data_size if tensor.parameters else None
        if size is None:
            flat = _from_json(tensor)
        elif size > len(binary):
            raise _bad_input(tensor, f"has a binary_data_size of {size:,}, but only {len(binary):,} bytes are left")
        else:
            flat, binary = _from_bytes(tensor, binary[:size]), binary[size:]
        if flat.size != prod(tensor.shape):
            raise _bad_input(tensor, f"has {flat.size:,} values, which do not make the shape {tensor.shape}")
        arrays[tensor.name] = flat.reshape(tensor.shape)
    if len(binary):
        raise InvalidInput(f"The body ends in {len(binary):,} bytes that belong to no input.")
    return arrays


def as_bytes(values: Array) -> bytes:
    if values.dtype != object:
        return values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    texts = values.tolist()
    packed = {text: _LENGTH.pack(len(text.encode())) + text.encode() for text in set(texts)}
    return b"".join(map(packed.__getitem__, texts))


def _bad_input(tensor: Tensor, fault: str) -> InvalidInput:
    return InvalidInput(f"The input {quoted(tensor.name)} {fault}.")


def _from_json(tensor: Tensor) -> Array:
    cells = tensor.data
    if not isinstance(cells, list):
        raise _bad_input(tensor, "needs a list as its `data`, or a `binary_data_size`")
    nesting = [len(cells)]
    while cells and type(cells[0]) is list:
        if set(map(type, cells)) != {list} or len(set(map(len, cells))) > 1:
            raise _bad_input(tensor, "has rows of different lengths")
        nesting.append(len(cells[0]))
        cells = flatten(cells)
    # Lists nested the other way round would fill the shape too, with the values in the wrong places.
    if len(nesting) > 1 and nesting[0] != tensor.shape[0]:
        raise _bad_input(tensor, f"is nested as {nesting}, but declares the shape {tensor.shape}")
    # A single column of integers may be codes, with more digits than a float keeps.
    is_matrix = tensor.datatype != "BYTES" and max(tensor.shape[1:], default=1) > 1
    if (tensor.datatype.startswith("FP") or is_matrix) and (numbers := numeric_array(cells)) is not None:
        return numbers
    return np.fromiter(cells, object, len(cells))


def _from_bytes(tensor: Tensor, content: memoryview) -> Array:
    dtype = DTYPES[tensor.datatype]
    try:
        if tensor.datatype == "BYTES":
            return np.fromiter(_texts(bytes(content)), object)
        return np.frombuffer(content, dtype)
    except (ValueError, struct.error):
        raise _bad_input(tensor, f"ends in the middle of a {tensor.datatype} value") from None


def _texts(content: bytes) -> Iterator[str | bytes]:
    """What is not UTF-8 may be a picture file, and is left for its column to judge."""
    end, size, length_at = 0, len(content), _LENGTH.unpack_from
    while end < size:
        start = end + 4
        end = start + length_at(content, end)[0]
        if end > size:
            raise ValueError
        try:
            yield content[start:end].decode()
        except UnicodeDecodeError:
            yield content[start:end]
