"""JSON text to a validated schema, with pydantic's errors reworded as one sentence."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from fitd.data.parsing.json_values import load_json
from fitd.errors import InvalidInput, quoted, suggestion
from fitd.specs.base import Fault

MAX_FAULTS = 20
ESCAPED_NUL = re.compile(rb"(?<!\\)(?:\\\\)*+\\u0000")
SHOULD_BE = "should be "

Validated = TypeVar("Validated", bound=BaseModel)
PydanticError = Mapping[str, Any]
Location = tuple[str | int, ...]


class InvalidFields(InvalidInput):
    faults: list[Fault]


def parse_storable_json(text: bytes, what: str = "The body") -> Any:
    """For text that may reach the database: Postgres holds no NUL."""
    if b"\\u0000" in text and ESCAPED_NUL.search(text):
        raise InvalidInput(f"{what} holds a NUL character (\\u0000), which no name or value may have.")
    return load_json(text, what)


def refuse_unknown_parameters(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            hint = suggestion(name, known) if known else "this route takes none."
            raise InvalidInput(f"Unknown query parameter {quoted(name)}; {hint}")


def validated(schema_class: type[Validated], given: Any, under: str | None = None) -> Validated:
    """`under` names the field that holds `given`, if it is not the whole request."""
    try:
        return schema_class.model_validate(given)
    except ValidationError as error:
        if under is None:
            raise invalid_fields(error.errors(), given) from None
        raise invalid_fields([{**one, "loc": (under, *one["loc"])} for one in error.errors()], {under: given}) from None


def invalid_fields(errors: Sequence[PydanticError], given: Any, *, located: bool = False) -> InvalidFields:
    """With `located`, each location starts with the part of the request: `body`, `query`, `path` or `header`."""
    by_field: dict[Location, list[PydanticError]] = {}
    for error in errors[: 10 * MAX_FAULTS]:
        outside_body = located and error["loc"][0] != "body"
        location = error["loc"][:2] if outside_body else _field_location(error, given)
        by_field.setdefault(location[located:], []).append(error)
    # Of a union's members, the one that got deepest into the value is the one that the user meant.
    outer = {location[:depth] for location in by_field for depth in range(len(location))}
    fields = islice((location for location in by_field if location not in outer), MAX_FAULTS)
    faults = [Fault(loc=list(location), msg=_sentence(location, by_field[location])) for location in fields]
    invalid = InvalidFields(faults[0].msg)
    invalid.faults = faults
    return invalid


def _field_location(error: PydanticError, given: Any) -> Location:
    """Pydantic mixes the names of union members into a location; keep the steps that lead through the input."""
    location: list[str | int] = []
    for step in error["loc"]:
        if given is error.get("input"):
            break
        if (isinstance(given, dict) and step in given) or (isinstance(given, list) and isinstance(step, int)):
            location.append(step)
            given = given[step]
    if error["type"] == "missing" and len(error["loc"]) > len(location):
        location.append(error["loc"][-1])
    return tuple(location)


def _sentence(location: Location, errors: list[PydanticError]) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in location).removeprefix(".")
    subject = f"`{path}`" if path else "The body"
    first = errors[0]
    if first["type"] == "missing":
        return f"{subject} is required."
    requirements = list(dict.fromkeys(filter(None, map(_requirement, errors))))
    if not requirements:
        message = first["msg"].removeprefix("Value error, ")
        message = f"In {subject}: {message[0].lower()}{message[1:]}" if path else message[0].upper() + message[1:]
        return message if message.endswith((".", "?")) else f"{message}."
    wanted = " or ".join([requirements[0], *(requirement.removeprefix(SHOULD_BE) for requirement in requirements[1:])])
    if first["type"] in ("too_short", "too_long"):
        return f"{subject} {wanted}."
    return f"{subject} {wanted}, not {quoted(first.get('ctx', {}).get('tag', first.get('input')))}."


def _requirement(error: PydanticError) -> str | None:
    """What the value should be, if the error says."""
    match error["type"]:
        case "model_type" | "model_attributes_type" | "dict_type":
            return "should be a JSON object"
        case "string_pattern_mismatch" if "^/" in error["ctx"]["pattern"]:
            return "should hold no slash or control character"
        case "union_tag_invalid":
            return f"should have a `type` among {error['ctx']['expected_tags']}"
        case "union_tag_not_found":
            return "should have a `type`"
    message = re.fullmatch(r"\w+ (should .*?)(?:, (?:unable to|got a) .*)?", error["msg"])
    return message[1].replace(" after validation", "") if message else None
