"""The commands for reviewing a model: evaluate, copy, held-out and plot."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fitd.cli import console
from fitd.cli.console import echo, echo_json, echo_notices, echo_table, open_client
from fitd.cli.options import OUTPUT, json_option, scored_options
from fitd.client.terminal import format_number

if TYPE_CHECKING:
    from fitd.specs.review import Evaluated

_SEGMENT_METRICS = ("rows", "accuracy", "precision", "recall", "roc_auc", "rmse", "mae", "r2", "total_ratio")

part_option = click.option(
    "--part", type=click.Choice(["test", "validation"]), help="Which held-out rows. Default: test, else validation."
)


@click.command()
@click.argument("model")
@scored_options
@part_option
@click.option("--by", multiple=True, metavar="COLUMN", help="Also score each value or range of it. Repeatable.")
@click.option("--threshold", type=float, help="Two classes: score at this threshold.")
@click.option("--false-negative", type=float, metavar="COST", help="Two classes: the cost of missing a positive row.")
@click.option("--false-positive", type=float, metavar="COST", help="Two classes: the cost of a false alarm.")
@json_option
def evaluate(
    model: str,
    file: Path | None,
    dataset: str | None,
    false_negative: float | None,
    false_positive: float | None,
    options: dict[str, Any],
    as_json: bool,
    **asked: Any,
) -> None:
    """Score a model on FILE, on a dataset, or else on the rows that its job held out.

    MODEL is a model's id or an alias. FILE is not kept. A cost gives the cheapest threshold; the other cost is then 1.
    """
    given = {"false_negative": false_negative, "false_positive": false_positive}
    costs = {name: cost for name, cost in given.items() if cost is not None} or None
    with open_client() as client:
        data = console.file_or_dataset(client, file, dataset, options)
        found = client.evaluate(model, data, costs=costs, **asked, **options)
        echo_notices("Warning", found.warnings)
        if as_json:
            echo_json(found)
        else:
            _echo_evaluation(found)


def _echo_evaluation(found: "Evaluated") -> None:
    from fitd.specs.metrics import METRIC_NAMES

    at = "" if found.threshold is None else f", at a threshold of {format_number(found.threshold)}"
    echo(f"On {found.rows:,} {f'held-out {found.part} ' if found.part else ''}rows{at}.")
    echo()
    names = [name for own in METRIC_NAMES.values() for name in own[1:] if name in found.model_fields_set]
    intervals = {name: " to ".join(map(format_number, ends)) for name, ends in (found.ci or {}).items()}
    lines = ([name, format_number(getattr(found, name)), intervals.get(name, "")] for name in names)
    echo_table(["", "value", "95% interval"], lines, numeric=True)
    if found.calibration:
        echo()
        bins = enumerate(found.calibration, 1)
        lines = (
            [str(at), f"{one.rows:,}", format_number(one.predicted), format_number(one.observed)] for at, one in bins
        )
        echo_table(["calibration", "rows", "predicted", "observed"], lines, numeric=True)
    names = [name for name in _SEGMENT_METRICS if name in found.model_fields_set]
    for column in dict.fromkeys(one.column for one in found.segments or ()):
        echo()
        lines = (
            [
                "(missing)" if one.value is None else str(one.value),
                *(format_number(getattr(one.metrics, name)) for name in names),
            ]
            for one in found.segments or ()
            if one.column == column
        )
        echo_table([column, *names], lines, numeric=True)
    if found.best_threshold is not None:
        echo()
        best, now = format_number(found.best_cost), format_number(found.cost)
        echo(f"The cheapest threshold is {found.best_threshold:.6g}: {best} a row, against {now} now.")


@click.command()
@click.argument("model")
@click.option("--threshold", type=float, required=True, help="The least probability that predicts the positive class.")
@json_option
def copy(model: str, threshold: float, as_json: bool) -> None:
    """Copy a model of two classes with another threshold, and print the copy's id."""
    with open_client() as client:
        made = client.models.copy(model, threshold=threshold)
        return echo_json(made) if as_json else echo(made.id)


@click.command("held-out")
@click.argument("job")
@part_option
@click.option("--worst", type=click.IntRange(min=1), metavar="N", help="Only the N worst, worst first.")
@click.option("--keep", multiple=True, metavar="COLS", help="Columns of the dataset to add, between commas, or *.")
@click.option("--output", "-o", type=OUTPUT, help="A .csv, .xlsx or .json file, in place of stdout.")
def held_out(job: str, part: str | None, worst: int | None, keep: tuple[str, ...], output: Path | None) -> None:
    """Print a job's held-out rows with their predictions, as CSV."""
    ending = output.suffix.lower().removeprefix(".") if output else None
    query = {"part": part, "limit": worst, "sort": worst and "error", "keep": ",".join(keep) or None}
    _download(["jobs", job, "predictions"], query | {"format": ending if ending in ("xlsx", "json") else "csv"}, output)


@click.command()
@click.argument("job")
@click.argument("name")
@click.option("--feature", multiple=True, help="For effects, fitted_line and decision_boundary. Repeatable.")
@click.option("--output", "-o", type=OUTPUT, help="The file to write, or - for stdout. Default: NAME.svg.")
def plot(job: str, name: str, feature: tuple[str, ...], output: Path | None) -> None:
    """Save one of a job's plots as SVG, and print the file's name.

    NAME is loss, importance, predicted_vs_actual, residuals, confusion_matrix, roc, calibration, effects, fitted_line,
    decision_boundary or weights.
    """
    output = output or Path(Path(f"{name}.svg").name)
    _download(["jobs", job, "plots", f"{name}.svg"], {"feature": list(feature) or None}, output)
    if str(output) != "-":
        echo(output)


def _download(route: list[str], query: dict[str, Any], output: Path | None) -> None:
    with console.handle_errors():
        from fitd.client.connection import Connection, path

        with closing(Connection()) as connection, console.text_output(None if str(output) == "-" else output) as file:
            connection.send("GET", path(*route), query=query, into=file)
