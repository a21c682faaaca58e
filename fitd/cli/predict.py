"""`fitd predict`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from fitd.cli.console import echo_err, handle_errors, path_or_stdin, text_output
from fitd.cli.options import DATA, OUTPUT, reading_option

_FORMATS = ("csv", "xlsx", "json")
_EXPLAINING_SECONDS = 3600  # The most rows that one request may explain can take much of it.


@click.command()
@click.argument("model")
@click.argument("file", type=DATA)
@click.option("--keep", multiple=True, metavar="COLS", help="Input columns to copy, between commas, or * for all.")
@click.option("--output", "-o", type=OUTPUT, help="Write this file, whole or not at all, in place of stdout.")
@click.option("--format", type=click.Choice(_FORMATS), help="Default: as --output ends, else csv.")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--threshold", type=float, help="Two classes: the least probability that predicts the positive one.")
@click.option("--interval", type=float, help="Regression: add bounds that hold this share of values, such as 0.9.")
@click.option("--explain", type=int, metavar="N", help="Add the N columns that moved each prediction most.")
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

    MODEL is a model's id or an alias. FILE may be a folder of pictures, or - for stdin.
    """
    output = None if str(output) == "-" else output
    ending = output.suffix.lower().removeprefix(".") if output else None
    format = "json" if as_json else format or (ending if ending in _FORMATS else "csv")
    if output is None and sys.stdout.isatty() and format == "xlsx":
        raise click.UsageError("A workbook cannot be shown in a terminal; give --output.")
    if output and output.is_file() and file.is_file() and output.samefile(file):
        raise click.UsageError("--output is FILE itself, whose data would be lost; choose another name.")
    with handle_errors():
        # Without `Client`, whose typed replies would slow the start.
        from fitd.client.connection import Connection, path
        from fitd.client.files import file_form, option_fields

        with (
            closing(Connection(timeout=_EXPLAINING_SECONDS) if query["explain"] else Connection()) as connection,
            file_form(path_or_stdin(file), option_fields(options)) as form,
            text_output(output) as answer,
        ):
            asked = {**query, "format": format, "keep": ",".join(keep) or None}
            response = connection.send("POST", path("models", model, "predict"), form, query=asked, into=answer)
        if codes := response.headers.get("fitd-warnings"):
            echo_err(f"Warning: {codes}. For the details, use --json.")
