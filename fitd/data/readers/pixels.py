"""One picture file to an array of pixels, in the same way for a dataset and for a prediction."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from fitd.columns import Array
from fitd.data import limits
from fitd.data.readers.archive import refusing_damage
from fitd.errors import InvalidInput, TooLarge, UnsupportedFile, quoted
from fitd.specs.dataset import ColumnSchema

Range = tuple[float, float]  # the values of black and white

DEEP_MODES = {"I;16": "uint16", "I;16B": "uint16", "I;16L": "uint16", "I": "int32", "F": "float"}  # all grey
_USUAL_WHITES = {"uint16": (65_535,), "int32": (255, 65_535), "float": (1, 255, 65_535)}
_NO_DATA = 1e30  # Maps mark a pixel without a value by the largest float.
_FILE_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")  # Pillow runs no other program for these.
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM....\0\0\0\0|II\*\0|MM\0\*|RIFF....WEBP|....ftypavif|P[56]\n[#\d]", re.DOTALL
)
_HEIC = re.compile(rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)", re.DOTALL)


@dataclass(frozen=True)
class PixelFormat:
    """The shape and scale of the array that a picture becomes."""

    height: int
    width: int
    is_grey: bool
    white: float = 255
    channels_first: bool = False
    keeps_contrast: bool = True  # This and the next are as in `Reading`.
    ranges: Mapping[str, Range] = field(default_factory=dict)

    @classmethod
    def of(cls, schemas: Sequence[ColumnSchema]) -> "PixelFormat":
        arrays = [schema for schema in schemas if schema.type == "array"]
        if len(arrays) != 1:
            raise InvalidInput("A picture needs a model or dataset with one array column; send rows or a table.")
        shape, reading = arrays[0].shape or [], arrays[0].reading
        white, contrast = reading.white, (reading.keeps_contrast, reading.pixel_ranges or {})
        if white and (len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3))):
            return cls(shape[0], shape[1], shape[2:] != [3], white, False, *contrast)
        if white and len(shape) == 3 and shape[0] in (1, 3):
            return cls(shape[1], shape[2], shape[0] == 1, white, True, *contrast)
        raise InvalidInput(
            f"Column {quoted(arrays[0].name)} holds arrays of shape {shape} that are not pictures with pixels from 0 "
            "to 255 or from 0 to 1; send the array itself."
        )

    def pixels(self, opened: Image.Image) -> Array:
        """Upright, with 8 bits, on a plain ground where it is transparent, and stretched to this size."""
        side = 2 * max(self.height, self.width)
        opened.draft(None, (side, side))  # A JPEG is decoded at a fraction of its size.
        ImageOps.exif_transpose(opened, in_place=True)
        image = self._with_8_bits(opened) if opened.mode in DEEP_MODES else opened
        mode = "L" if self.is_grey else "RGB"
        with_alpha = "RGBA" if image.has_transparency_data else mode
        image = image if image.mode == with_alpha else image.convert(with_alpha)
        image = image.resize((self.width, self.height), Image.Resampling.BICUBIC, reducing_gap=3)
        if with_alpha != mode:
            ground = "black" if self.keeps_contrast and _is_light_on_clear(image) else "white"
            image = Image.alpha_composite(Image.new("RGBA", image.size, ground), image).convert(mode)
        pixels = np.asarray(image)
        if self.channels_first and not self.is_grey:
            pixels = pixels.transpose(2, 0, 1)
        return pixels if self.white == 255 else (pixels * (self.white / 255)).astype(np.float32)

    def _with_8_bits(self, image: Image.Image) -> Image.Image:
        depth = DEEP_MODES[image.mode]
        if not self.keeps_contrast:
            return image if depth == "float" else Image.fromarray((np.asarray(image) // 257).clip(0, 255).astype("u1"))
        # A depth that training did not have is on its usual scale, if it can be.
        black, white = self.ranges.get(depth) or display_range(depth, value_range(image), least_share=0)
        values: Array = _values(image).astype(np.float32 if depth == "uint16" else np.float64)
        values -= black
        values /= (white - black) / 255
        return Image.fromarray(np.nan_to_num(values, copy=False).clip(0, 255, out=values).astype(np.uint8))


def value_range(image: Image.Image) -> Range | None:
    """Of a picture in one of the deep modes, without the extreme thousandths, where dead pixels lie."""
    values = _values(image).ravel()
    values = values[:: len(values) // 2**18 | 1].astype(np.float64)
    if not len(values := values[np.abs(values) < _NO_DATA]):
        return None
    low, high = np.quantile(values, [0.001, 0.999], method="nearest").tolist()
    return (low, high) if low < high else (float(values.min()), float(values.max()))


def display_range(depth: str, found: Range | None, least_share: float = 0.25) -> Range:
    """A usual scale if the values fill this share of it. If not, as with 12 bits kept in 16, the values' own range."""
    low, high = found or (0, 0)
    white = next((white for white in _USUAL_WHITES[depth] if low >= 0 and high <= white), None)
    if white and (high - low >= least_share * white or low == high):
        return 0, white
    return (low, high) if low < high else (min(low, 0), max(high, 0))


def _values(image: Image.Image) -> Array:
    # Pillow takes every 32-bit integer for a signed one, and a TIFF's are unsigned unless it says otherwise.
    tags = image.tag_v2 if isinstance(image, TiffImagePlugin.TiffImageFile) else None
    is_unsigned = image.mode == "I" and tags is not None and tags.get(TiffImagePlugin.SAMPLEFORMAT, (1,))[0] == 1
    return np.asarray(image).view(np.uint32) if is_unsigned else np.asarray(image)


def _is_light_on_clear(image: Image.Image) -> bool:
    """Whether some of it is transparent, and most of the rest would vanish on white."""
    lightness, alpha = np.asarray(image.convert("LA")).reshape(-1, 2).T
    return bool(np.mean(alpha < 128) > 0.05 and alpha[lightness > 215].sum() > alpha.sum() / 2)


def is_image(start: bytes) -> bool:
    return bool(_SIGNATURE.match(start) or _HEIC.match(start))


def heic_refusal(name: str) -> UnsupportedFile:
    return UnsupportedFile(f"The picture {quoted(name)} is in HEIC format, which fitd cannot read; export it as JPEG.")


@contextmanager
def open_picture(file: IO[bytes], name: str) -> Iterator[Image.Image]:
    too_large = TooLarge(f"The picture {quoted(name)} has more than the limit of {limits.IMAGE_PIXELS:,} pixels.")
    with refusing_damage(f"The picture {quoted(name)}"), warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(file, formats=_FILE_FORMATS)
        except Image.DecompressionBombError:
            raise too_large from None
        except UnidentifiedImageError:
            file.seek(0)
            if _HEIC.match(file.read(12)):
                raise heic_refusal(name) from None
            raise ValueError("its format is not recognised") from None
        with image:
            if image.width * image.height > limits.IMAGE_PIXELS:
                raise too_large
            yield image
