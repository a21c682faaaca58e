"""The one error for bytes that a library cannot decode."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from fitd.errors import FitdError, InvalidInput


@contextmanager
def refusing_damage(what: str) -> Iterator[None]:
    """Wraps a library's decoding of a user's bytes, which can fail with an exception of any class."""
    try:
        yield
    except (FitdError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        why = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise InvalidInput(f"{what} is damaged or cut short ({why}).", code="unreadable_file") from None
