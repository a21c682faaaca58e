"""A dataset's embeddings, in a file beside its table, for its folds, sweeps and retries to share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from fitd.columns import Array

_KEY_BYTES = 16
_POLL_SECONDS = 0.05


def key_of(item: bytes | Array, variant: str) -> bytes:
    digest = sha256(repr((variant, isinstance(item, bytes) or (item.shape, item.dtype.str))).encode())
    digest.update(item if isinstance(item, bytes) else np.ascontiguousarray(item).data)
    return digest.digest()[:_KEY_BYTES]


class EmbeddingCache:
    """Records are only appended. Each ends with its key, so one that a crash cut short is never found."""

    def __init__(self, path: Path, width: int) -> None:
        self._path, self._record = path, np.dtype([("embedding", "<f4", (width,)), ("key", f"V{_KEY_BYTES}")])

    @contextmanager
    def opened(self, poll: Callable[[], None]) -> Iterator[None]:
        """One job at a time, so that a second waits for the first one's embeddings and does not compute them too."""
        lock = FileLock(self._path.with_name(f"{self._path.name}.lock"))
        while not lock.is_locked:
            poll()
            with suppress(Timeout):
                lock.acquire(_POLL_SECONDS)
        try:
            with self._path.open("a+b") as self._file:
                size = self._file.seek(0, 2)
                self._file.truncate(size - size % self._record.itemsize)  # It also marks the file as just used.
                self._rows = {key: row for row, key in enumerate(self._records()["key"].tolist())}
                yield
        finally:
            lock.release()

    def __contains__(self, key: bytes) -> bool:
        return key in self._rows

    def add(self, keys: Sequence[bytes], embeddings: Array) -> None:
        records = np.empty(len(keys), self._record)
        records["embedding"], records["key"] = embeddings, np.frombuffer(b"".join(keys), self._record["key"])
        first = self._file.seek(0, 2) // self._record.itemsize
        self._file.write(records.data)
        self._file.flush()
        self._rows.update(zip(keys, range(first, first + len(keys)), strict=True))

    def get(self, keys: Sequence[bytes]) -> Array:
        return np.asarray(self._records()["embedding"][[self._rows[key] for key in keys]])

    def _records(self) -> Array:
        return np.memmap(self._file, self._record, "r") if self._file.seek(0, 2) else np.empty(0, self._record)
