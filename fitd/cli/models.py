"""`fitd models`."""

from typing import Any

import click

from fitd.cli._console import connected, json_option, limit_option, say_json, say_table, tag_option


@click.command()
@click.option("--dataset", metavar="REF", help="Only those trained on this dataset.")
@tag_option
@limit_option
@json_option
def models(as_json: bool, **filters: Any) -> None:
    """List the newest models."""
    with connected() as client:
        found = client.models.list(**filters)
        rows = ([one.id, one.type, one.target, one.job, one.created_at] for one in found)
        return say_json(found) if as_json else say_table(["id", "type", "target", "job", "created"], rows)
