"""Which array columns are pictures, and their sizes. Pillow, which is slow to import, is left to `pixels.py`."""

import re
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from fitd.specs.dataset import ColumnSchema

AnySchema = TypeVar("AnySchema", bound=ColumnSchema)

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".avif")
HEIC_SUFFIXES = (".heic", ".heif")

DEFERS_PICTURES = ContextVar("defers_pictures", default=False)  # set by a caller that must not block


class PictureDeferred(Exception):
    """A cell holds a picture to decode or resize, which can take a second, while `DEFERS_PICTURES` is set."""


class Layout(NamedTuple):
    height: int
    width: int
    is_grey: bool
    channels_first: bool


def layout_of(schema: ColumnSchema) -> Layout | None:
    """None unless the column's arrays could be pictures, by their shape and the range of their values."""
    shape = schema.shape or []
    if schema.reading.white and (len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3))):
        return Layout(shape[0], shape[1], shape[2:] != [3], channels_first=False)
    if schema.reading.white and len(shape) == 3 and shape[0] in (1, 3):
        return Layout(shape[1], shape[2], shape[0] == 1, channels_first=True)
    return None


def at_small_size(schema: AnySchema) -> AnySchema:
    """A column of large pictures as a model of raw pixels takes it, and any other column as it is."""
    if schema.reading.small is None or schema.shape is None:
        return schema
    return schema.model_copy(update={"shape": [*schema.reading.small, *schema.shape[2:]]})


def natural_order(name: str) -> list[str]:
    """A key for paths, which sorts 2.png before 10.png."""
    parts = (part for part in re.split(r"[/\\]", name) if part not in ("", "."))
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in parts]
