"""What the client commands share: printing users' text safely, errors and Ctrl-C."""

import gc
import io
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from fitd.client.terminal import printable
from fitd.errors import FitdError

if TYPE_CHECKING:
    from fitd.client.client import Client
    from fitd.specs.base import Notice, Schema

INTERRUPTED = 130  # as shells report SIGINT


def echo(text: object = "") -> None:
    """A line of the result, with what a terminal would obey escaped."""
    click.echo(printable(text))


def echo_err(text: object) -> None:
    """A line of status, on stderr."""
    click.echo(printable(text), err=True)


def echo_notices(kind: str, notices: Iterable["Notice"]) -> None:
    for notice in notices:
        echo_err(f"{'Note' if notice.routine else kind}: {notice.message}")


def echo_json(shapes: "Schema | Sequence[Schema]") -> None:
    if isinstance(shapes, Sequence):
        click.echo(json.dumps([one.model_dump(mode="json") for one in shapes], indent=2))
    else:
        click.echo(json.dumps(shapes.model_dump(mode="json"), indent=2))


def echo_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, numeric: bool = False) -> None:
    """With `numeric`, all columns but the first are aligned right."""
    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *others in lines:
        pad = str.rjust if numeric else str.ljust
        echo("  ".join([first.ljust(widths[0]), *map(pad, others, widths[1:])]).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M}"
    return "-" if value is None else printable(", ".join(value) if isinstance(value, list) else value)


def path_or_stdin(file: Path) -> Path | IO[bytes]:
    return sys.stdin.buffer if str(file) == "-" else file


@contextmanager
def text_output(output: Path | None) -> Iterator[IO[bytes]]:
    """A file, or else stdout, written whole or not at all. A terminal would obey the escapes in a cell."""
    from fitd.client.files import atomic_output

    shown = io.BytesIO() if output is None and sys.stdout.isatty() else None
    with atomic_output(output or shown or sys.stdout.buffer) as file:
        yield file
    if shown:
        for line in shown.getvalue().decode("utf-8-sig").removesuffix("\n").split("\n"):
            click.echo("\t".join(map(printable, line.removesuffix("\r").split("\t"))))


@contextmanager
def handle_errors() -> Iterator[None]:
    """An error becomes one line and exit code 1, and Ctrl-C prints its notes and exits with 130."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may be in a script that the locale lacks.
    # Where rich is installed, httpx loads it for a command line of its own, which takes a quarter of our start-up.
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
        echo_err(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", ())]))
        sys.exit(INTERRUPTED)


@contextmanager
def open_client() -> Iterator["Client"]:
    with handle_errors():
        gc.disable()  # Imports make no garbage, and scanning their objects slows start-up and exit.
        try:
            from fitd.client.client import Client
        finally:
            gc.freeze()
            gc.enable()
        with Client() as client:
            yield client


def file_or_dataset(client: "Client", file: Path | None, dataset: str | None, options: Mapping[str, object]) -> object:
    """What `scored_options` name, as the client takes it."""
    if file and dataset:
        raise click.UsageError("Give FILE or --dataset, not both.")
    if options and not file:
        raise click.UsageError("--option tells how to read FILE, and there is none.")
    # By its name alone, the client would take it for a file that is called the same.
    return client.datasets.get(dataset) if dataset else file and path_or_stdin(file)
