"""A picture's bytes to pixels, the same way for training and for prediction."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from fitd.columns import Array
from fitd.data import limits
from fitd.data.readers.archive import unreadable
from fitd.errors import InvalidInput, TooLarge, quoted
from fitd.specs.dataset import ColumnSchema

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".avif")
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")  # None of them runs another program.
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F")


@dataclass(frozen=True)
class Frame:
    """The array that a picture becomes."""

    height: int
    width: int
    is_grey: bool
    white: float = 255
    channels_first: bool = False

    @classmethod
    def of(cls, schemas: Sequence[ColumnSchema]) -> "Frame":
        arrays = [schema for schema in schemas if schema.type == "array"]
        if len(arrays) != 1:
            raise InvalidInput("A picture needs a model or dataset with one array column; send rows or a table.")
        shape, white = arrays[0].shape or [], arrays[0].reading.white
        if white and (len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3))):
            return cls(shape[0], shape[1], shape[2:] != [3], white)
        if white and len(shape) == 3 and shape[0] in (1, 3):
            return cls(shape[1], shape[2], shape[0] == 1, white, channels_first=True)
        raise InvalidInput(
            f"Column {quoted(arrays[0].name)} holds arrays of shape {shape} that are not pictures with pixels from 0 "
            "to 255 or from 0 to 1; send the array itself."
        )

    def pixels(self, file: IO[bytes], name: str) -> Array:
        """Upright, on white where it is transparent, and stretched to the frame."""
        with _opened(file, name) as opened:
            side = 2 * max(self.height, self.width)
            opened.draft(None, (side, side))  # A JPEG is decoded at a fraction of its size.
            ImageOps.exif_transpose(opened, in_place=True)
            image = opened
            if image.mode.startswith("I"):
                image = Image.fromarray((np.asarray(image) // 257).clip(0, 255).astype(np.uint8))
            mode = "L" if self.is_grey else "RGB"
            with_alpha = "RGBA" if image.has_transparency_data else mode
            image = image if image.mode == with_alpha else image.convert(with_alpha)
            image = image.resize((self.width, self.height), Image.Resampling.BICUBIC, reducing_gap=3)
            if with_alpha != mode:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert(mode)
            pixels = np.asarray(image)
        if self.channels_first and not self.is_grey:
            pixels = pixels.transpose(2, 0, 1)
        return pixels if self.white == 255 else (pixels * (self.white / 255)).astype(np.float32)


def measure(file: IO[bytes], name: str) -> tuple[int, int, bool]:
    """The upright height and width, and whether it is grey, without decoding the pixels."""
    with _opened(file, name) as image:
        is_turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        width, height = image.size[::-1] if is_turned else image.size
        return height, width, image.mode in _GREY_MODES


@contextmanager
def _opened(file: IO[bytes], name: str) -> Iterator[Image.Image]:
    too_large = TooLarge(f"The picture {quoted(name)} has more than the limit of {limits.IMAGE_PIXELS:,} pixels.")
    with unreadable(f"The picture {quoted(name)}"), warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(file, formats=_FORMATS)
        except Image.DecompressionBombError:
            raise too_large from None
        except UnidentifiedImageError:
            raise ValueError("its format is not recognised") from None
        with image:
            if image.width * image.height > limits.IMAGE_PIXELS:
                raise too_large
            yield image
