"""The commands that keep order: tag, delete and prune."""

import click

from fitd.cli.console import echo, echo_err, echo_json, echo_table, open_client
from fitd.cli.options import json_option
from fitd.errors import quoted


@click.command()
@click.argument("kind", type=click.Choice(["dataset", "job", "model"]))
@click.argument("ref")
@click.argument("assignments", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--remove", multiple=True, metavar="KEY", help="A tag to remove. Repeatable.")
@click.option("--note", metavar="TEXT", help="Your own remarks. An empty text removes them.")
@json_option
def tag(
    kind: str, ref: str, assignments: tuple[str, ...], remove: tuple[str, ...], note: str | None, as_json: bool
) -> None:
    """Show or change the tags and the note of a dataset, job or model."""
    tags: dict[str, str | None] = dict.fromkeys(remove)
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not (key and equals):
            raise click.UsageError(f"{quoted(assignment)} is not KEY=VALUE.")
        tags[key] = value
    with open_client() as client:
        resource = getattr(client, f"{kind}s")
        shown = resource.update(ref, tags=tags, note=note) if tags or note is not None else resource.get(ref)
        if as_json:
            echo_json(shown)
        else:
            for line in [*(f"{key}={value}" for key, value in shown.tags.items()), *(shown.note or "").splitlines()]:
                echo(line)


@click.command()
@click.argument("kind", type=click.Choice(["dataset", "job", "sweep", "model", "alias"]))
@click.argument("refs", nargs=-1, required=True, metavar="REF...")
@click.option("--force", is_flag=True, help="Even all versions of a name, or the model that a rollback returns to.")
def delete(kind: str, refs: tuple[str, ...], force: bool) -> None:
    """Delete datasets, jobs, sweeps, models or aliases, for good."""
    options = {"force": force} if kind in ("dataset", "model") else {}
    with open_client() as client:
        resource = getattr(client, "aliases" if kind == "alias" else f"{kind}s")
        for ref in refs:
            resource.delete(ref, **options)
            echo_err(f"Deleted the {kind} {ref}.")


@click.command()
@click.option("--older-than", required=True, metavar="AGE", help="A number and s, min, h, d or w, such as 30d.")
@click.option("--dry-run", is_flag=True, help="Only list what would go.")
@json_option
def prune(older_than: str, dry_run: bool, as_json: bool) -> None:
    """Delete what is old and that no alias, alias history or unfinished job needs.

    A model that stays keeps its job and its dataset.
    """
    with open_client() as client:
        pruned = client.prune(older_than, dry_run=dry_run)
        by_kind = {kind: getattr(pruned, f"{kind}s") for kind in ("sweep", "job", "model", "dataset")}
        if as_json:
            echo_json(pruned)
        elif any(by_kind.values()):
            echo_table(["kind", "id"], ([kind, one] for kind, ids in by_kind.items() for one in ids))
        counts = ", ".join(f"{len(ids):,} {kind}{'s' * (len(ids) > 1)}" for kind, ids in by_kind.items() if ids)
        echo_err(f"{'Would delete' if dry_run else 'Deleted'} {counts or 'nothing'}.")
