"""Folders for request bodies and answers on their way through, which not even a killed server leaves for long."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def scratch_folder(data_dir: Path) -> Iterator[Path]:
    """A folder of this process's own. It lies with the data, since the system's temporary folder is often memory."""
    root = data_dir.expanduser().absolute() / "scratch"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    for abandoned in [path for path in root.iterdir() if path.is_dir()]:
        with suppress(Timeout), _owned(abandoned):
            pass
    folder = root / uuid.uuid4().hex
    with _owned(folder):
        folder.mkdir()
        yield folder


@contextmanager
def _owned(folder: Path) -> Iterator[None]:
    lock = folder.with_suffix(".lock")
    with FileLock(lock, blocking=False):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            lock.unlink(missing_ok=True)
