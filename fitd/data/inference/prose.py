"""Whether strings are sentences, or names and codes."""

import unicodedata
from collections.abc import Sequence

_JUDGED_TEXTS, _JUDGED_CHARACTERS = 200, 500
_LONGEST_NAME = 6  # words
# Characters for each word, in the scripts that leave no space between words, by how Unicode's names for them begin.
_UNSPACED = {"CJK": 2, "HIRAGANA": 2, "KATAKANA": 4, "THAI": 5, "LAO": 5, "KHMER": 5, "MYANMAR": 5, "TIBETAN": 5}


def words_in(texts: Sequence[str]) -> tuple[float, float]:
    """The mean number of words, and of those that begin with a letter that is no capital, as few in a name do."""
    sample = [text[:_JUDGED_CHARACTERS] for text in texts[:: 1 + len(texts) // (_JUDGED_TEXTS + 1)]]
    joined = " ".join(sample)
    spaced = joined.split()
    words, plain = float(len(spaced)), float(sum(word[0].isalpha() and not word[0].isupper() for word in spaced))
    for character in () if joined.isascii() else sorted(set(joined)):
        if size := _UNSPACED.get(unicodedata.name(character, "").partition(" ")[0]):
            # A run of them was already counted as one word.
            more = joined.count(character) / size - sum(word[0] == character for word in spaced)
            words, plain = words + more, plain + more
    return words / max(1, len(sample)), plain / max(1, len(sample))


def are_names(texts: Sequence[str]) -> bool:
    words, plain = words_in(texts)
    return words < _LONGEST_NAME and plain < words / 2
