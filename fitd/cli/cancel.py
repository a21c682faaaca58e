"""`fitd cancel`."""

import click

from fitd.cli._console import connected, json_option, say, say_json, work_of
from fitd.errors import Conflict


@click.command()
@click.argument("id")
@json_option
def cancel(id: str, as_json: bool) -> None:
    """Stop the job or sweep ID."""
    with connected() as client:
        from fitd.client.running import fate

        ended = work_of(client, id).cancel(id)
        if ended.status != "cancelled":
            raise Conflict(fate(ended))
        return say_json(ended) if as_json else say(fate(ended))
