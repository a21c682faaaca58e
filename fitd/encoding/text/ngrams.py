"""Texts as sparse TF-IDF rows of their word and character n-grams, in any script.

An n-gram is known by a hash, so a model holds no words and NumPy does all the work. Stored models depend on these
hashes: no change here may alter one.
"""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from fitd.columns import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_CHARACTERS = 20_000  # of one text; the rest is not read
_BLOCK_CHARACTERS = 100_000
_SPACE, _IN_WORD, _ALONE = range(3)
_STIR = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Counts:
    """The distinct n-grams of some texts, by text and then by key."""

    texts: int
    rows: Array  # int32
    keys: Array  # uint32; odd for characters and even for words
    counts: Array  # float32


@dataclass(frozen=True)
class Vocabulary:
    keys: Array  # uint32, ascending
    idf: Array  # float32

    @classmethod
    def of(cls, blocks: Sequence[Counts], most: int) -> "Vocabulary":
        """The commonest n-grams, of those that more than one text has."""
        keys, texts = np.unique(np.concatenate([block.keys for block in blocks]), return_counts=True)
        kept = np.flatnonzero(texts >= min(2, texts.max()))
        kept = np.sort(kept[np.argsort(-texts[kept], kind="stable")[:most]])
        total = sum(block.texts for block in blocks)
        return cls(keys[kept], (1 + np.log((1 + total) / (1 + texts[kept]))).astype(np.float32))

    def matrix(self, block: Counts) -> "csr_array":
        """[texts, n-grams]. A row's words have length 1, and so have its characters.

        Unknown n-grams count towards that length as the rarest do. New texts have more of them than training texts,
        and their other n-grams would otherwise weigh more than any did in training.
        """
        from scipy.sparse import csr_array

        at = np.minimum(self.keys.searchsorted(block.keys), len(self.keys) - 1).astype(np.int32)
        known, half = self.keys[at] == block.keys, 2 * block.rows + (block.keys & 1)
        values = (1 + np.log(block.counts)) * np.where(known, self.idf[at], self.idf.max())
        values /= np.sqrt(np.bincount(half, values**2))[half]
        starts = block.rows[known].searchsorted(np.arange(block.texts + 1)).astype(np.int32)
        return csr_array((values[known], at[known], starts), (block.texts, len(self.keys)))


def count(texts: Sequence[str], spelled: int, poll: Callable[[], None] = lambda: None) -> Iterator[Counts]:
    """In blocks: runs of 1 or 2 words, and runs of 2 to 4 characters among each text's first `spelled`."""
    sizes = np.cumsum([min(len(text), MOST_CHARACTERS) + 2 for text in texts])
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(sizes // _BLOCK_CHARACTERS)) + 1, len(texts)]):
        poll()
        yield _count_block(texts[start:stop], spelled)


def _count_block(texts: Sequence[str], spelled: int) -> Counts:
    padded = [f" {_normalised(text)} " for text in texts]
    points = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), "<u4").astype(np.uint64)
    lengths = np.array(list(map(len, padded)), np.intp)
    rows = np.repeat(np.arange(len(texts), dtype=np.uint64), lengths)
    is_spelled = np.arange(len(points)) - np.repeat(lengths.cumsum() - lengths, lengths) < spelled + 2
    found = [
        *_runs(*_words(points, rows), sizes=range(1, 3), parity=0),
        *_runs(points[is_spelled], rows[is_spelled], sizes=range(2, 5), parity=1),
    ]
    pairs, counts = np.unique(np.concatenate(found), return_counts=True)
    return Counts(len(texts), (pairs >> 32).astype(np.int32), pairs.astype(np.uint32), counts.astype(np.float32))


def _normalised(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text[:MOST_CHARACTERS])[:MOST_CHARACTERS].casefold().split())


@lru_cache(2**16)
def _role(point: int) -> int:
    """A sign or an emoji is a word of its own, and so is each character of Chinese, Japanese and Korean."""
    if (character := chr(point)) == " ":
        return _SPACE
    is_letter = unicodedata.category(character)[0] in "LMN"
    return _IN_WORD if is_letter and unicodedata.east_asian_width(character) != "W" else _ALONE


def _words(points: Array, rows: Array) -> tuple[Array, Array]:
    """Each word's hash, and its row."""
    distinct = np.unique(points)
    roles = np.array(list(map(_role, distinct.tolist())), np.int8)[distinct.searchsorted(points)]
    starts_word = (roles == _ALONE) | (np.roll(roles, 1) != _IN_WORD)
    points, rows, starts_word = (one[roles != _SPACE] for one in (points, rows, starts_word))
    starts = np.flatnonzero(starts_word)
    places = (np.arange(len(points)) - starts[starts_word.cumsum() - 1]).astype(np.uint64)
    return np.add.reduceat(_mixed(points | places << 32), starts), rows[starts]


def _runs(symbols: Array, rows: Array, sizes: range, parity: int) -> Iterator[Array]:
    """For each size, the runs of so many symbols within a row: the row in the high 32 bits, the key in the low."""
    hashes = _mixed(symbols)
    for size in range(1, sizes.stop):
        if size > 1:
            hashes = _mixed(hashes[:-1] + symbols[size - 1 :])
        if size in sizes:
            first = rows[: len(hashes)]
            yield (first << 32 | hashes >> 33 << 1 | np.uint64(parity))[first == rows[size - 1 :]]


def _mixed(keys: Array) -> Array:
    stirred = (keys ^ keys >> 32) * _STIR
    mixed: Array = (stirred ^ stirred >> 29) * _STIR
    return mixed
