"""What the client commands share: printing users' text safely, errors and Ctrl-C."""

import gc
import io
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from fitd.client.terminal import printable
from fitd.errors import FitdError

if TYPE_CHECKING:
    from fitd.client.client import Client
    from fitd.client.resources import Jobs, Sweeps
    from fitd.specs.base import Shape

INTERRUPTED = 130  # as shells report SIGINT
INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, readable=False, allow_dash=True, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the service's JSON, for scripts.")
limit_option = click.option(
    "--limit", type=click.IntRange(min=1), default=20, show_default=True, help="How many of the newest to list."
)
tag_option = click.option("--tag", multiple=True, metavar="KEY[=VALUE]", help="Only those with this tag. Repeatable.")
progress_option = click.option(
    "--progress/--no-progress", default=None, help="Show live progress on stderr. Default: on a terminal."
)


def say(text: object = "") -> None:
    """A line of the result."""
    click.echo(printable(text))


def tell(text: object) -> None:
    """A line about the work, which a pipe does not get."""
    click.echo(printable(text), err=True)


def say_json(shapes: "Shape | Sequence[Shape]") -> None:
    dumped = (
        [one.model_dump(mode="json") for one in shapes]
        if isinstance(shapes, Sequence)
        else shapes.model_dump(mode="json")
    )
    click.echo(json.dumps(dumped, indent=2))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, figures: bool = False) -> None:
    """With `figures`, all columns but the first are set to the right."""
    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *others in lines:
        pad = str.rjust if figures else str.ljust
        say("  ".join([first.ljust(widths[0]), *map(pad, others, widths[1:])]).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M}"
    return "-" if value is None else printable(", ".join(value) if isinstance(value, list) else value)


def source(file: Path) -> Path | IO[bytes]:
    return sys.stdin.buffer if str(file) == "-" else file


@contextmanager
def reported() -> Iterator[None]:
    """An error becomes one line and exit code 1, and Ctrl-C its notes and 130."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may be in a script that the locale lacks.
    # Where rich is installed, httpx loads it for a command line of its own, which is a quarter of our start.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        yield
    except FitdError as error:
        raise click.ClickException(printable(error.detail)) from None
    except BrokenPipeError:
        raise  # click leaves quietly, as `| head` expects.
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        raise click.ClickException(printable(f"{error.strerror or error}{where}")) from None
    except KeyboardInterrupt as interrupt:
        tell(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", ())]))
        sys.exit(INTERRUPTED)


@contextmanager
def connected() -> Iterator["Client"]:
    with reported():
        gc.disable()  # Nothing that an import makes is garbage, and looking through it slows the start and the exit.
        try:
            from fitd.client.client import Client
        finally:
            gc.freeze()
            gc.enable()
        with Client() as client:
            yield client


def work_of(client: "Client", id: str) -> "Jobs | Sweeps":
    return client.sweeps if id.startswith("sw_") else client.jobs
