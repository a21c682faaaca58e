"""The parts of the OpenAPI document that FastAPI cannot work out from the routes' signatures."""

from typing import Any

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel

from fitd.data.output.writers import MEDIA_TYPES
from fitd.specs.problem import Problem
from fitd_app.http import problems
from fitd_app.http.parameters import ModelRef
from fitd_app.http.routing import policy_of

Document = dict[str, Any]
BINARY = {"type": "string", "format": "binary"}
OPTIONS_FIELD = {
    "type": "string",
    "description": 'JSON text that overrides what is detected, such as `{"delimiter": ";"}`; see DatasetOptions.',
    "default": "{}",
    "contentMediaType": "application/json",
}


def schema_of(shape: type[BaseModel]) -> Document:
    """A reference to the shape. `complete` moves the definitions that ride along to the document's components."""
    schema = shape.model_json_schema(ref_template="#/components/schemas/{model}")
    definitions = {**schema.pop("$defs", {}), shape.__name__: schema}
    return {"$ref": f"#/components/schemas/{shape.__name__}", "$defs": definitions}


def json_content(shape: type[BaseModel], example: object) -> Document:
    return {"application/json": {"schema": schema_of(shape), "example": example}}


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


def errors_as(shape: type[BaseModel]) -> dict[int | str, Document]:
    """The `responses` of a route that words its errors in another protocol's shape."""
    return {status: {"model": shape, "description": "The protocol's error."} for status in ("4XX", "5XX")}


def model_in_path(ref: ModelRef) -> None:
    """A dependency for the OpenAPI page alone: a direct route's are never run."""


def complete(api: FastAPI, document: Document) -> Document:
    for route in iter_route_contexts(api.routes):
        if getattr(route, "include_in_schema", False):
            for method in route.methods or ():
                _describe_policy(document["paths"][route.path_format][method.lower()], route.endpoint)
    schemas = document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    _hoist_definitions(document["paths"], schemas)
    document["components"]["securitySchemes"] = {
        "token": {"type": "http", "scheme": "bearer", "description": "From `fitd token create --role admin`."}
    }
    return document


def _describe_policy(operation: Document, endpoint: object) -> None:
    policy, responses = policy_of(endpoint), operation["responses"]
    responses.pop("422", None)
    if policy.errors is problems.as_problem_json:
        content = {problems.MEDIA_TYPE: {"schema": schema_of(Problem)}}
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
