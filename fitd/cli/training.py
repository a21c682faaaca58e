"""The commands for jobs and sweeps: train, sweep, wait, cancel and jobs."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fitd.cli import options as shared
from fitd.cli.console import echo, echo_err, echo_json, echo_notices, echo_table, open_client, path_or_stdin
from fitd.cli.options import DATA, INPUT, json_option, progress_option, read_spec
from fitd.client.specs import merged
from fitd.errors import Conflict, InvalidInput

if TYPE_CHECKING:
    from fitd.client.client import Client
    from fitd.client.resources import Jobs, QueuedResource, Sweeps
    from fitd.specs.job import Job

training_options = shared.together(
    click.argument("file", type=DATA, required=False),
    click.option("--target", "-t", multiple=True, metavar="COL", help="The column to predict. Repeat it for several."),
    click.option("--dataset", metavar="REF", help="A dataset that is already uploaded, in place of FILE."),
    click.option(
        "--model",
        metavar="TYPE",
        help="Such as trees, mlp, cnn or linear_regression. Default: auto.",
    ),
    click.option("--alias", metavar="NAME", help="Point this alias at the model."),
    shared.fields_option,
    shared.reading_option,
    click.option("--detach", is_flag=True, help="Print the id and return, without waiting."),
    progress_option,
    json_option,
)


@dataclass(frozen=True)
class TrainingArguments:
    """The values of `training_options`."""

    file: Path | None
    target: tuple[str, ...]
    dataset: str | None
    model: str | None
    alias: str | None
    fields: dict[str, Any]
    options: dict[str, Any]
    detach: bool
    progress: bool | None
    as_json: bool

    def job_spec(self, saved: dict[str, Any]) -> dict[str, Any]:
        """The command line wins over the spec file."""
        flags = {
            "dataset": self.dataset,
            "target": self.target[0] if len(self.target) == 1 else list(self.target),
            "model": self.model and {"type": self.model},
            "alias": self.alias,
        }
        spec = merged(saved, self.fields, {name: value for name, value in flags.items() if value})
        if self.file is None and "dataset" not in spec:
            raise click.UsageError("Give a FILE to train on, or --dataset.")
        if self.file is not None and self.dataset:
            raise click.UsageError("Give FILE or --dataset, not both.")
        if self.file is None and self.options:
            raise click.UsageError("--option tells how to read FILE, and a dataset has been read already.")
        if self.file is not None and self.file.is_dir():
            spec.setdefault("target", "label")  # Pictures have no other column.
        if "target" not in spec:
            raise click.UsageError("Name the column to predict with --target, or as `target` in the spec.")
        return spec

    def run(
        self,
        client: "Client",
        work: "QueuedResource[Any, Any]",
        job: dict[str, Any],
        as_request: Callable[[dict[str, Any]], dict[str, Any]],
    ) -> None:
        from fitd.cli.report import echo_result
        from fitd.client.resources import deleted_if_refused, submit_and_wait

        printed = []

        def announce(started: Any) -> None:
            echo_err(f"Started {started.id}.")
            echo_notices("Warning", started.warnings)
            printed.extend(started.warnings)

        with ExitStack() as stack:
            if self.file is not None:
                dataset = client.upload(path_or_stdin(self.file), **self.options)
                stack.enter_context(deleted_if_refused(client.datasets, dataset))
                echo_err(f"Read {dataset.rows:,} rows and {len(dataset.columns):,} columns as {dataset.id}.")
                echo_notices("Note", dataset.notes)
                job, printed = job | {"dataset": dataset.id}, list(dataset.notes)
            if self.detach:
                started = work.submit(as_request(job))
                echo_notices("Warning", (warning for warning in started.warnings if warning not in printed))
                return echo_json(started) if self.as_json else echo(started.id)
            ended = submit_and_wait(work, as_request(job), self.progress, announce)
        echo_notices("Warning", (warning for warning in ended.warnings if warning not in printed))
        return echo_result(client, ended, self.as_json, job.get("alias"), self.file)


@click.command()
@click.option("--spec", type=INPUT, help="A job spec, in JSON or YAML.")
@training_options
def train(spec: Path | None, **options: Any) -> None:
    """Upload FILE, train a model and show how well it does.

    FILE may be a folder that holds a folder of pictures for each class. Ctrl-C cancels the job.
    """
    arguments = TrainingArguments(**options)
    with open_client() as client:
        arguments.run(client, client.jobs, arguments.job_spec(read_spec(spec) if spec else {}), lambda job: job)


@click.command()
@click.option("--spec", type=INPUT, required=True, help="A sweep spec, in JSON or YAML.")
@training_options
def sweep(spec: Path, **options: Any) -> None:
    """Upload FILE, try many jobs and show the best.

    The options fill in the spec's `base`. Ctrl-C cancels the sweep.
    """
    arguments = TrainingArguments(**options)
    with open_client() as client:
        saved = read_spec(spec)
        if not isinstance(base := saved.get("base") or {}, dict):
            raise InvalidInput(f"`base` in {spec} must hold the fields of a job spec.")
        arguments.run(client, client.sweeps, arguments.job_spec(base), lambda job: saved | {"base": job})


@click.command()
@click.argument("id")
@progress_option
@json_option
def wait(id: str, progress: bool | None, as_json: bool) -> None:
    """Follow the job or sweep ID to its end, and show the result.

    Ctrl-C leaves it running.
    """
    with open_client() as client:
        from fitd.cli.report import echo_result

        try:
            ended = _jobs_or_sweeps(client, id).wait(id, progress=progress)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"{id} goes on; `fitd cancel {id}` stops it.")
            raise
        echo_notices("Warning", ended.warnings)
        echo_result(client, ended, as_json)


@click.command()
@click.argument("id")
@json_option
def cancel(id: str, as_json: bool) -> None:
    """Stop the job or sweep ID."""
    with open_client() as client:
        from fitd.client.resources import describe_end

        ended = _jobs_or_sweeps(client, id).cancel(id)
        if ended.status != "cancelled":
            raise Conflict(describe_end(ended))
        return echo_json(ended) if as_json else echo(describe_end(ended))


@click.command()
@click.argument("id", required=False)
@click.option(
    "--status",
    type=click.Choice(["queued", "running", "succeeded", "failed", "cancelled"]),
    help="Only those with this status.",
)
@shared.work_filters
@json_option
def jobs(id: str | None, as_json: bool, **filters: Any) -> None:
    """List the newest jobs, or show the job or sweep ID."""
    with open_client() as client:
        from fitd.cli.report import echo_outcome

        shown = client.jobs.list(**filters) if id is None else _jobs_or_sweeps(client, id).get(id)
        if as_json:
            echo_json(shown)
        elif isinstance(shown, list):
            rows = (
                [job.id, job.status, job.spec["target"], _result_cell(job, filters["sort"]), job.model, job.created_at]
                for job in shown
            )
            echo_table(["id", "status", "target", "result", "model", "created"], rows)
        else:
            echo_notices("Warning", shown.warnings)
            echo_outcome(client, shown)


def _result_cell(job: "Job", metric: str | None) -> str | None:
    from fitd.client.scores import score_cell

    if job.metrics is not None:
        return score_cell(job.metrics, metric)
    if job.error is not None:
        return job.error.code
    if (job.progress.fit or 1) > 1:
        return f"fit {job.progress.fit}/{job.progress.fits}"
    return f"epoch {job.progress.epoch:,}/{job.progress.epochs:,}" if job.progress.epochs else None


def _jobs_or_sweeps(client: "Client", id: str) -> "Jobs | Sweeps":
    return client.sweeps if id.startswith("sw_") else client.jobs
