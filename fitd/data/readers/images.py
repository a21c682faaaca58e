"""A zip of pictures in class folders, or one picture to score. Both become pixels in the same way."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from statistics import median
from typing import IO, NamedTuple
from zipfile import ZipFile, ZipInfo

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from fitd.columns import Array
from fitd.data import limits
from fitd.data.parsing.cells import Cells, from_strings
from fitd.data.readers.archive import is_ignored_member, parts_of, refusing_damage
from fitd.data.readers.base import BATCH_BYTES, SPLIT_COLUMN, SPLIT_NAMES, SPLIT_ORDER, Batch, TableReader
from fitd.errors import InvalidInput, TooLarge, UnsupportedFile, listed, quoted
from fitd.specs.base import Notice
from fitd.specs.dataset import ColumnSchema, DatasetOptions

_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM....\0\0\0\0|II\*\0|MM\0\*|RIFF....WEBP|....ftypavif|P[56]\n[#\d]", re.DOTALL
)
_MOST_UNSCALED_SIDE = 128  # A size that most pictures share is kept up to this many pixels.
_DEFAULT_SIDE = 64  # Otherwise the longer side shrinks to this.
_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".avif")
_FILE_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")  # Pillow runs no other program for these.
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F")


@dataclass(frozen=True)
class PixelFormat:
    """The shape and scale of the array that a picture becomes."""

    height: int
    width: int
    is_grey: bool
    white: float = 255
    channels_first: bool = False

    @classmethod
    def of(cls, schemas: Sequence[ColumnSchema]) -> "PixelFormat":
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
        """Upright, on white where it is transparent, and stretched to this size."""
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


def is_image(start: bytes) -> bool:
    return bool(_SIGNATURE.match(start))


class SingleImageReader(TableReader):
    def __init__(self, path: Path, filename: str, like: Sequence[ColumnSchema]) -> None:
        self._filename = filename
        with path.open("rb") as file:
            self._pixels = PixelFormat.of(like).pixels(file, filename)

    def batches(self) -> Iterator[Batch]:
        yield Batch({"image": Cells(arrays=self._pixels[None]), "file": from_strings([self._filename], True)}, 1)


class _Picture(NamedTuple):
    member: ZipInfo
    name: str
    label: str | None
    split: str | None


class ImageZipReader(TableReader):
    options = ("image_size",)

    def __init__(
        self, archive: ZipFile, options: DatasetOptions, like: Sequence[ColumnSchema], *, scoring: bool
    ) -> None:
        self._archive, self._scoring = archive, scoring
        files = sorted(((_name_of(one), one) for one in archive.infolist()), key=lambda pair: _natural_order(pair[0]))
        files = [(name, member) for name, member in files if not is_ignored_member(name)]
        self._others = [name for name, _ in files if not name.lower().endswith(_SUFFIXES)]
        self._pictures = _labelled([(name, member) for name, member in files if name.lower().endswith(_SUFFIXES)])
        if not self._pictures or "[Content_Types].xml" in self._others or "mimetype" in self._others:
            raise UnsupportedFile(
                f"The zip file holds {listed(self._others, 3) or 'nothing'}, not pictures in class folders, one table, "
                "or an .xlsx workbook."
            )
        if not scoring:
            self._others += [picture.name for picture in self._pictures if not picture.label]
            self._pictures = [picture for picture in self._pictures if picture.label]
            if all(str(picture.label).lower() in SPLIT_NAMES for picture in self._pictures):
                raise InvalidInput("The pictures have no labels; put those of each class in a folder of its name.")
            self._pictures.sort(key=lambda picture: SPLIT_ORDER.index(picture.split or "train"))
            self.types = {"label": "category"}
            if any(picture.split for picture in self._pictures):
                self.split_column, self.types = SPLIT_COLUMN, {"label": "category", SPLIT_COLUMN: "category"}
        self._damaged: dict[str, InvalidInput] = {}
        self._format, self._is_resized = (
            (PixelFormat.of(like), False) if like else self._choose_format(options.image_size)
        )
        self.white = self._format.white
        self._row_bytes = self._format.height * self._format.width * (1 if self._format.is_grey else 3)
        limits.check_bytes("The size of all the pictures", self._row_bytes * len(self._pictures), limits.UNPACKED_BYTES)

    def batches(self) -> Iterator[Batch]:
        most = max(1, BATCH_BYTES // self._row_bytes)
        for start in range(0, len(self._pictures), most):
            pictures, pixels = [], []
            for picture in self._pictures[start : start + most]:
                try:
                    pixels.append(self._format.pixels(self._bytes_of(picture), picture.name))
                    pictures.append(picture)
                except InvalidInput as error:
                    self._note_damage(picture, error)
            if pictures:
                columns = {"image": Cells(arrays=np.stack(pixels))}
                columns["label"] = from_strings([picture.label for picture in pictures], quoted=True)
                if self.split_column:
                    columns[SPLIT_COLUMN] = from_strings([one.split or "train" for one in pictures], quoted=True)
                if self._scoring:
                    columns["file"] = from_strings([picture.name for picture in pictures], quoted=True)
                yield Batch(columns, len(pictures))

    def notes(self) -> list[Notice]:
        found, size = {}, f"{self._format.height} × {self._format.width}"
        if self._is_resized:
            found["resized"] = f"Resized the pictures to {size}; `image_size` overrides it."
        if self._others:
            found["skipped_files"] = f"Skipped what is not a picture in a class folder: {listed(self._others)}."
        if self._damaged:
            found["damaged_pictures"] = f"Skipped the damaged {listed(self._damaged)}."
        return [Notice(code=code, message=message) for code, message in found.items()]

    def _choose_format(self, size: int | tuple[int, int] | None) -> tuple[PixelFormat, bool]:
        sizes, is_grey = Counter[tuple[int, int]](), True
        for picture in self._pictures:
            try:
                height, width, grey = _measure(self._bytes_of(picture), picture.name)
            except InvalidInput as error:
                self._note_damage(picture, error)
            else:
                sizes[height, width] += 1
                is_grey &= grey
        (height, width), count = sizes.most_common(1)[0]
        if size is not None:
            height, width = (size, size) if isinstance(size, int) else size
        elif count <= sizes.total() / 2 or max(height, width) > _MOST_UNSCALED_SIDE:
            sides = [median(sides) for sides in zip(*sizes.elements(), strict=True)]
            height, width = (max(1, round(side * min(1, _DEFAULT_SIDE / max(sides)))) for side in sides)
        return PixelFormat(height, width, is_grey), sizes.keys() != {(height, width)}

    def _bytes_of(self, picture: _Picture) -> io.BytesIO:
        what = f"The picture {quoted(picture.name)}"
        limits.check_bytes(what, picture.member.file_size, limits.IMAGE_BYTES)
        with refusing_damage(what):
            return io.BytesIO(self._archive.read(picture.member))

    def _note_damage(self, picture: _Picture, error: InvalidInput) -> None:
        self._damaged[picture.name] = error
        if self._scoring or len(self._damaged) > len(self._pictures) / 2:
            raise error


def _name_of(member: ZipInfo) -> str:
    """macOS writes UTF-8 names without saying so, and ZipFile then takes them for code page 437."""
    try:
        return member.filename if member.flag_bits & 0x800 else member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _natural_order(name: str) -> list[str]:
    """Sorts 2.png before 10.png."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in parts_of(name)]


def _labelled(files: Sequence[tuple[str, ZipInfo]]) -> list[_Picture]:
    """A path is: any folders that wrap everything, then a split's folder if there are splits, then the class's."""
    paths = [parts_of(name)[:-1] for name, _ in files]
    deepest = Counter(map(len, paths)).most_common(1)[0][0] if paths else 0
    usual = [path for path in paths if len(path) >= deepest]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*usual, strict=False))))
    wrappers = usual[0][: min(shared, max(deepest - 1, 0))] if usual else []
    inner = [path[len(wrappers) :] if path[: len(wrappers)] == wrappers else [] for path in paths]
    has_splits = sum(len(path) > 1 and bool(_split_of(path[0])) for path in inner) > sum(
        bool(path) and not _split_of(path[0]) for path in inner
    )
    pictures = []
    for (name, member), path in zip(files, inner, strict=True):
        split = _split_of(path[0]) if has_splits and path else None
        below = (path[1:] if split else []) if has_splits else path
        while split and len(below) > 1 and below[0] == path[0]:  # train/train/cat, as unzipping leaves it
            below = below[1:]
        pictures.append(_Picture(member, name, below[0] if below else None, split))
    return pictures


def _split_of(folder: str) -> str | None:
    """`train`, `Training_set` and `seg_train` alike."""
    return next((SPLIT_NAMES[word] for word in re.split(r"[\W_]+", folder.lower()) if word in SPLIT_NAMES), None)


def _measure(file: IO[bytes], name: str) -> tuple[int, int, bool]:
    """The upright height and width, and whether it is grey, without decoding the pixels."""
    with _opened(file, name) as image:
        is_turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        width, height = image.size[::-1] if is_turned else image.size
        return height, width, image.mode in _GREY_MODES


@contextmanager
def _opened(file: IO[bytes], name: str) -> Iterator[Image.Image]:
    too_large = TooLarge(f"The picture {quoted(name)} has more than the limit of {limits.IMAGE_PIXELS:,} pixels.")
    with refusing_damage(f"The picture {quoted(name)}"), warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(file, formats=_FILE_FORMATS)
        except Image.DecompressionBombError:
            raise too_large from None
        except UnidentifiedImageError:
            raise ValueError("its format is not recognised") from None
        with image:
            if image.width * image.height > limits.IMAGE_PIXELS:
                raise too_large
            yield image
