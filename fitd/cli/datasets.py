"""The commands for datasets: upload, append, datasets and rows."""

import sys
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, Literal

import click

from fitd.cli.console import echo, echo_json, echo_notices, echo_table, open_client, path_or_stdin
from fitd.cli.options import DATA, OUTPUT, json_option, list_filters, reading_option

if TYPE_CHECKING:
    from fitd.specs.dataset import Dataset


@click.command()
@click.argument("file", type=DATA)
@click.option("--name", help="A name that stands for the dataset's id.")
@click.option("--replace", is_flag=True, help="If the name is taken, make this its next version.")
@reading_option
@json_option
def upload(file: Path, name: str | None, replace: bool, options: dict[str, Any], as_json: bool) -> None:
    """Make a dataset of FILE, and show how its columns were read."""
    with open_client() as client:
        _echo_dataset(client.upload(path_or_stdin(file), name=name, replace=replace, **options), as_json)


@click.command()
@click.argument("dataset")
@click.argument("file", type=DATA)
@reading_option
@json_option
def append(dataset: str, file: Path, options: dict[str, Any], as_json: bool) -> None:
    """Make the next version of DATASET, with the rows of FILE added."""
    with open_client() as client:
        _echo_dataset(client.append(dataset, path_or_stdin(file), **options), as_json)


def _echo_dataset(dataset: "Dataset", as_json: bool) -> None:
    echo_notices("Note", dataset.notes)
    if as_json:
        return echo_json(dataset)
    echo(
        f"{dataset.id} has {dataset.rows:,} rows." + (f" It is {dataset.name}@{dataset.version}." * bool(dataset.name))
    )
    cells = ([one.name, one.type, one.missing, one.distinct] for one in dataset.columns)
    return echo_table(["column", "type", "missing", "distinct"], cells)


@click.command()
@click.argument("name", required=False)
@list_filters
@json_option
def datasets(as_json: bool, **filters: Any) -> None:
    """List the newest datasets, or the versions of NAME."""
    with open_client() as client:
        found = client.datasets.list(**filters)
        if not found and filters["name"] is not None:  # It may be an id or one version; else this names the cause.
            named = client.datasets.get(filters["name"])
            found = [named] * (named.name != filters["name"])
        header = ["id", "name", "version", "rows", "columns", "file", "created"]
        cells = (
            [one.id, one.name, one.version, f"{one.rows:,}", len(one.columns), one.filename, one.created_at]
            for one in found
        )
        return echo_json(found) if as_json else echo_table(header, cells)


@click.command()
@click.argument("dataset")
@click.option("--format", type=click.Choice(["csv", "parquet"]), help="Default: as --output ends, else csv.")
@click.option("--output", "-o", type=OUTPUT, help="The file to write. Default: stdout.")
def rows(dataset: str, format: Literal["csv", "parquet"] | None, output: Path | None) -> None:
    """Download the whole table of DATASET."""
    with open_client() as client:
        if output is not None and str(output) != "-":
            client.download(dataset, output, format)
        elif not sys.stdout.isatty():
            client.download(dataset, sys.stdout.buffer, format)
        elif format == "parquet":
            raise click.UsageError("Parquet cannot be shown in a terminal; name a file with --output.")
        else:
            with TemporaryFile() as file:
                client.download(dataset, file, "csv")
                file.seek(0)
                for line in file:
                    echo(line.decode("utf-8-sig").rstrip("\r\n"))
