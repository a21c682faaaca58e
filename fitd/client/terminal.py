"""Text for people at a terminal."""

import re
import sys

# Control characters, lone surrogates, and the marks that reorder or break a line.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """On one line, with what a terminal would obey written as escapes."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
