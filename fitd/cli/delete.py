"""`fitd delete`."""

import click

from fitd.cli._console import connected, tell


@click.command()
@click.argument("kind", type=click.Choice(["dataset", "job", "sweep", "model", "alias"]))
@click.argument("refs", nargs=-1, required=True, metavar="REF...")
def delete(kind: str, refs: tuple[str, ...]) -> None:
    """Delete datasets, jobs, sweeps, models or aliases, for good."""
    with connected() as client:
        resource = getattr(client, "aliases" if kind == "alias" else f"{kind}s")
        for ref in refs:
            resource.delete(ref)
            tell(f"Deleted the {kind} {ref}.")
