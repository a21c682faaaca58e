"""Cells as words: tidying, missing values, booleans, and the one error for a cell that cannot be read."""

import unicodedata

# Categories are matched exactly and against fewer spellings, since `None`, `-` and `Na` are often real values.
MISSING_CATEGORIES = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N", "?")
_MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "n\\a", "nan", "-nan", "nat"}
    | {"null", "(null)", "none", "nil", "missing", "(blank)"}
    | {"#n/a", "#na", "#nv", "#н/д", "<na>", "\\n", "n/d", "n.d.", "k.a.", "н/д"}
    | {"?", "-", "--", "---", "–", "—", ".", "..", "...", "…"}
)
BOOLEANS = {"true": 1.0, "false": 0.0}
_YES_OR_NO = (
    BOOLEANS | dict.fromkeys(("1", "1.0", "yes", "y", "t"), 1.0) | dict.fromkeys(("0", "0.0", "no", "n", "f"), 0.0)
)
_INVISIBLE = {"\0": "", "\ufeff": "", "\u200b": "", "\xa0": " ", "\u202f": " ", "\u2009": " "}


class Unreadable(ValueError):
    """A cell is not a value of its column. The message completes "<the cell> ...", as in "is not a number"."""


def tidy(text: str) -> str:
    """Removes differences that nobody can see: outer spaces, invisible characters, and Unicode composition."""
    if text.isascii() and "\0" not in text:
        return text.strip()
    for invisible, plain in _INVISIBLE.items():  # many times faster than `str.translate`
        text = text.replace(invisible, plain)
    return unicodedata.normalize("NFC", text).strip()


def is_missing(text: str) -> bool:
    """Whether a tidy cell stands for no value, among numbers, dates or booleans."""
    return text.lower() in _MISSING


def read_boolean(text: str) -> float:
    try:
        return _YES_OR_NO[text.lower()]
    except KeyError:
        raise Unreadable("is not true or false") from None
