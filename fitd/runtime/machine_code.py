"""Compiling a function with Numba, once on each machine."""

import hashlib
import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from platformdirs import user_cache_path

# Without its runtime Numba counts no references to arrays, and cannot allocate one.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def cache_folder(sources: bytes) -> Path:
    """Named after all that is compiled, since Numba notices only an edit to the outermost function's file."""
    name = f"kernel-{hashlib.sha256(sources).hexdigest()[:16]}"
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("fitd")) / name


def compile_or_load(function: Callable[..., None], signature: Any, folder: Path) -> Callable[..., None]:
    """The result runs without the GIL."""
    keep = can_keep(folder)
    config: Any = numba.config
    with FileLock(folder / "compiling.lock") if keep else nullcontext():
        usual, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        try:
            found: Callable[..., None] = numba.njit(signature, nogil=True, cache=keep, **OPTIONS)(function)
            return found
        finally:
            config.CACHE_DIR = usual


def can_keep(folder: Path) -> bool:
    """A service account may have no home; it then compiles at each start."""
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # Private, as Numba's cache holds pickles.
    return os.access(folder, os.W_OK)
