"""`fitd upload`."""

from pathlib import Path
from typing import Any

import click

from fitd.cli._console import INPUT, connected, json_option, say, say_json, say_table, source
from fitd.cli._specs import reading_option


@click.command()
@click.argument("file", type=INPUT)
@click.option("--name", help="A name that stands for the dataset's id.")
@click.option("--replace", is_flag=True, help="If the name is taken, move it to this dataset.")
@reading_option
@json_option
def upload(file: Path, name: str | None, replace: bool, options: dict[str, Any], as_json: bool) -> None:
    """Make a dataset of FILE, and show how its columns were read."""
    with connected() as client:
        from fitd.cli._report import tell_notices

        dataset = client.upload(source(file), name=name, replace=replace, **options)
        tell_notices("Note", dataset.notes)
        if as_json:
            say_json(dataset)
        else:
            say(f"{dataset.id} has {dataset.rows:,} rows.")
            rows = ([one.name, one.type, one.missing, one.distinct] for one in dataset.columns)
            say_table(["column", "type", "missing", "distinct"], rows)
