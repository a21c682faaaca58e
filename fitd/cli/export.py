"""`fitd export`."""

import sys
from contextlib import closing
from pathlib import Path

import click

from fitd.cli._console import OUTPUT, reported, say

_FORMATS = ("onnx", "safetensors", "npz", "keras", "fitd")


@click.command()
@click.argument("model")
@click.option("--format", type=click.Choice(_FORMATS), help="Default: as --output ends, else fitd.")
@click.option("--output", "-o", type=OUTPUT, help="The file to write, or - for stdout. Default: MODEL.FORMAT.")
def export(model: str, format: str | None, output: Path | None) -> None:
    """Save a model as one file, and print the file's name.

    MODEL is a model's id or an alias.
    """
    ending = output.suffix.lower().removeprefix(".") if output else None
    format = format or (ending if ending in _FORMATS else "fitd")
    is_piped = str(output) == "-"
    if is_piped and sys.stdout.isatty():
        raise click.UsageError("A model cannot be shown in a terminal; name a file with --output.")
    output = output or Path(Path(f"{model}.{format}").name)
    with reported():
        from fitd.client.connection import Connection, path
        from fitd.client.files import whole

        with closing(Connection()) as connection, whole(sys.stdout.buffer if is_piped else output) as file:
            connection.send("GET", path("models", model, "export"), query={"format": format}, into=file)
        if not is_piped:
            say(output)
