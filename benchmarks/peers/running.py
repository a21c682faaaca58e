"""A peer's program, for the length of a `with`."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.peers import FOLDER


@contextmanager
def running(command: Sequence[object], folder: Path, **variables: str) -> Iterator[subprocess.Popen]:
    """It runs in `folder` and can import the peers' modules. Its input and output are pipes of text."""
    with (
        (folder / "errors.log").open("w") as log,
        subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(FOLDER)} | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):
        try:
            yield process
        except Exception as error:
            if process.poll() is not None:
                error.add_note((folder / "errors.log").read_text())
            raise
        finally:
            if process.poll() is None:
                for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
