"""`fitd serve`."""

import signal
import sys
from contextlib import closing

import click


@click.command()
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
    from fitd.runtime import logs
    from fitd.runtime.settings import Settings
    from fitd.store.database import Database
    from fitd.store.database.migrate import migrate
    from fitd.store.resources import tokens
    from fitd_app import server
    from fitd_workers.supervisor.local import LocalSupervisor

    logs.configure()
    settings = Settings()
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn takes these over, and raises them again once it stops.
        signal.signal(number, lambda *_: sys.exit())
    with server.listen(host, port) as listener:
        with closing(Database(settings)) as db:
            migrate(db)
            with db.read() as connection:
                has_token = settings.admin_token is not None or tokens.ever_made(connection)

        def announce() -> None:
            url = server.url_of(listener)
            click.echo(f"fitd is ready at {url} (API: {url}/docs; data: {db.file or 'Postgres'})")
            if not has_token and host not in ("127.0.0.1", "::1", "localhost"):
                click.echo("Other machines are refused until you make a token: fitd token create --role admin")

        with LocalSupervisor(settings, workers) as supervisor:
            server.serve(listener, settings, http_processes, announce, supervisor.begin_stop)
