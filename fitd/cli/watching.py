"""The commands that watch a model in use: drift, log, outcomes and performance."""

import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fitd.cli.console import (
    echo,
    echo_err,
    echo_json,
    echo_notices,
    echo_table,
    file_or_dataset,
    open_client,
    path_or_stdin,
)
from fitd.cli.options import INPUT, MOMENT, json_option, reading_option, scored_options
from fitd.client.terminal import format_number

if TYPE_CHECKING:
    from fitd.specs.metrics import Scores
    from fitd.specs.watching import PeriodLength

DRIFTED = 3  # the exit code of `fitd drift --check`
_SHOWN_METRICS = ("accuracy", "f1", "roc_auc", "log_loss", "rmse", "mae", "r2", "total_ratio")
_SHOWN_FEATURES = 10  # beside those that drifted

since_option = click.option(
    "--since",
    type=MOMENT,
    metavar="TIME",
    help="Only predictions from then on, such as 2026-03-01 or '2026-03-01 14:00'.",
)


@click.command()
@click.argument("model")
@scored_options
@since_option
@click.option("--check", is_flag=True, help=f"Exit with {DRIFTED} if anything has drifted.")
@json_option
def drift(
    model: str,
    file: Path | None,
    dataset: str | None,
    options: dict[str, Any],
    since: datetime | None,
    check: bool,
    as_json: bool,
) -> None:
    """Compare FILE, a dataset, or else the last 7 days of MODEL's traffic with what it was trained on.

    MODEL is a model's id or an alias. FILE is not kept.
    """
    with open_client() as client:
        report = client.drift(model, file_or_dataset(client, file, dataset, options), since=since, **options)
        drifted = sum(one.drifted for one in report.features)
        if as_json:
            echo_json(report)
        else:
            echo(f"In {report.rows:,} rows, {drifted:,} of {len(report.features):,} features have drifted.")
            shown = [(one.name, one) for one in report.features[: drifted + _SHOWN_FEATURES]]
            rows = [
                [name, "yes" if one.drifted else "no", f"{one.distance:.2f}", one.change]
                for name, one in [*shown, ("(prediction)", report.prediction)]
                if one.distance is not None
            ]
            if rows:
                echo_table(["column", "drifted", "distance", "clearest change"], rows)
    if check and report.drifted:
        sys.exit(DRIFTED)


@click.command()
@click.argument("alias")
@click.option("--key", metavar="COL", help="Start keeping requests. Outcomes will name them by this column.")
@click.option("--days", type=float, help="How long to keep them. Default: 30.")
@click.option("--max-mb", type=int, help="The most MiB to keep. Default: 2048.")
@click.option("--erase", is_flag=True, help="Stop the log, and erase it.")
@click.option("--dataset", metavar="NAME", help="Make the requests that have an outcome a dataset, and print its id.")
@click.option("--replace", is_flag=True, help="If the dataset's name is taken, make this its next version.")
@since_option
@json_option
def log(
    alias: str, erase: bool, dataset: str | None, replace: bool, since: datetime | None, as_json: bool, **settings: Any
) -> None:
    """Show, start or erase the log of ALIAS's requests, or make a dataset of it."""
    given = {name: value for name, value in settings.items() if value is not None}
    if bool(given) + erase + (dataset is not None) > 1:
        raise click.UsageError("Give the log's settings, --erase or --dataset, and only one of them.")
    if (replace or since) and dataset is None:
        raise click.UsageError("--replace and --since go with --dataset.")
    with open_client() as client:
        if erase:
            client.erase_log(alias)
            return echo_err(f"Erased the log of {alias}.")
        if dataset is not None:
            made = client.dataset_from_log(alias, name=dataset, replace=replace, since=since)
            return echo_json(made) if as_json else echo(made.id)
        if given and "key" not in given:
            given = client.log(alias).model_dump(include=set(settings)) | given
        shown = client.start_log(alias, **given) if given else client.log(alias)
        if as_json:
            return echo_json(shown)
        counts = {"rows": shown.rows, "without key": shown.rows_without_key, "dropped": shown.rows_dropped}
        counts |= {"outcomes": shown.outcomes, "bytes": shown.bytes}
        row = [shown.key, f"{shown.days:g}", *(f"{count:,}" for count in counts.values())]
        return echo_table(["key", "days", *counts], [row])


@click.command()
@click.argument("alias")
@click.argument("file", type=INPUT)
@reading_option
@json_option
def outcomes(alias: str, file: Path, options: dict[str, Any], as_json: bool) -> None:
    """Tell ALIAS's log what really happened.

    FILE has the log's key and the model's target. It may be - for stdin.
    """
    with open_client() as client:
        added = client.add_outcomes(alias, path_or_stdin(file), **options)
        echo_notices("Warning", added.warnings)
        return echo_json(added) if as_json else echo(f"Added {added.rows:,} outcomes.")


@click.command()
@click.argument("alias")
@since_option
@click.option("--period", type=click.Choice(["hour", "day", "week", "month"]), default="week", show_default=True)
@json_option
def performance(alias: str, since: datetime | None, period: "PeriodLength", as_json: bool) -> None:
    """Score ALIAS's logged answers against their outcomes, beside what training promised."""
    with open_client() as client:
        report = client.performance(alias, since=since, period=period)
        if report.unmatched_outcomes:
            echo_err(f"Note: {report.unmatched_outcomes:,} outcomes have no prediction before them under their key.")
        if as_json or report.metrics is None:
            return echo_json(report) if as_json else echo("No logged request has an outcome yet.")
        lines: list[tuple[str, Scores | None]] = [("promised", report.promised), ("live", report.metrics)]
        lines += [(f"{one.start:%Y-%m-%d %H:%M} UTC", one.metrics) for one in report.periods]
        lines += [(one.model, one.metrics) for one in report.models if len(report.models) > 1]
        names = [name for name in _SHOWN_METRICS if getattr(report.metrics, name) is not None]
        rows = [
            [label, f"{scores.rows:,}", *(format_number(getattr(scores, name)) for name in names)]
            for label, scores in lines
            if scores
        ]
        return echo_table(["", "rows", *names], rows, numeric=True)
