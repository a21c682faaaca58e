"""`fitd predict`."""

import io
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from fitd.cli.console import echo_err, handle_errors, path_or_stdin
from fitd.cli.options import INPUT, OUTPUT, reading_option
from fitd.client.terminal import printable

_FORMATS = ("csv", "xlsx", "json")


@click.command()
@click.argument("model")
@click.argument("file", type=INPUT)
@click.option("--keep", multiple=True, metavar="COLS", help="Input columns to copy, between commas, or * for all.")
@click.option("--output", "-o", type=OUTPUT, help="Write this file, whole or not at all, in place of stdout.")
@click.option("--format", type=click.Choice(_FORMATS), help="Default: as --output ends, else csv.")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--threshold", type=float, help="Two classes: the least probability that predicts the positive one.")
@click.option("--interval", type=float, help="Regression: add bounds that hold this share of values, such as 0.9.")
@reading_option
def predict(
    model: str,
    file: Path,
    keep: tuple[str, ...],
    output: Path | None,
    format: str | None,
    as_json: bool,
    options: dict[str, Any],
    **query: float | None,
) -> None:
    """Predict for each row of FILE, as CSV.

    MODEL is a model's id or an alias. FILE may be - for stdin.
    """
    output = None if str(output) == "-" else output
    ending = output.suffix.lower().removeprefix(".") if output else None
    format = "json" if as_json else format or (ending if ending in _FORMATS else "csv")
    is_shown = output is None and sys.stdout.isatty()
    if is_shown and format == "xlsx":
        raise click.UsageError("A workbook cannot be shown in a terminal; give --output.")
    if output and output.is_file() and file.is_file() and output.samefile(file):
        raise click.UsageError("--output is FILE itself, whose data would be lost; choose another name.")
    with handle_errors():
        # Without `Client`, whose typed replies would slow the start.
        from fitd.client.connection import Connection, path
        from fitd.client.files import atomic_output, file_form, option_fields

        shown = io.BytesIO()
        with (
            closing(Connection()) as connection,
            file_form(path_or_stdin(file), option_fields(options)) as form,
            atomic_output(output or (shown if is_shown else sys.stdout.buffer)) as answer,
        ):
            asked = {**query, "format": format, "keep": ",".join(keep) or None}
            response = connection.send("POST", path("models", model, "predict"), form, query=asked, into=answer)
        if is_shown:  # A terminal would obey the escapes in a cell.
            for line in shown.getvalue().decode("utf-8-sig").removesuffix("\n").split("\n"):
                click.echo("\t".join(map(printable, line.removesuffix("\r").split("\t"))))
        if codes := response.headers.get("fitd-warnings"):
            echo_err(f"Warning: {codes}. For the details, use --json.")
