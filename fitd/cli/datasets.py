"""`fitd datasets`."""

import click

from fitd.cli._console import connected, json_option, limit_option, say_json, say_table


@click.command()
@limit_option
@json_option
def datasets(limit: int, as_json: bool) -> None:
    """List the newest datasets."""
    with connected() as client:
        found = client.datasets.list(limit=limit)
        rows = ([one.id, one.name, f"{one.rows:,}", len(one.columns), one.created_at] for one in found)
        return say_json(found) if as_json else say_table(["id", "name", "rows", "columns", "created"], rows)
