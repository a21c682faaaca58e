"""`fitd train`."""

from pathlib import Path
from typing import Any

import click

from fitd.cli._console import INPUT, connected
from fitd.cli._launch import Launch, launch_options
from fitd.cli._specs import read_spec


@click.command()
@click.option("--spec", type=INPUT, help="A job spec, in JSON or YAML.")
@launch_options
def train(spec: Path | None, **options: Any) -> None:
    """Upload FILE, train a model and show how well it does.

    Ctrl-C cancels the job.
    """
    launch = Launch(**options)
    with connected() as client:
        launch.run(client, client.jobs, launch.job_spec(read_spec(spec) if spec else {}), lambda job: job)
