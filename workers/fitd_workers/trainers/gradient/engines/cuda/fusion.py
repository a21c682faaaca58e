"""A function made of operators on int32 values, as the C++ that torch's jiterator takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod
from inspect import signature
from typing import Any


@dataclass(frozen=True)
class _Source:
    """An unsigned expression, since a signed one must not overflow. So mask what you shift, and compare no sign bit."""

    text: str

    def _with(self, operator: str, other: "_Source | int") -> "_Source":
        right = other.text if isinstance(other, _Source) else f"{other % 2**32}u"
        return _Source(f"({self.text} {operator} {right})")

    __add__ = partialmethod(_with, "+")
    __mul__ = partialmethod(_with, "*")
    __and__ = partialmethod(_with, "&")
    __xor__ = partialmethod(_with, "^")
    __rshift__ = partialmethod(_with, ">>")
    __ge__ = partialmethod(_with, ">=")


def as_cpp(function: Callable[..., Any]) -> str:
    names = signature(function).parameters
    result = function(*(_Source(f"static_cast<unsigned>({name})") for name in names))
    parameters = ", ".join(f"T {name}" for name in names)
    return f"template <typename T> T {function.__name__}({parameters}) {{ return {result.text}; }}"
