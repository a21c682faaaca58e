"""Bytes that belong to an encoding and are too many for its JSON."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any
from weakref import WeakValueDictionary

from pydantic_core import core_schema

FOLDER = "attachments/"  # in a model's archive, where each is named by its hash
_IN_MEMORY: WeakValueDictionary[str, "Attachment"] = WeakValueDictionary()


class Attachment:
    """In JSON it is its hash. Validation finds the bytes in its context, a mapping from hashes to attachments."""

    def __init__(self, content: bytes, digest: str) -> None:
        self.content, self.sha256 = content, digest

    @classmethod
    def of(cls, content: bytes) -> "Attachment":
        """Equal bytes give the same object, so models that share an encoder share its memory."""
        digest = sha256(content).hexdigest()
        return _IN_MEMORY.setdefault(digest, cls(content, digest))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        def find(value: object, info: core_schema.ValidationInfo) -> Attachment:
            if isinstance(value, str) and isinstance(info.context, Mapping):
                value = info.context.get(value)
            if not isinstance(value, Attachment):
                raise ValueError("an attachment is missing")
            return value

        as_hash = core_schema.plain_serializer_function_ser_schema(lambda one: one.sha256, when_used="json")
        return core_schema.with_info_plain_validator_function(find, serialization=as_hash)
