"""A picture to an array of pixels, in the same way for a dataset and for a prediction."""

import io
import re
import warnings
from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from fitd.columns import Array, missing_rows
from fitd.data import limits
from fitd.data.parsing.damage import refusing_damage
from fitd.data.parsing.pictures import layout_of
from fitd.data.parsing.words import Unreadable
from fitd.errors import FitdError, InvalidInput, TooLarge, UnsupportedFile, quoted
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
    keeps_contrast: bool = True  # This and the rest are as in `Reading`.
    ranges: Mapping[str, Range] = field(default_factory=dict)
    frame: tuple[int, int] | None = None
    small: tuple[int, int] | None = None

    @classmethod
    def of(cls, schemas: Sequence[ColumnSchema]) -> "PixelFormat":
        arrays = [schema for schema in schemas if schema.type == "array"]
        if len(arrays) != 1:
            raise InvalidInput("A picture needs a model or dataset with one array column; send rows or a table.")
        schema, reading = arrays[0], arrays[0].reading
        if (layout := layout_of(schema)) is None or reading.white is None:
            raise InvalidInput(
                f"Column {quoted(schema.name)} holds arrays of shape {schema.shape} that are not pictures with pixels "
                "from 0 to 255 or from 0 to 1; send the array itself."
            )
        return cls(
            **layout._asdict(),
            white=reading.white,
            keeps_contrast=reading.keeps_contrast,
            ranges=reading.pixel_ranges or {},
            frame=reading.frame,
            small=reading.small,
        )

    def pixels(self, opened: Image.Image) -> Array:
        """Upright, with 8 bits, on a plain ground where it is transparent, and of this size."""
        side = 2 * max(self.frame or (self.height, self.width))
        opened.draft(None, (side, side))  # A JPEG is decoded at a fraction of its size.
        ImageOps.exif_transpose(opened, in_place=True)
        image = self._with_8_bits(opened) if opened.mode in DEEP_MODES else opened
        mode, size = "L" if self.is_grey else "RGB", (self.width, self.height)
        with_alpha = "RGBA" if image.has_transparency_data else mode
        image = image if image.mode == with_alpha else image.convert(with_alpha)
        image = _resized(image, _fitted_size(image, self.frame) if self.frame else size)
        if with_alpha != mode:
            ground = "black" if self.keeps_contrast and _is_light_on_clear(image) else "white"
            image = Image.alpha_composite(Image.new("RGBA", image.size, ground), image).convert(mode)
        if self.frame:  # A model of raw pixels gets the very same from a file as from the stored picture.
            image = _resized(_padded(image, self.frame), size)
        pixels = np.asarray(image)
        if self.channels_first and not self.is_grey:
            pixels = pixels.transpose(2, 0, 1)
        return pixels if self.white == 255 else (pixels * (self.white / 255)).astype(np.float32)

    def of_arrays(self, pictures: Array) -> Array:
        """From [rows, height, width] or [rows, height, width, 3] of 0 to 255. A picture with a gap becomes all gaps."""
        gaps = missing_rows(pictures) if pictures.dtype.kind == "f" else np.zeros(len(pictures), bool)
        found = np.stack([self.pixels(Image.fromarray(np.nan_to_num(one).astype(np.uint8))) for one in pictures])
        if gaps.any():
            found = found.astype(np.promote_types(found.dtype, np.float16))
            found[gaps] = np.nan
        return found

    def of_cell(self, cell: str | bytes) -> Array:
        """From a picture file's bytes, as they are, in base64 or in a data URL."""
        content = cell.encode(errors="replace") if isinstance(cell, str) else cell
        if not is_image(content[:16]):
            with suppress(ValueError):
                content = b64decode(content.rpartition(b";base64,")[2] + b"==")  # Spare padding is ignored.
        if not is_image(content[:16]):
            raise Unreadable("is neither an array of numbers nor a picture file in base64")
        try:
            with open_picture(io.BytesIO(content)) as image:
                most = limits.cell_pixels(len(content))
                limits.check_count("pixels for a picture of its size in a cell", image.width * image.height, most)
                return self.pixels(image)
        except FitdError as error:
            raise Unreadable(f"cannot be read: {error.detail[0].lower()}{error.detail[1:].rstrip('.')}") from None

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


def _fitted_size(image: Image.Image, frame: tuple[int, int]) -> tuple[int, int]:
    """The largest width and height in the frame. What rounding alone would leave empty is filled."""
    scale = min(frame[0] / image.height, frame[1] / image.width)
    sides = zip(image.size, frame[::-1], strict=True)
    width, height = (most if most - side * scale < 1 else max(1, round(side * scale)) for side, most in sides)
    return width, height


def _resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)


def _padded(image: Image.Image, frame: tuple[int, int]) -> Image.Image:
    """Centred on the colour of its own edge, so that a page or a digit on a plain ground gets no border."""
    if image.size == frame[::-1]:
        return image
    pixels = np.atleast_3d(np.asarray(image))
    edge = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    ground = Image.new(image.mode, frame[::-1], tuple(np.median(edge, axis=0).astype(int).tolist()))
    ground.paste(image, ((ground.width - image.width) // 2, (ground.height - image.height) // 2))
    return ground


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


def _called(name: str | None) -> str:
    return "The picture" if name is None else f"The picture {quoted(name)}"


def heic_refusal(name: str | None) -> UnsupportedFile:
    return UnsupportedFile(f"{_called(name)} is in HEIC format, which fitd cannot read; export it as JPEG.")


@contextmanager
def open_picture(file: IO[bytes], name: str | None = None) -> Iterator[Image.Image]:
    too_large = TooLarge(f"{_called(name)} has more than the limit of {limits.IMAGE_PIXELS:,} pixels.")
    with refusing_damage(_called(name)), warnings.catch_warnings(action="ignore"):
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
