"""The Open Inference Protocol's schemas. Unknown fields pass, as the protocol is not fitd's to narrow."""

from typing import Annotated, Any, Literal

from pydantic import Field, StrictInt

from fitd.specs.base import MAX_COLUMNS, Items, Schema
from fitd.specs.model import DecisionOptions

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES"
]
Size = Annotated[StrictInt, Field(ge=0, lt=2**31)]


class TensorParameters(Schema):
    binary_data_size: Size | None = None
    """How many of the bytes after the JSON are this tensor's. It then has no `data`."""


class Tensor(Schema):
    name: str
    """A column's name or an output's. Any name will do for one tensor that holds all the features."""
    datatype: Datatype
    """Text and dates are `BYTES`."""
    shape: Items[Size] = Field(min_length=1, max_length=9)
    """The number of rows first."""
    data: Any = None
    """The values in row-major order, flat or nested. NaN or null is a missing number."""
    parameters: TensorParameters | None = None
    """For the binary tensor extension."""


class OutputParameters(Schema):
    binary_data: bool | None = None
    """Overrides `binary_data_output`."""
    classification: int = 0
    """Triton's classification extension, which is refused."""


class RequestedOutput(Schema):
    name: str
    """`predictions` or `probabilities`; with `interval`, also `lower` or `upper`."""
    parameters: OutputParameters | None = None
    """How to send it."""


class InferenceParameters(DecisionOptions):
    binary_data_output: bool = False
    """Send the outputs as bytes after the JSON."""


class InferenceRequest(Schema):
    id: str | None = None
    """Comes back in the answer."""
    inputs: Items[Tensor] = Field(max_length=MAX_COLUMNS)
    """One for each column, or one of shape [rows, features] in the order of the model's metadata."""
    outputs: Items[RequestedOutput] | None = Field(None, max_length=100)
    """Default: all."""
    parameters: InferenceParameters | None = None
    """Options of the whole request."""


class Inference(Schema):
    model_name: str
    """As it was asked for."""
    model_version: str
    """The id of the model that answered."""
    id: str | None = None
    """The request's."""
    outputs: list[Tensor]
    """In the order asked for."""
    parameters: dict[str, str] | None = None
    """Each warning's message under its code, if there are any."""


class TensorMetadata(Schema):
    name: str
    """A column's name or an output's."""
    datatype: Datatype
    """An input may come as any type that its column can read."""
    shape: list[int]
    """-1 stands for the number of rows."""


class ModelMetadata(Schema):
    name: str
    """As it was asked for."""
    versions: list[str]
    """The model's id."""
    platform: str = "fitd"
    """Always `fitd`."""
    inputs: list[TensorMetadata]
    """One for each feature."""
    outputs: list[TensorMetadata]
    """`predictions` and, for classes, `probabilities`."""


class TensorConfig(Schema):
    name: str
    """A column's name or an output's."""
    data_type: str
    """Triton's name for the datatype, such as `TYPE_FP64` or `TYPE_STRING`."""
    dims: list[int]
    """-1 stands for the number of rows."""


class ModelConfig(Schema):
    name: str
    """As it was asked for."""
    platform: str = "fitd"
    """Always `fitd`."""
    backend: str = "fitd"
    """Always `fitd`."""
    max_batch_size: int = 0
    """Always 0, which tells Triton's clients that `dims` include the rows."""
    input: list[TensorConfig]
    """One for each feature."""
    output: list[TensorConfig]
    """`predictions` and, for classes, `probabilities`."""


class ServerMetadata(Schema):
    name: str = "fitd"
    """Always `fitd`."""
    version: str
    """The release."""
    extensions: list[str]
    """The protocol's extensions that are served."""


class Readiness(Schema):
    live: bool = True
    """Always true: trouble is an error status."""
    ready: bool = True
    """Always true."""


class ModelReadiness(Schema):
    name: str
    """As it was asked for."""
    ready: bool = True
    """Always true: a model that does not exist is a 404."""


class InferenceError(Schema):
    error: str
    """One sentence that names the cause."""
