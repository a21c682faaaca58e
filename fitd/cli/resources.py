"""The commands for datasets, models and aliases: upload, datasets, models, alias, import, export and delete."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from fitd.cli import console
from fitd.cli.console import echo, echo_err, echo_json, echo_notices, echo_table, open_client
from fitd.cli.options import DATA, INPUT, OUTPUT, json_option, limit_option, reading_option, tag_option

_EXPORT_FORMATS = ("onnx", "safetensors", "npz", "keras", "fitd")


@click.command()
@click.argument("file", type=DATA)
@click.option("--name", help="A name that stands for the dataset's id.")
@click.option("--replace", is_flag=True, help="If the name is taken, move it to this dataset.")
@reading_option
@json_option
def upload(file: Path, name: str | None, replace: bool, options: dict[str, Any], as_json: bool) -> None:
    """Make a dataset of FILE, and show how its columns were read."""
    with open_client() as client:
        dataset = client.upload(console.path_or_stdin(file), name=name, replace=replace, **options)
        echo_notices("Note", dataset.notes)
        if as_json:
            echo_json(dataset)
        else:
            echo(f"{dataset.id} has {dataset.rows:,} rows.")
            rows = ([one.name, one.type, one.missing, one.distinct] for one in dataset.columns)
            echo_table(["column", "type", "missing", "distinct"], rows)


@click.command()
@limit_option
@json_option
def datasets(limit: int, as_json: bool) -> None:
    """List the newest datasets."""
    with open_client() as client:
        found = client.datasets.list(limit=limit)
        rows = ([one.id, one.name, f"{one.rows:,}", len(one.columns), one.created_at] for one in found)
        return echo_json(found) if as_json else echo_table(["id", "name", "rows", "columns", "created"], rows)


@click.command()
@click.option("--dataset", metavar="REF", help="Only those trained on this dataset.")
@tag_option
@limit_option
@json_option
def models(as_json: bool, **filters: Any) -> None:
    """List the newest models."""
    with open_client() as client:
        found = client.models.list(**filters)
        rows = ([one.id, one.type, one.target, one.job, one.created_at] for one in found)
        return echo_json(found) if as_json else echo_table(["id", "type", "target", "job", "created"], rows)


@click.command()
@click.argument("name", required=False)
@click.argument("model", required=False)
@click.option("--rollback", is_flag=True, help="Return NAME to its previous model.")
@json_option
def alias(name: str | None, model: str | None, rollback: bool, as_json: bool) -> None:
    """List the aliases, show the alias NAME, or point it at MODEL."""
    if rollback and (name is None or model is not None):
        raise click.UsageError("--rollback takes a NAME and no MODEL.")
    with open_client() as client:
        if name is None:
            found = client.aliases.list()
        elif model is None and not rollback:
            found = [client.aliases.get(name)]
        else:
            moved = client.aliases.rollback(name) if model is None else client.aliases.set(name, model)
            echo_notices("Warning", moved.warnings)
            found = [moved]
        if as_json:
            echo_json(found if name is None else found[0])
        else:
            echo_table(["name", "model", "moved"], ([one.name, one.model, one.history[0].moved_at] for one in found))


@click.command("import")
@click.argument("file", type=INPUT)
@json_option
def import_(file: Path, as_json: bool) -> None:
    """Take in a model that was exported as `fitd`, and print its id."""
    with open_client() as client:
        model = client.import_model(console.path_or_stdin(file))
        return echo_json(model) if as_json else echo(model.id)


@click.command()
@click.argument("model")
@click.option("--format", type=click.Choice(_EXPORT_FORMATS), help="Default: as --output ends, else fitd.")
@click.option("--output", "-o", type=OUTPUT, help="The file to write, or - for stdout. Default: MODEL.FORMAT.")
def export(model: str, format: str | None, output: Path | None) -> None:
    """Save a model as one file, and print the file's name.

    MODEL is a model's id or an alias.
    """
    ending = output.suffix.lower().removeprefix(".") if output else None
    format = format or (ending if ending in _EXPORT_FORMATS else "fitd")
    is_piped = str(output) == "-"
    if is_piped and sys.stdout.isatty():
        raise click.UsageError("A model cannot be shown in a terminal; name a file with --output.")
    output = output or Path(Path(f"{model}.{format}").name)
    with console.handle_errors():
        from fitd.client.connection import Connection, path
        from fitd.client.files import atomic_output

        with closing(Connection()) as connection, atomic_output(sys.stdout.buffer if is_piped else output) as file:
            connection.send("GET", path("models", model, "export"), query={"format": format}, into=file)
        if not is_piped:
            echo(output)


@click.command()
@click.argument("kind", type=click.Choice(["dataset", "job", "sweep", "model", "alias"]))
@click.argument("refs", nargs=-1, required=True, metavar="REF...")
def delete(kind: str, refs: tuple[str, ...]) -> None:
    """Delete datasets, jobs, sweeps, models or aliases, for good."""
    with open_client() as client:
        resource = getattr(client, "aliases" if kind == "alias" else f"{kind}s")
        for ref in refs:
            resource.delete(ref)
            echo_err(f"Deleted the {kind} {ref}.")
