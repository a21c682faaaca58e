"""The parts of the OpenAPI document that FastAPI cannot work out from the routes' signatures."""

from collections.abc import Callable, Sequence
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.routing import BaseRoute

from fitd.data.output import MEDIA_TYPES
from fitd.specs.base import ProblemDetails
from fitd_app.http import examples, problems
from fitd_app.http.parameters import JSON, ModelRef
from fitd_app.http.routing import Policy, policy_of

Document = dict[str, Any]
BINARY = {"type": "string", "format": "binary"}
OPTIONS_FIELD = {  # With a `contentMediaType`, Swagger UI would draw it as a file chooser.
    "type": "string",
    "description": 'JSON text that overrides what is detected, such as `{"delimiter": ";"}`; see DatasetOptions.',
    "default": "{}",
}


def schema_of(schema_class: type[BaseModel]) -> Document:
    """A reference to the schema. `document` moves the definitions that come with it to the document's components."""
    schema = schema_class.model_json_schema(ref_template="#/components/schemas/{model}")
    name = schema["title"]
    definitions = {**schema.pop("$defs", {}), name: schema}
    return {"$ref": f"#/components/schemas/{name}", "$defs": definitions}


def json_content(schema_class: type[BaseModel], example: object) -> Document:
    return {JSON: {"schema": schema_of(schema_class), "example": example}}


def form_content(file: str, **fields: Document) -> Document:
    properties = {"file": {**BINARY, "description": file}, **fields}
    schema = {"type": "object", "properties": properties, "required": ["file"], "additionalProperties": False}
    return {"multipart/form-data": {"schema": schema}}


def own_body(content: Document) -> Document:
    """The `openapi_extra` of a route that reads its body itself."""
    return {"requestBody": {"required": True, "content": content}}


def also_as(*media_types: str) -> dict[int | str, Document]:
    """The `responses` of a route that can answer in these types."""
    return {200: {"content": {media_type: {"schema": BINARY} for media_type in media_types}}}


ALSO_AS_TABLE = also_as(*MEDIA_TYPES.values())


def errors_as(schema_class: type[BaseModel]) -> dict[int | str, Document]:
    """The `responses` of a route that words its errors in another protocol's schema."""
    return {status: {"model": schema_class, "description": "The protocol's error."} for status in ("4XX", "5XX")}


def own_parameters(declaration: Callable[..., None]) -> Document:
    """The `openapi_extra` of a route that reads its parameters itself: those in the signature of `declaration`."""
    paths = get_openapi(title="any", version="any", routes=[APIRoute("/{ref}", declaration)])["paths"]
    return {"parameters": paths["/{ref}"]["get"]["parameters"]}


def _model_in_path(ref: ModelRef) -> None: ...


MODEL_IN_PATH = own_parameters(_model_in_path)


def document(api: FastAPI, routes: Sequence[BaseRoute]) -> Document:
    """`routes` is in the order of the page. `x-step` keeps that order, which paths of several methods would lose."""
    whole = get_openapi(title=api.title, version=api.version, description=api.description, routes=routes)
    for step, route in enumerate(_deleting_last([one for one in routes if isinstance(one, APIRoute)])):
        if route.include_in_schema:
            for method in route.methods or ():
                operation = whole["paths"][route.path_format][method.lower()]
                operation["x-step"] = step
                _describe_policy(operation, policy_of(route))
                if body := operation.get("requestBody"):  # JSON goes first, as a file can have no example.
                    body["content"] = dict(sorted(body["content"].items(), key=lambda one: one[0] != JSON))
    whole["x-example"] = examples.FOR_THE_PAGE
    schemas = whole["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    _hoist_definitions(whole["paths"], schemas)
    whole["components"]["securitySchemes"] = {
        "token": {"type": "http", "scheme": "bearer", "description": "From `fitd token create --role admin`."}
    }
    return whole


def _deleting_last(routes: Sequence[APIRoute]) -> list[APIRoute]:
    """A part goes before its whole, and otherwise what was made last goes first."""
    deleting = [route for route in reversed(routes) if route.methods == {"DELETE"}]
    deleting.sort(key=lambda route: -route.path.count("/"))
    return [route for route in routes if route.methods != {"DELETE"}] + deleting


def _describe_policy(operation: Document, policy: Policy) -> None:
    responses = operation["responses"]
    responses.pop("422", None)
    if policy.errors is problems.as_problem_json:
        content = {problems.MEDIA_TYPE: {"schema": schema_of(ProblemDetails)}}
        responses["4XX"] = {"description": "The request is refused; `detail` says why.", "content": content}
        responses["5XX"] = {"description": "The database is away (503) or the disk is full (507).", "content": content}
    if policy.role != "anyone":
        operation["security"] = [{"token": []}, {}]  # None is needed on loopback until the first is made.
        operation["description"] += f"\n\nRole: `{policy.role}`."


def _hoist_definitions(node: object, schemas: Document) -> None:
    if isinstance(node, dict):
        for name, schema in node.pop("$defs", {}).items():
            schemas.setdefault(name, schema)
        for child in node.values():
            _hoist_definitions(child, schemas)
