"""The commands for models: models, importance, coefficients, alias, import and export."""

import json
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from fitd.cli import console
from fitd.cli.console import echo, echo_err, echo_json, echo_notices, echo_table, open_client
from fitd.cli.options import INPUT, OUTPUT, json_option, work_filters
from fitd.client.terminal import format_number
from fitd.errors import quoted

_EXPORT_FORMATS = ("onnx", "safetensors", "npz", "keras", "fitd")
_FIGURES = ("estimate", "std_error", "p_value", "ci_low", "ci_high")
_COEFFICIENT_COLUMNS = ("name", "target", "class", *_FIGURES)


@click.command()
@work_filters
@json_option
def models(as_json: bool, **filters: Any) -> None:
    """List the newest models, or the best, with their scores and aliases."""
    with open_client() as client:
        from fitd.client.scores import score_cell

        found = client.models.list(**filters)
        if as_json:
            return echo_json(found)
        aliases: dict[str, list[str]] = {}
        for pointer in client.aliases.list():
            aliases.setdefault(pointer.model, []).append(pointer.name)
        rows = []
        for one in found:
            data = one.data and one.data.name and f"{one.data.name}@{one.data.version}"
            score = score_cell(one.metrics, filters["sort"])
            rows.append([one.id, one.type, one.target, score, aliases.get(one.id), data or one.dataset, one.created_at])
        return echo_table(["id", "type", "target", "score", "aliases", "dataset", "created"], rows)


@click.command()
@click.argument("model")
@json_option
def importance(model: str, as_json: bool) -> None:
    """Rank the features of MODEL by how much worse it does when each is shuffled."""
    with open_client() as client:
        from fitd.client.connection import path

        found = client.get(path("models", model, "importance"))
        if as_json:
            return click.echo(json.dumps(found, indent=2))
        rows = ([one["name"], format_number(one["importance"]), format_number(one["std"])] for one in found["features"])
        echo_table(["feature", "importance", "std"], rows, numeric=True)
        part = "held-out" if found["held_out"] else "training"
        return echo_err(f"The rise in {found['metric']} on {found['rows']:,} {part} rows when the feature is shuffled.")


@click.command()
@click.argument("model")
@json_option
def coefficients(model: str, as_json: bool) -> None:
    """Show the coefficients of the regression MODEL, with standard errors where its fit gives them."""
    with open_client() as client:
        from fitd.client.connection import path

        found = client.get(path("models", model, "coefficients"))
        if as_json:
            return click.echo(json.dumps(found, indent=2))
        lines = found["coefficients"]
        shown = [name for name in _COEFFICIENT_COLUMNS if any(line[name] is not None for line in lines)]
        rows = ([format_number(one[n]) if n in _FIGURES else one[n] for n in shown] for one in lines)
        echo_table(shown, rows, numeric=True)
        for name, level in found["references"].items():
            if level is not None:
                echo_err(f"The levels of {quoted(name)} are measured against {quoted(level)}.")
        return None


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
