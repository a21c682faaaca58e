"""JSON text to a checked shape, with pydantic's complaints reworded as one sentence."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from fitd.data.parsing.json_values import load_json
from fitd.errors import InvalidInput, quoted, suggestion
from fitd.specs.problem import Fault

MAX_FAULTS = 20
ESCAPED_NUL = re.compile(rb"(?<!\\)(?:\\\\)*+\\u0000")
SHOULD_BE = "should be "

Checked = TypeVar("Checked", bound=BaseModel)
Complaint = Mapping[str, Any]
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
            way_out = suggestion(name, known) if known else "this route takes none."
            raise InvalidInput(f"Unknown query parameter {quoted(name)}; {way_out}")


def validated(shape: type[Checked], given: Any, under: str | None = None) -> Checked:
    """`under` names the field that holds `given`, if it is not the whole request."""
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        if under is None:
            raise invalid_fields(error.errors(), given) from None
        raise invalid_fields([{**one, "loc": (under, *one["loc"])} for one in error.errors()], {under: given}) from None


def invalid_fields(complaints: Sequence[Complaint], given: Any, *, located: bool = False) -> InvalidFields:
    """With `located`, each location starts with the part of the request: `body`, `query`, `path` or `header`."""
    by_field: dict[Location, list[Complaint]] = {}
    for complaint in complaints[: 10 * MAX_FAULTS]:
        outside_body = located and complaint["loc"][0] != "body"
        location = complaint["loc"][:2] if outside_body else _field_location(complaint, given)
        by_field.setdefault(location[located:], []).append(complaint)
    # Of a union's members, the one that got deepest into the value is the one that the user meant.
    outer = {location[:depth] for location in by_field for depth in range(len(location))}
    fields = islice((location for location in by_field if location not in outer), MAX_FAULTS)
    faults = [Fault(loc=list(location), msg=_sentence(location, by_field[location])) for location in fields]
    error = InvalidFields(faults[0].msg)
    error.faults = faults
    return error


def _field_location(complaint: Complaint, given: Any) -> Location:
    """Pydantic mixes the names of union members into a location; keep the steps that lead through the input."""
    location: list[str | int] = []
    for step in complaint["loc"]:
        if given is complaint.get("input"):
            break
        if (isinstance(given, dict) and step in given) or (isinstance(given, list) and isinstance(step, int)):
            location.append(step)
            given = given[step]
    if complaint["type"] == "missing" and len(complaint["loc"]) > len(location):
        location.append(complaint["loc"][-1])
    return tuple(location)


def _sentence(location: Location, complaints: list[Complaint]) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in location).removeprefix(".")
    subject = f"`{path}`" if path else "The body"
    first = complaints[0]
    if first["type"] == "missing":
        return f"{subject} is required."
    needs = list(dict.fromkeys(filter(None, map(_need, complaints))))
    if not needs:
        said = first["msg"].removeprefix("Value error, ")
        said = f"In {subject}: {said[0].lower()}{said[1:]}" if path else said[0].upper() + said[1:]
        return said if said.endswith((".", "?")) else f"{said}."
    wanted = " or ".join([needs[0], *(need.removeprefix(SHOULD_BE) for need in needs[1:])])
    if first["type"] in ("too_short", "too_long"):
        return f"{subject} {wanted}."
    return f"{subject} {wanted}, not {quoted(first.get('ctx', {}).get('tag', first.get('input')))}."


def _need(complaint: Complaint) -> str | None:
    """What the value should be, if the complaint says."""
    match complaint["type"]:
        case "model_type" | "model_attributes_type" | "dict_type":
            return "should be a JSON object"
        case "string_pattern_mismatch" if "^/" in complaint["ctx"]["pattern"]:
            return "should hold no slash or control character"
        case "union_tag_invalid":
            return f"should have a `type` among {complaint['ctx']['expected_tags']}"
        case "union_tag_not_found":
            return "should have a `type`"
    said = re.fullmatch(r"\w+ (should .*?)(?:, (?:unable to|got a) .*)?", complaint["msg"])
    return said[1].replace(" after validation", "") if said else None
