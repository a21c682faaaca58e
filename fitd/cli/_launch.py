"""What `fitd train` and `fitd sweep` share: their options, and the way from a file to a result."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fitd.cli._console import INPUT, json_option, progress_option, say, say_json, source, tell
from fitd.cli._specs import Command, fields_option, reading_option
from fitd.client.specs import merged

if TYPE_CHECKING:
    from fitd.client.client import Client
    from fitd.client.resources import Work

_OPTIONS = (
    click.argument("file", type=INPUT, required=False),
    click.option("--target", "-t", multiple=True, metavar="COL", help="The column to predict. Repeat it for several."),
    click.option("--dataset", metavar="REF", help="A dataset that is already uploaded, in place of FILE."),
    click.option(
        "--model", metavar="TYPE", help="linear_regression, logistic_regression, softmax_regression, mlp or auto."
    ),
    click.option("--alias", metavar="NAME", help="Point this alias at the model."),
    fields_option,
    reading_option,
    click.option("--detach", is_flag=True, help="Print the id and return, without waiting."),
    progress_option,
    json_option,
)


def launch_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class Launch:
    """The values of `launch_options`."""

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
        if "target" not in spec:
            raise click.UsageError("Name the column to predict with --target, or as `target` in the spec.")
        return spec

    def run(
        self,
        client: "Client",
        work: "Work[Any, Any]",
        job: dict[str, Any],
        as_request: Callable[[dict[str, Any]], dict[str, Any]],
    ) -> None:
        from fitd.cli._report import conclude, tell_notices
        from fitd.client import running

        told = []

        def announce(started: Any) -> None:
            tell(f"Started {started.id}.")
            tell_notices("Warning", started.warnings)
            told.extend(started.warnings)

        with ExitStack() as stack:
            if self.file is not None:
                dataset = client.upload(source(self.file), **self.options)
                stack.enter_context(running.deleted_if_refused(client.datasets, dataset))
                tell(f"Read {dataset.rows:,} rows and {len(dataset.columns):,} columns as {dataset.id}.")
                tell_notices("Note", dataset.notes)
                job, told = job | {"dataset": dataset.id}, list(dataset.notes)
            if self.detach:
                started = work.submit(as_request(job))
                tell_notices("Warning", (warning for warning in started.warnings if warning not in told))
                return say_json(started) if self.as_json else say(started.id)
            ended = running.run(work, as_request(job), self.progress, announce)
        tell_notices("Warning", (warning for warning in ended.warnings if warning not in told))
        return conclude(client, ended, self.as_json, job.get("alias"), self.file)
