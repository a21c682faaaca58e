"""`fitd alias`."""

import click

from fitd.cli._console import connected, json_option, say_json, say_table


@click.command()
@click.argument("name", required=False)
@click.argument("model", required=False)
@click.option("--rollback", is_flag=True, help="Return NAME to its previous model.")
@json_option
def alias(name: str | None, model: str | None, rollback: bool, as_json: bool) -> None:
    """List the aliases, show the alias NAME, or point it at MODEL."""
    if rollback and (name is None or model is not None):
        raise click.UsageError("--rollback takes a NAME and no MODEL.")
    with connected() as client:
        if name is None:
            found = client.aliases.list()
        elif model is not None:
            found = [client.aliases.set(name, model)]
        else:
            found = [client.aliases.rollback(name) if rollback else client.aliases.get(name)]
        if as_json:
            say_json(found if name is None else found[0])
        else:
            say_table(["name", "model", "moved"], ([one.name, one.model, one.history[0].moved_at] for one in found))
