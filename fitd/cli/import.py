"""`fitd import`."""

from pathlib import Path

import click

from fitd.cli._console import INPUT, connected, json_option, say, say_json, source


@click.command("import")
@click.argument("file", type=INPUT)
@json_option
def import_(file: Path, as_json: bool) -> None:
    """Take in a model that was exported as `fitd`, and print its id."""
    with connected() as client:
        model = client.import_model(source(file))
        return say_json(model) if as_json else say(model.id)
