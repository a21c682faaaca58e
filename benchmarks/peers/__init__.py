"""The programs that fitd is measured against. Those whose pins clash with fitd's have a venv each."""

from pathlib import Path

from benchmarks.isolation import is_isolated
from benchmarks.rows import NOT_INSTALLED

FOLDER = Path(__file__).parent
VENVS = FOLDER.parents[1] / ".peers"


def program(peer: str, name: str = "python") -> Path:
    return VENVS / peer / "bin" / name


def why_not(peer: str) -> str | None:
    """The reason that a peer with its own venv cannot run, if any."""
    if not (VENVS / peer / "installed").exists():
        return NOT_INSTALLED
    return None if is_isolated() else "needs a network namespace"
