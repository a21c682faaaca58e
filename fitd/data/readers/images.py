"""A zip of pictures in class folders, or one picture to score. Both become pixels in the same way."""

import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from statistics import median
from typing import NamedTuple
from zipfile import ZipFile, ZipInfo

import numpy as np
from PIL import ExifTags, Image

from fitd.data import limits
from fitd.data.parsing.cells import Cells, from_strings
from fitd.data.parsing.damage import refusing_damage
from fitd.data.parsing.pictures import HEIC_SUFFIXES, SUFFIXES, natural_order
from fitd.data.parsing.pixels import (
    DEEP_MODES,
    PixelFormat,
    Range,
    display_range,
    heic_refusal,
    open_picture,
    value_range,
)
from fitd.data.readers.archive import is_ignored_member, parts_of
from fitd.data.readers.base import BATCH_BYTES, SPLIT_COLUMN, SPLIT_NAMES, SPLIT_ORDER, Batch, TableReader
from fitd.errors import InvalidInput, UnsupportedFile, listed, quoted
from fitd.specs.base import Notice
from fitd.specs.dataset import MOST_SIDE, ColumnSchema, DatasetOptions

_MOST_UNSCALED_SIDE = 128  # A size that most pictures share is kept up to this many pixels.
_STORED_PIXELS = 224 * 224  # Otherwise they shrink to the area that pretrained networks take,
_STORED_BYTES = 4 * limits.GIB  # or further if they are very many.
_SMALL_SIDE = 64  # the longer one, for models of raw pixels
_GREY_MODES = ("1", "L", "LA", *DEEP_MODES)


class SingleImageReader(TableReader):
    def __init__(self, path: Path, filename: str, like: Sequence[ColumnSchema]) -> None:
        self._filename = filename
        format = PixelFormat.of(like)
        with path.open("rb") as file, open_picture(file, filename) as image:
            self._pixels = format.pixels(image)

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
        files = [(_name_of(member), member) for member in archive.infolist()]
        if not scoring:  # A dataset, and so its split, does not depend on how it was zipped.
            files.sort(key=lambda pair: natural_order(pair[0]))
        files = [(name, member) for name, member in files if not is_ignored_member(name)]
        self._others = [name for name, _ in files if not name.lower().endswith(SUFFIXES)]
        converted = {name.rpartition(".")[0] for name, _ in files if name.lower().endswith(SUFFIXES)}
        for name in self._others:
            if name.lower().endswith(HEIC_SUFFIXES) and name.rpartition(".")[0] not in converted:
                raise heic_refusal(name)
        pictures = [(name, member) for name, member in files if name.lower().endswith(SUFFIXES)]
        self._pictures = _labelled(pictures, expects_split=any(one.name == SPLIT_COLUMN for one in like))
        if not self._pictures or "[Content_Types].xml" in self._others or "mimetype" in self._others:
            raise UnsupportedFile(
                f"The zip file holds {listed(self._others, 3) or 'nothing'}, not pictures in class folders, one table, "
                "or an .xlsx workbook."
            )
        if scoring:
            self.file_names = [picture.name for picture in self._pictures]
        else:
            self._others += [picture.name for picture in self._pictures if not picture.label]
            self._pictures = [picture for picture in self._pictures if picture.label]
            if all(str(picture.label).lower() in SPLIT_NAMES for picture in self._pictures):
                raise InvalidInput("The pictures have no labels; put those of each class in a folder of its name.")
            self._pictures.sort(key=lambda picture: SPLIT_ORDER.index(picture.split or "train"))
            self.types = {"label": "category"}
            if any(picture.split for picture in self._pictures):
                self.split_column, self.types = SPLIT_COLUMN, {"label": "category", SPLIT_COLUMN: "category"}
        self._damaged: dict[str, InvalidInput] = {}
        self._pixels = 0  # in this pass over the pictures
        self._most_pixels = limits.decoded_pixels(Path(archive.filename or "").stat().st_size)
        self._is_resized = False
        self._format = PixelFormat.of(like) if like else self._choose_format(options.image_size)
        self.picture_reading = {
            "frame": self._format.frame,
            "small": self._format.small,
            "white": self._format.white,
            "keeps_contrast": self._format.keeps_contrast,
            "pixel_ranges": self._format.ranges or None,
        }
        self._row_bytes = self._format.height * self._format.width * (1 if self._format.is_grey else 3)
        limits.check_bytes("The size of all the pictures", self._row_bytes * len(self._pictures), limits.UNPACKED_BYTES)

    def batches(self) -> Iterator[Batch]:
        most, self._pixels = max(1, BATCH_BYTES // self._row_bytes), 0
        for start in range(0, len(self._pictures), most):
            pictures, pixels = [], []
            for picture in self._pictures[start : start + most]:
                with self._skipping_damage(picture), self._open(picture) as image:
                    pixels.append(self._format.pixels(image))
                    pictures.append(picture)
            if pictures:
                columns = {"image": Cells(arrays=np.stack(pixels))}
                if self._scoring:
                    columns["file"] = from_strings([picture.name for picture in pictures], quoted=True)
                columns["label"] = from_strings([picture.label for picture in pictures], quoted=True)
                if self.split_column:
                    columns[SPLIT_COLUMN] = from_strings([one.split or "train" for one in pictures], quoted=True)
                yield Batch(columns, len(pictures))

    def notes(self) -> list[Notice]:
        found, size = {}, f"{self._format.height} × {self._format.width}"
        if self._is_resized:
            found["resized"] = (
                f"Resized the pictures to fit {size}, keeping their proportions; `image_size` overrides it."
            )
        if self._others:
            found["skipped_files"] = f"Skipped what is not a picture in a class folder: {listed(self._others)}."
        if self._damaged:
            found["damaged_pictures"] = f"Skipped the damaged {listed(self._damaged)}."
        return [Notice(code=code, message=message) for code, message in found.items()]

    def _choose_format(self, size: int | tuple[int, int] | None) -> PixelFormat:
        sizes, is_grey, deep = Counter[tuple[int, int]](), True, []
        for picture in self._pictures:  # No pixels are decoded yet.
            with self._skipping_damage(picture), self._open(picture) as image:
                is_turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
                sizes[image.size if is_turned else image.size[::-1]] += 1
                is_grey &= image.mode in _GREY_MODES
                deep += [picture] * (image.mode in DEEP_MODES)
        (height, width), count = sizes.most_common(1)[0]
        small = None
        if size is not None:
            height, width = (size, size) if isinstance(size, int) else size
        elif count <= sizes.total() / 2 or max(height, width) > _MOST_UNSCALED_SIDE:
            sides = [median(sides) for sides in zip(*sizes.elements(), strict=True)]
            area = min(_STORED_PIXELS, _STORED_BYTES / sizes.total() / (1 if is_grey else 3))
            least = min(1, _SMALL_SIDE / max(sides))
            scale = max(least, min(1, math.sqrt(area / math.prod(sides)), MOST_SIDE / max(sides)))
            height, width = _scaled(sides, scale)
            small = _scaled(sides, least) if least < scale else None
        self._is_resized = sizes.keys() != {(height, width)}
        return PixelFormat(height, width, is_grey, ranges=self._ranges(deep), frame=(height, width), small=small)

    def _ranges(self, deep: Sequence[_Picture]) -> dict[str, Range]:
        """One for all pictures of a depth, so that a dark picture stays darker than a bright one."""
        found: dict[str, list[float]] = {}
        self._pixels = 0
        for picture in deep:
            with self._skipping_damage(picture), self._open(picture) as image:
                if ends := value_range(image):
                    found.setdefault(DEEP_MODES[image.mode], []).extend(ends)
        return {depth: display_range(depth, (min(ends), max(ends))) for depth, ends in found.items()}

    @contextmanager
    def _open(self, picture: _Picture) -> Iterator[Image.Image]:
        what = f"The picture {quoted(picture.name)}"
        limits.check_bytes(what, picture.member.file_size, limits.IMAGE_BYTES)
        with refusing_damage(what):
            content = self._archive.read(picture.member)
        with open_picture(io.BytesIO(content), picture.name) as image:
            self._pixels += image.width * image.height
            limits.check_count("pixels for a zip of its size", self._pixels, self._most_pixels)
            yield image

    @contextmanager
    def _skipping_damage(self, picture: _Picture) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            self._damaged[picture.name] = error
            if self._scoring or len(self._damaged) > len(self._pictures) / 2:
                raise


def _name_of(member: ZipInfo) -> str:
    """macOS writes UTF-8 names without saying so, and ZipFile then takes them for code page 437."""
    try:
        return member.filename if member.flag_bits & 0x800 else member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _scaled(sides: Sequence[float], scale: float) -> tuple[int, int]:
    return max(1, round(sides[0] * scale)), max(1, round(sides[1] * scale))


def _labelled(files: Sequence[tuple[str, ZipInfo]], *, expects_split: bool) -> list[_Picture]:
    """A path is: any folders that wrap everything, then a split's folder if there are splits, then the class's."""
    paths = [parts_of(name)[:-1] for name, _ in files]
    deepest = Counter(map(len, paths)).most_common(1)[0][0] if paths else 0
    usual = [path for path in paths if len(path) >= deepest]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*usual, strict=False))))
    wrappers = usual[0][: min(shared, max(deepest - 1, 0))] if usual else []
    if expects_split and wrappers and _split_of(wrappers[-1]) and len(wrappers) == deepest - 1:
        wrappers = wrappers[:-1]  # More pictures for one part alone.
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
