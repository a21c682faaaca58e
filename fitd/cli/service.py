"""The commands that run on a service's own machine and open its database: serving, tokens, backups and copies."""

import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from fitd.runtime.settings import Settings
    from fitd.specs.token import Role
    from fitd.store.database import Database

_MAX_TASKS = 64  # Each holds a connection, of which Postgres allows 100 by default.


class _ServiceCommand(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        if platform.system() == "Windows":  # It has no fcntl, named pipes or process groups as fitd uses them.
            raise click.ClickException(
                "The service does not run on Windows; run it under WSL or Docker, and use the client from here."
            )
        return super().invoke(ctx)


@click.command(cls=_ServiceCommand)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one.")
@click.option(
    "--workers",
    type=click.IntRange(min=0),
    help="Local workers. Default: one for each GPU, else sized to the cores; 0 starts none.",
)
@click.option(
    "--http-processes", type=click.IntRange(min=1), default=1, show_default=True, help="Processes that answer requests."
)
def serve(host: str, port: int, workers: int | None, http_processes: int) -> None:
    """Migrate the database, serve the API and supervise local workers."""
    from fitd.runtime.settings import Settings, configure_logging
    from fitd.store.resources import tokens
    from fitd_app import server
    from fitd_workers.supervisor.local import LocalSupervisor

    configure_logging()
    settings = Settings()
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn takes these over, and raises them again once it stops.
        signal.signal(number, lambda *_: sys.exit())
    with server.listen(host, port) as listener:
        with _migrated(settings) as db:
            with db.read() as connection:
                has_token = settings.admin_token is not None or tokens.ever_made(connection)
            _say_what_sqlite_still_holds(db, has_token)

        def announce() -> None:
            url = server.url_of(listener)
            click.echo(f"fitd is ready at {url} (API: {url}/docs; data: {db.file or 'Postgres'})")
            if not has_token and host not in ("127.0.0.1", "::1", "localhost"):
                click.echo("Other machines are refused until you make a token: fitd token create --role admin")

        with LocalSupervisor(settings, workers) as supervisor:
            server.serve(listener, settings, http_processes, announce, supervisor.begin_stop)


@click.command(cls=_ServiceCommand)
@click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda, or one GPU such as cuda:0.")
@click.option(
    "--workers", type=click.IntRange(min=1), help=f"Jobs to run at once.  [default: 1; with --ray, {_MAX_TASKS}]"
)
@click.option("--ray", metavar="ADDRESS", help="Run the jobs on this Ray cluster: its head's HOST:PORT, or auto.")
@click.option("--cpus", type=click.IntRange(min=1), default=1, show_default=True, help="With --ray: CPUs for each job.")
@click.option(
    "--gpus",
    type=click.FloatRange(0.01, 1),
    default=0.25,
    show_default=True,
    help="With --ray: the share of a GPU for each job that runs on one.",
)
@click.pass_context
def worker(context: click.Context, device: str, workers: int | None, ray: str | None, cpus: int, gpus: float) -> None:
    """Take jobs from the database and run them."""
    from fitd.runtime.settings import Settings, configure_logging
    from fitd_workers.cluster.options import RayOptions
    from fitd_workers.supervisor.base import BaseSupervisor
    from fitd_workers.supervisor.local import LocalSupervisor

    configure_logging()
    settings = Settings()
    options = None if ray is None else RayOptions(ray, device, workers or _MAX_TASKS, cpus, gpus)
    if options:
        options.check(settings)
    elif any(context.get_parameter_source(name) != ParameterSource.DEFAULT for name in ("cpus", "gpus")):
        raise click.UsageError("--cpus and --gpus are requests to Ray, and need --ray.")
    with _migrated(settings):
        pass
    supervisor: BaseSupervisor[Any]
    if options:
        from fitd_workers.cluster.executor import RayExecutor

        supervisor = RayExecutor(settings, options)
    else:
        supervisor = LocalSupervisor(settings, workers or 1, device)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: supervisor.begin_stop())
    with supervisor:
        supervisor.wait()


@click.group()
def token() -> None:
    """Manage tokens, directly in the database."""


@token.command(cls=_ServiceCommand)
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


@token.command("list", cls=_ServiceCommand)
def list_tokens() -> None:
    """Show each token's id, role and name."""
    from fitd.store.resources import tokens

    with _transaction() as connection:
        found = tokens.page(connection, limit=1_000_000).items
    for one in found:
        click.echo(f"{one.id}  {one.role:7}  {one.name}")


@token.command("delete", cls=_ServiceCommand)
@click.argument("name")
def delete_token(name: str) -> None:
    """Revoke the token with this name or id."""
    from fitd.store.resources import tokens

    with _transaction() as connection:
        tokens.delete(connection, name)


@contextmanager
def _migrated(settings: "Settings") -> Iterator["Database"]:
    from fitd.store.database import Database
    from fitd.store.database.migrate import migrate

    with closing(Database(settings)) as db:
        migrate(db)
        yield db


@contextmanager
def _transaction() -> Iterator["Connection"]:
    from fitd.runtime.settings import Settings

    with _migrated(Settings()) as db, db.write() as connection:
        yield connection


def _say_what_sqlite_still_holds(db: "Database", has_token: bool) -> None:
    from fitd.store.copy import left_behind

    if missing := left_behind(db):
        access = "" if has_token else ", and this service asks for no token"
        click.echo(
            f"FITD_DATABASE_URL is set, so the {missing} in {db.settings.sqlite_file} are not in use{access}; "
            'to bring them along, stop fitd and run: fitd copy-database "$FITD_DATABASE_URL"',
            err=True,
        )


@click.command(cls=_ServiceCommand)
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--overwrite", is_flag=True, help="Replace FILE, once the new copy is whole.")
def backup(file: Path, overwrite: bool) -> None:
    """Copy the SQLite database to FILE, while the service runs.

    To restore it, put FILE into an empty FITD_DATA_DIR under the name fitd.db.
    """
    from fitd.runtime.settings import Settings
    from fitd.store.backup import write
    from fitd.store.database import Database

    for number in (signal.SIGTERM, signal.SIGHUP):  # By default they end the process before it can clean up.
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    with closing(Database(Settings())) as db:
        try:
            write(db, file, overwrite=overwrite)
        except OSError as error:
            raise click.ClickException(f"Cannot write {file}: {error.strerror}.") from error
    click.echo(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB).")


@click.command(cls=_ServiceCommand)
@click.argument("only", required=False, type=click.Choice(["text", "picture"]))
def download(only: str | None) -> None:
    """Fetch the pretrained encoders ahead of the first job that needs them. Run it where the workers run."""
    from fitd_workers.pretrained.fetching import fetch
    from fitd_workers.pretrained.recipes import RECIPES

    for name, recipe in RECIPES.items():
        if only in (None, recipe.noun) and recipe.source != "off":
            network, _ = fetch(name, lambda: None, lambda doing: click.echo(f"{doing.capitalize()}…", err=True))
            click.echo(f"{network.name} is in {recipe.folder} ({len(network.graph.content) / 1e6:,.0f} MB).")


@click.command("copy-database", cls=_ServiceCommand)
@click.argument("url")
def copy_database(url: str) -> None:
    """Copy all that is stored into the empty Postgres at URL, and check the copy. Stop the service first.

    It reads the database that the service would use or, if that is URL already, the SQLite file in FITD_DATA_DIR.
    """
    from pydantic import SecretStr

    from fitd.runtime.settings import Settings
    from fitd.store import copy

    settings = Settings()
    destination = settings.model_copy(update={"database_url": SecretStr(url or " ")})
    if settings.database_url == destination.database_url:
        settings = settings.model_copy(update={"database_url": None})
    if settings.database_url is None and not settings.sqlite_file.exists():
        raise click.ClickException(f"There is no {settings.sqlite_file}; set FITD_DATA_DIR to the service's folder.")
    with _migrated(destination) as new, _migrated(settings) as old:
        rows = copy.copy_database(old, new)
    counts = ", ".join(f"{name}: {rows[name]:,}" for name in ("datasets", "jobs", "sweeps", "models", "aliases"))
    click.echo(
        f"Copied and checked everything, tokens included ({counts}). To use it, set FITD_DATABASE_URL to that URL."
    )
