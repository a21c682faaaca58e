"""Small datasets whose right answers are known."""

import io
import zipfile

import numpy as np
from PIL import Image

LINE = {"model": {"type": "linear_regression"}}


def rent(area, district):
    return 100 + 12.5 * area + 200 * (district == "centre")


def flats(count=120):
    places = [(30 + row * 7 % 90 + row % 4 / 4, ("centre", "north", "south")[row % 3]) for row in range(count)]
    return [{"area": area, "district": district, "rent": rent(area, district)} for area, district in places]


def network(units=4, **hyperparameters):
    return {"model": {"type": "mlp", "layers": [{"units": units}]}, "hyperparameters": {"epochs": 10} | hyperparameters}


def picture(bright, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 60, (8, 8, 3), dtype=np.uint8) + np.uint8(190 * bright)
    Image.fromarray(pixels).save(out := io.BytesIO(), "png")
    return out.getvalue()


def pictures():
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for seed in range(40):
            archive.writestr(f"{('night', 'day')[seed % 2]}/{seed}.png", picture(seed % 2, seed))
    return out.getvalue()
