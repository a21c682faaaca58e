"""Which cells are spellings of one word, such as `Yes`, `yes`, `Yes.` and `Ｙｅｓ`."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

from fitd.specs.base import Label

_LONGEST = 200  # characters; a longer cell is no word
_LETTER = r"[^\W\d_]"
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_DIGIT = re.compile(r"\d")
_WORD = re.compile(rf"{_LETTER}{{3}}")
_JOINER = re.compile(rf"(?<={_LETTER}{{2}})[-_](?={_LETTER}{{2}})")  # full-time and full_time, but not A-B
_IGNORED = ".。!_'’\u0307-"  # and white space


def word_key(text: str, *, keep_case: bool = False) -> str:
    """What the spellings of a tidy cell have in common. `keep_case` is for values of up to two letters."""
    return _key(text, keep_case) if len(text) <= _LONGEST else text


@lru_cache(maxsize=1 << 14)  # A column's rare levels come again in each chunk of its rows.
def _key(text: str, keep_case: bool) -> str:
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = text.rstrip(".。 ") or text
    if (keep_case and _count_letters(text) <= 2) or _is_code(text):
        return text
    # Lower-casing the Turkish İ leaves its dot behind as a character of its own.
    return _JOINER.sub(" ", text.casefold().rstrip("!").replace("\u0307", "").replace("’", "'"))


def _count_letters(text: str) -> int:
    return len(_NOT_LETTERS.sub("", text))


def _is_code(text: str) -> bool:
    """Whether case may carry meaning, as in `b`, `x7Q`, `5 mW` and the genotype `AaBB`."""
    if _DIGIT.search(text) and not (" " in text and _WORD.search(text)):
        return True
    letters = _NOT_LETTERS.sub("", text).casefold()
    return len(set(letters)) < 2 or letters[::2] == letters[1::2]


class Vocabulary:
    """Finds a column's level by any spelling. Of several levels that are one word, it gives the first."""

    def __init__(self, levels: Iterable[Label]) -> None:
        texts = [level for level in levels if isinstance(level, str)]
        # Where most values have two letters, Co and CO are codes, unless they are a pair of answers such as Si and No.
        letters = [_count_letters(word) for word in set(map(word_key, texts))]
        longer = sum(count > 2 for count in letters)
        self._keep_case = letters.count(2) > max(2, longer) if longer else len(letters) != 2
        self._levels = {word_key(text, keep_case=self._keep_case): text for text in reversed(texts)}
        self.has_variants = len(self._levels) < len(set(texts))

    def find(self, level: Label) -> Label:
        """The level itself, if it is no spelling of a known one."""
        if not isinstance(level, str):
            return level
        return self._levels.get(word_key(level, keep_case=self._keep_case), level)


def variants_of(counts: Mapping[str, int], earlier: Iterable[Label] = ()) -> dict[str, str]:
    """From each rarer spelling to the commonest one, or to that of the `earlier` levels."""
    earlier = [level for level in earlier if isinstance(level, str)]
    if not _may_have_variants([*{*earlier, *counts}]):
        return {}
    vocabulary = Vocabulary([*earlier, *sorted(counts, key=lambda level: (-counts[level], level))])
    return {
        level: str(shown) for level in counts if level not in earlier and (shown := vocabulary.find(level)) != level
    }


def _may_have_variants(levels: list[str]) -> bool:
    """A looser comparison than `word_key`, and much faster, as it takes all the levels at once."""
    joined = "".join(unicodedata.normalize("NFKC", "\0".join(levels)).casefold().split())
    for mark in _IGNORED:  # many times faster than a pattern
        joined = joined.replace(mark, "")
    return len(set(joined.split("\0"))) < len(levels)
