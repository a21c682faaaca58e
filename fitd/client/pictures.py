"""A folder of pictures, and Pillow's images, as the files that the service reads."""

import io
import os
import shutil
import sys
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from zipfile import ZipFile, ZipInfo

from fitd.client.connection import Form
from fitd.data.parsing.pictures import HEIC_SUFFIXES, SUFFIXES, natural_order
from fitd.errors import InvalidInput, quoted

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def is_image(data: object) -> bool:
    module = sys.modules.get("PIL.Image")  # Nobody holds an image unless Pillow is loaded.
    return module is not None and isinstance(data, module.Image)


def images_in(data: Any) -> Sequence[Any] | None:
    """One image or a list of them; None for anything else."""
    given = data if isinstance(data, list | tuple) else [data]
    return given if given and all(map(is_image, given)) else None


def as_file(image: Any) -> bytes:
    """Upright, and without loss."""
    from PIL import ImageOps

    image, file = ImageOps.exif_transpose(image), io.BytesIO()
    if image.mode[0] in "IF" and image.mode not in _PNG_MODES:
        image.save(file, "TIFF")
    else:
        (image if image.mode in _PNG_MODES else image.convert("RGBA")).save(file, "PNG", compress_level=1)
    return file.getvalue()


def as_cell(image: Any) -> str:
    return b64encode(as_file(image)).decode()


@contextmanager
def images_form(images: Sequence[Any]) -> Iterator[Form]:
    with TemporaryFile() as file:
        with ZipFile(file, "w") as archive:
            for number, image in enumerate(images, 1):
                archive.writestr(f"{number}.png", as_file(image))  # The service goes by the content.
        file.flush()
        yield Form("images.zip", file, {})


@contextmanager
def folder_form(folder: Path, fields: Mapping[str, str]) -> Iterator[Form]:
    """A zip without dates, so that the same pictures give the same bytes."""
    paths = sorted(_files(folder), key=lambda path: natural_order(str(path)))
    if not any(path.name.lower().endswith(SUFFIXES + HEIC_SUFFIXES) for path in paths):
        raise InvalidInput(f"The folder {quoted(str(folder))} holds no pictures; for a table, give its file.")
    with TemporaryFile() as file:
        with ZipFile(file, "w") as archive:
            for path in paths:
                with archive.open(ZipInfo(_printable(path.relative_to(folder).as_posix())), "w") as member:
                    # Of other files only the names leave this machine, for the note on what was skipped.
                    if path.name.lower().endswith(SUFFIXES + HEIC_SUFFIXES):
                        with path.open("rb") as picture:
                            shutil.copyfileobj(picture, member)
        file.flush()
        yield Form(f"{_printable(folder.resolve().name)}.zip", file, fields)


def _files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """All but hidden ones. Links are followed, unless they lead back to a folder that holds them."""
    above = (*above, folder.resolve())
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield path
        elif not any(one.is_relative_to(path.resolve()) for one in above):
            yield from _files(path, above)


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")
