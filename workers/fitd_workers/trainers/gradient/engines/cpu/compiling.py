"""How the kernel is compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from platformdirs import user_cache_path

from fitd.specs.network import LEAKY_SLOPE

Function = TypeVar("Function", bound=Callable[..., Any])

_jit: Any = numba.njit
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def compiled(function: Function) -> Function:
    """For a function that only other compiled functions call."""
    return cast(Function, _jit(no_cpython_wrapper=True, forceinline=False, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """The same, for one that is small or that takes vectors."""
    return cast(Function, _jit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


@cache
def machine_code(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a function of integers that Python calls, or load it. It runs without the GIL."""
    folder, signature = _cache_folder(), numba.void(*[numba.int64] * function.__code__.co_argcount)
    keep = _can_keep(folder)
    config: Any = numba.config
    with FileLock(folder / "compiling.lock") if keep else nullcontext():
        usual, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        try:
            return cast(Callable[..., None], _jit(signature, nogil=True, cache=keep, **_OPTIONS)(function))
        finally:
            config.CACHE_DIR = usual


def awaits_caching(function: Callable[..., None]) -> bool:
    """Whether it has yet to be compiled, and another process could do that for this one."""
    folder = _cache_folder()
    return _can_keep(folder) and not any(folder.glob(f"*/*.{function.__name__}-*.nbc"))


def _can_keep(folder: Path) -> bool:
    """A service account may have no home; it then compiles at each start."""
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # Private, as Numba's cache holds pickles.
    return os.access(folder, os.W_OK)


def _cache_folder() -> Path:
    """Named after all that is compiled, since Numba notices only an edit to the outermost function's file."""
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), here.parents[1] / "dropout.py"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources) + repr(LEAKY_SLOPE).encode())
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("fitd")) / f"kernel-{digest.hexdigest()[:16]}"
