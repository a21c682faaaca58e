"""`fitd sweep`."""

from pathlib import Path
from typing import Any

import click

from fitd.cli._console import INPUT, connected
from fitd.cli._launch import Launch, launch_options
from fitd.cli._specs import read_spec
from fitd.errors import InvalidInput


@click.command()
@click.option("--spec", type=INPUT, required=True, help="A sweep spec, in JSON or YAML.")
@launch_options
def sweep(spec: Path, **options: Any) -> None:
    """Upload FILE, try many jobs and show the best.

    The options fill in the spec's `base`. Ctrl-C cancels the sweep.
    """
    launch = Launch(**options)
    with connected() as client:
        saved = read_spec(spec)
        if not isinstance(base := saved.get("base") or {}, dict):
            raise InvalidInput(f"`base` in {spec} must hold the fields of a job spec.")
        launch.run(client, client.sweeps, launch.job_spec(base), lambda job: saved | {"base": job})
