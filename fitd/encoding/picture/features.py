"""A picture's features: a pretrained network's, and plain histograms that need no download.

Stored models weigh these very numbers, so a change to any of them needs a new format.
"""

import math
from collections.abc import Sequence

import numpy as np

from fitd.columns import Array
from fitd.pretrained.network import Network

_PATCH, _PATCHES = 14, 256  # The network sees about so many squares of so many pixels a side.
LEAST_SEEN, MOST_SEEN = 5 * _PATCH, 52 * _PATCH  # pixels, along each side of its input
VECTORS = 9  # in its embedding: one for the whole picture, then each quarter's greatest values, then their least
_PLAIN_SIDE, _CELLS, _DIRECTIONS, _SHADES = 64, 8, 8, 4
_PLAIN_WIDTHS = {"edges": _CELLS**2 * _DIRECTIONS, "layout": _CELLS**2 * 3, "colours": _SHADES**3}


def spans(network: Network | None) -> dict[str, slice]:
    """Where each kind lies among the features."""
    whole = network.width // VECTORS if network else 0
    widths = _PLAIN_WIDTHS | ({"whole": whole, "quarters": network.width - whole} if network else {})
    ends = np.cumsum(list(widths.values())).tolist()
    return {name: slice(end - width, end) for (name, width), end in zip(widths.items(), ends, strict=True)}


def width(network: Network | None) -> int:
    return sum(_PLAIN_WIDTHS.values()) + (network.width if network else 0)


def features(pictures: Sequence[Array], network: Network | None) -> Array:
    """float32 [pictures, width], from bytes: [height, width] or [height, width, 3]."""
    found = np.empty((len(pictures), width(network)), np.float32)
    for row, picture in enumerate(pictures):
        found[row, : width(None)] = _plain(_fitted(picture, _PLAIN_SIDE, _PLAIN_SIDE) / np.float32(255))
    if network is not None and len(pictures):
        found[:, width(None) :] = network.embed(pictures, as_seen)
    return found


def as_seen(picture: Array) -> Array:
    """The network's input. It has the picture's proportions, since a square would spend its patches on padding."""
    scale = math.sqrt(_PATCHES / math.prod(sides := picture.shape[:2]))
    return _fitted(picture, *(min(max(_PATCH * round(side * scale), LEAST_SEEN), MOST_SEEN) for side in sides))


def _fitted(picture: Array, height: int, width: int) -> Array:
    """[height, width, 3]: all of the picture, padded and not stretched."""
    from fitd.data.parsing.pixels import PixelFormat  # Pillow is slow to import

    pixels: Array = PixelFormat(height, width, is_grey=False, frame=(height, width)).of_arrays(picture[None])[0]
    return pixels


def _plain(pixels: Array) -> Array:
    """For each cell, how strong its edges are in each direction, and its colour; then each colour's share."""
    down, across = np.gradient(pixels.mean(axis=2))
    strength, direction = np.hypot(down, across), np.arctan2(down, across) * (_DIRECTIONS / np.pi)
    cell = np.arange(_PLAIN_SIDE) * _CELLS // _PLAIN_SIDE
    first_bin, below = (cell[:, None] * _CELLS + cell) * _DIRECTIONS, np.floor(direction)
    edges = np.zeros(_PLAIN_WIDTHS["edges"])
    for step, share in ((0, below + 1 - direction), (1, direction - below)):  # between the two nearest directions
        bins = first_bin + (below.astype(int) + step) % _DIRECTIONS
        edges += np.bincount(bins.ravel(), (strength * share).ravel(), len(edges))
    layout = pixels.reshape(_CELLS, -1, _CELLS, _PLAIN_SIDE // _CELLS, 3).mean(axis=(1, 3))
    shades = np.minimum(pixels * _SHADES, _SHADES - 1).astype(int) @ [_SHADES**2, _SHADES, 1]
    colours = np.bincount(shades.ravel(), minlength=_SHADES**3) / shades.size
    return np.concatenate([np.sqrt(edges / (edges.sum() + 1)), layout.ravel(), np.sqrt(colours)])
