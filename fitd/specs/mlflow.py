"""The schemas of MLflow's scoring server and of its deployments client."""

from typing import Annotated, Any

from pydantic import SkipValidation, StrictInt, model_validator

from fitd.errors import listed
from fitd.specs.base import Items, Request, Schema
from fitd.specs.model import DecisionOptions

PAYLOADS = ("dataframe_split", "dataframe_records", "instances", "inputs")


class SplitFrame(Request):
    columns: Items[str | StrictInt] | None = None
    """The columns' names. Without them, or numbered from 0, values go in the order of the model's features."""
    data: list[Any]
    """A list of values for each row."""
    index: Annotated[list[Any] | None, SkipValidation] = None
    """Ignored."""


class InvocationParams(DecisionOptions, Request):
    pass


class Invocation(Schema):
    """Takes exactly one of the four payloads. Other fields are ignored, as by MLflow's server."""

    dataframe_split: SplitFrame | None = None
    """A frame, as pandas's `to_dict("split")` gives it."""
    dataframe_records: list[Any] | None = None
    """An object for each row."""
    instances: list[Any] | None = None
    """An object for each row, or a list in the order of the model's features."""
    inputs: list[Any] | dict[str, Any] | None = None
    """As `instances`, or an object of columns."""
    params: InvocationParams | None = None
    """Options of the prediction."""

    @model_validator(mode="before")
    @classmethod
    def _one_payload(cls, given: Any) -> Any:
        if isinstance(given, dict) and sum(given.get(name) is not None for name in PAYLOADS) != 1:
            found = f"; the body has {listed(given)}" if given else ""
            raise ValueError(f"give exactly one of {', '.join(PAYLOADS)}{found}")
        return given


class EndpointModel(Schema):
    name: str
    """The model's id."""
    provider: str = "fitd"
    """Always `fitd`."""


class Endpoint(Schema):
    name: str
    """An alias, or a model's id."""
    endpoint_type: str = "fitd/predict"
    """Always `fitd/predict`."""
    model: EndpointModel
    """What answers there now."""
    endpoint_url: str
    """The path to post to."""
    limit: None = None
    """fitd limits no rates."""


class Endpoints(Schema):
    endpoints: list[Endpoint]
    """One for each alias."""
    next_page_token: str | None
    """Pass it as `page_token` for the next page; null on the last."""


class MlflowError(Schema):
    error_code: str
    """MLflow's name for the kind of error."""
    message: str
    """One sentence that names the cause."""
