"""JSON text to Python values."""

import codecs
from typing import Any

from pydantic_core import from_json

from fitd.data import limits
from fitd.errors import InvalidInput


def load_json(data: bytes | str, what: str = "The body") -> Any:
    """Takes a bare NaN, as Python writes it, and keeps every digit of a long integer."""
    limits.check_bytes(what, len(data), limits.JSON_BYTES)
    try:
        return from_json(data.removeprefix(codecs.BOM_UTF8) if isinstance(data, bytes) else data)
    except ValueError as error:
        raise InvalidInput(f"{what} is not valid JSON: {error}.", code="invalid_json") from None
