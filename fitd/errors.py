"""What can go wrong, told in one sentence that names the cause. The app maps each class to a status."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from reprlib import Repr


class FitdError(Exception):
    code = "error"

    def __init__(self, detail: str, *, code: str | None = None, loc: Sequence[str | int] = ()) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        self.loc = tuple(loc)


class InvalidInput(FitdError):
    code = "invalid_input"


class UnsupportedFile(FitdError):
    code = "unsupported_file"


class TooLarge(FitdError):
    code = "too_large"


class NotFound(FitdError):
    code = "not_found"


class Conflict(FitdError):
    code = "conflict"


class Unauthorized(FitdError):
    code = "unauthorized"


class Forbidden(FitdError):
    code = "forbidden"


class Unavailable(FitdError):
    code = "unavailable"


class StorageFull(FitdError):
    code = "storage_full"


class JobFailure(FitdError):
    """A job cannot end well, and another try would change nothing."""

    code = "job_failed"


_short = Repr()
_short.maxstring = _short.maxother = 80


def quoted(value: object) -> str:
    """A user's value as it goes into a sentence: escaped, and cut if long."""
    return _short.repr(value)


def listed(values: Iterable[object], most: int = 5) -> str:
    values = list(values)
    shown = ", ".join(map(quoted, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that is a slip of the pen away, or else the only one that holds this one whole."""
    # With both ends marked, a short name may differ in an inner letter, while `lr` is not near `l2`.
    wanted, by_marked = name[:200].casefold(), {f"\0{one.casefold()}\1": one for one in known}
    close = get_close_matches(f"\0{wanted}\1", by_marked, n=1, cutoff=0.8)
    found = close or [marked for marked in by_marked if len(wanted) >= 4 and wanted in marked]
    return by_marked[found[0]] if wanted and len(found) == 1 else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a sentence that refuses an unknown name."""
    known = list(known)
    near = nearest(name, known)
    return f"choose from {listed(known, 12)}." if near is None else f"did you mean {quoted(near)}?"
