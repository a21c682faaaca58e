"""Ids, and the names that stand for them."""

import re
import secrets

from pydantic import TypeAdapter, ValidationError

from fitd.errors import InvalidInput, quoted
from fitd.specs.base import Name

_NAME = TypeAdapter[str](Name)


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


def is_id(ref: str, prefix: str) -> bool:
    return re.fullmatch(f"{prefix}_[0-9a-f]{{20}}", ref) is not None


def check_name(name: str, prefix: str, field: str = "name") -> None:
    try:
        _NAME.validate_python(name)
    except ValidationError:
        rule = "have 1 to 200 characters, and no slash or control character"
    else:
        if name in (".", ".."):
            rule = "be able to stand in a URL"
        elif is_id(name, prefix):
            rule = "not look like an id"
        else:
            return
    raise InvalidInput(f"The {field} {quoted(name)} must {rule}.", code="invalid_name", loc=[field])
