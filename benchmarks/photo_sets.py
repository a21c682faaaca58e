"""The sets of photos, as zips with `train` and `test` folders."""

import io
import math
from collections.abc import Iterable, Iterator
from zipfile import ZipFile

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from benchmarks.run import Run

# Which fingers are raised, from the thumb on, for the digits 1 to 9 of American Sign Language and for a fist.
SIGNS = ("01000", "01100", "11100", "01111", "11111", "01110", "01101", "01011", "00111", "00000")


def sets(run: Run) -> Iterator[tuple[str, bytes | str]]:
    """Each name with its zip, or with the reason that it is left out."""
    chance = np.random.default_rng(run.seed)
    for name, filename, count in (("flowers", "flowers.zip", 600), ("cats and dogs", "two_class_photos.zip", 400)):
        if path := run.find(filename):
            yield name, _sample(ZipFile(path), run.pick(count, 30), chance)
        else:
            yield name, f"left out: `--data` has no {filename}"
    hands = ((str(at % 10), _saved(hand(SIGNS[at % 10], chance))) for at in range(run.pick(400, 40)))
    yield "drawn hand signs", _zipped(hands, train=run.pick(200, 20))


def hand(raised: str, chance: np.random.Generator) -> Image.Image:
    """100 pixels square. Only its shape tells the sign: place, size, tilt, colours and the ground are random."""
    skin = tuple((np.array([225, 170, 140]) * chance.uniform(0.55, 1.1) + chance.normal(0, 6, 3)).astype(int).tolist())
    line, drawn = tuple(round(0.75 * one) for one in skin), Image.new("RGBA", (300, 300))
    draw = ImageDraw.Draw(drawn)
    draw.rectangle((120, 220, 180, 300), skin)
    draw.rounded_rectangle((103, 145, 197, 245), 28, skin)
    fingers = zip(raised, (108, 116, 139, 162, 185), (-60, -12, -2, 8, 22), (65, 88, 98, 88, 68), strict=True)
    for at, (is_raised, x, degrees, length) in enumerate(fingers):
        angle = math.radians(degrees + chance.normal(0, 6) + (0 if is_raised == "1" else 180 if at else 130))
        y, length = 160 if at else 205, (length if is_raised == "1" else 35) * chance.uniform(0.85, 1.1)
        tip = x + length * math.sin(angle), y - length * math.cos(angle)
        for colour, radius in ((line, 12), (skin, 10)):
            draw.line([(x, y), tip], colour, 2 * radius)
            draw.circle(tip, radius, colour)
    drawn = drawn.rotate(chance.normal(0, 14), translate=tuple(chance.normal(0, 16, 2)))
    margin = round(chance.uniform(-30, 25))
    drawn = drawn.crop((margin, margin, 300 - margin, 300 - margin)).resize((100, 100))
    blotches = chance.normal(chance.uniform(110, 230), 25, (5, 5, 3)).clip(0, 255).astype(np.uint8)
    ground = Image.fromarray(blotches).resize((100, 100)).convert("RGBA")
    pixels = np.asarray(Image.alpha_composite(ground, drawn).convert("RGB").filter(ImageFilter.GaussianBlur(0.6)))
    return Image.fromarray((pixels + chance.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8))


def _saved(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _sample(archive: ZipFile, count: int, chance: np.random.Generator) -> bytes:
    """Half of them test."""
    names = [name for name in archive.namelist() if name.endswith(".jpg")]
    chosen = chance.permutation(names)[:count].tolist()
    return _zipped(((name.split("/")[-2], archive.read(name)) for name in chosen), train=len(chosen) // 2)


def _zipped(pictures: Iterable[tuple[str, bytes]], train: int) -> bytes:
    with ZipFile(file := io.BytesIO(), "w") as archive:
        for at, (label, content) in enumerate(pictures):
            archive.writestr(f"{'train' if at < train else 'test'}/{label}/{at}.jpg", content)
    return file.getvalue()
