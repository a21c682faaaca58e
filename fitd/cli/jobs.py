"""`fitd jobs`."""

from typing import TYPE_CHECKING, Any

import click

from fitd.cli._console import connected, json_option, limit_option, say_json, say_table, tag_option, work_of
from fitd.client.terminal import figure

if TYPE_CHECKING:
    from fitd.specs.job import Job


@click.command()
@click.argument("id", required=False)
@click.option(
    "--status",
    type=click.Choice(["queued", "running", "succeeded", "failed", "cancelled"]),
    help="Only those with this status.",
)
@click.option("--dataset", metavar="REF", help="Only those on this dataset.")
@tag_option
@limit_option
@json_option
def jobs(id: str | None, as_json: bool, **filters: Any) -> None:
    """List the newest jobs, or show the job or sweep ID."""
    with connected() as client:
        from fitd.cli._report import say_outcome, tell_notices

        shown = client.jobs.list(**filters) if id is None else work_of(client, id).get(id)
        if as_json:
            say_json(shown)
        elif isinstance(shown, list):
            rows = (
                [job.id, job.status, job.spec["target"], _standing(job), job.model, job.created_at] for job in shown
            )
            say_table(["id", "status", "target", "result", "model", "created"], rows)
        else:
            tell_notices("Warning", shown.warnings)
            say_outcome(client, shown)


def _standing(job: "Job") -> str | None:
    if job.metrics is not None:
        part = next(name for name in ("test", "validation", "train") if getattr(job.metrics, name))
        metric = "rmse" if job.spec["task"] == "regression" else "accuracy"
        return f"{part} {metric} {figure(getattr(getattr(job.metrics, part), metric))}"
    if job.error is not None:
        return job.error.code
    return f"epoch {job.progress.epoch:,}/{job.progress.epochs:,}" if job.progress.epochs else None
