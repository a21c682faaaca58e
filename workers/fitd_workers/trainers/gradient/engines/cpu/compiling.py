"""How the kernel is compiled and cached."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from fitd.runtime.machine_code import OPTIONS, cache_folder, can_keep, compile_or_load
from fitd.specs.network import LEAKY_SLOPE

Function = TypeVar("Function", bound=Callable[..., Any])

_jit: Any = numba.njit


def compiled(function: Function) -> Function:
    """For a function that only other compiled functions call."""
    return cast(Function, _jit(no_cpython_wrapper=True, forceinline=False, **OPTIONS)(function))


def inlined(function: Function) -> Function:
    """The same, for one that is small or that takes vectors."""
    return cast(Function, _jit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(function))


@cache
def machine_code(function: Callable[..., None]) -> Callable[..., None]:
    """Of a function of integers that Python calls."""
    return compile_or_load(function, numba.void(*[numba.int64] * function.__code__.co_argcount), _cache_folder())


def awaits_caching(function: Callable[..., None]) -> bool:
    """Whether it has yet to be compiled, and another process could do that for this one."""
    folder = _cache_folder()
    return can_keep(folder) and not any(folder.glob(f"*/*.{function.__name__}-*.nbc"))


def _cache_folder() -> Path:
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), here.parents[1] / "dropout.py"]
    return cache_folder(b"".join(path.read_bytes() for path in sources) + repr((LEAKY_SLOPE, OPTIONS)).encode())
