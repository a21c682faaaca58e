"""`fitd token`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from fitd.specs.token import Role


@click.group()
def token() -> None:
    """Manage tokens, directly in the database."""


@token.command()
@click.option("--role", type=click.Choice(["predict", "train", "admin"]), required=True, help="What it may do.")
@click.option("--name", help="Recorded on all that it creates. Default: the role and a random suffix.")
def create(role: "Role", name: str | None) -> None:
    """Make a token and print its secret, this once. From then on every request needs a token."""
    from fitd.specs.token import TokenRequest
    from fitd.store import refs
    from fitd.store.resources import tokens

    if name is not None:
        refs.check_name(name, "tok")
    with _transaction() as connection:
        made = tokens.create(connection, TokenRequest(role=role, name=name))
    click.echo(made.secret)


@token.command("list")
def list_tokens() -> None:
    """Show each token's id, role and name."""
    from fitd.store.resources import tokens

    with _transaction() as connection:
        found = tokens.page(connection, limit=1_000_000).items
    for one in found:
        click.echo(f"{one.id}  {one.role:7}  {one.name}")


@token.command()
@click.argument("name")
def delete(name: str) -> None:
    """Revoke the token with this name or id."""
    from fitd.store.resources import tokens

    with _transaction() as connection:
        tokens.delete(connection, name)


@contextmanager
def _transaction() -> Iterator["Connection"]:
    from fitd.runtime.settings import Settings
    from fitd.store.database import Database
    from fitd.store.database.migrate import migrate

    with closing(Database(Settings())) as db:
        migrate(db)
        with db.write() as connection:
            yield connection
