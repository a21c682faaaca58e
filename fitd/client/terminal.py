"""Text and a progress bar for people at a terminal."""

import re
import sys
from typing import Any

# Control characters, lone surrogates, and the marks that reorder or break a line.
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """On one line, with what a terminal would obey written as escapes."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def format_number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


class ProgressBar:
    """Nothing is loaded or drawn before the first `show`, so a quick job pays nothing for it."""

    def __init__(self) -> None:
        self._bar: Any = None

    def show(self, done: int, total: int | None, text: str) -> None:
        from tqdm import tqdm

        layout = "{desc} |{bar}|" if total else "{desc} [{elapsed}]"
        if self._bar is None:
            self._bar = tqdm(desc=text, total=total, initial=done, bar_format=layout, dynamic_ncols=True, leave=False)
        else:
            self._bar.n, self._bar.total, self._bar.bar_format = done, total, layout
            self._bar.set_description_str(text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
