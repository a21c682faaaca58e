"""`fitd worker`."""

import signal
from contextlib import closing

import click


@click.command()
@click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda, or one GPU such as cuda:0.")
@click.option("--workers", type=click.IntRange(min=1), default=1, show_default=True, help="Jobs to run at once.")
def worker(device: str, workers: int) -> None:
    """Take jobs from the database and run them."""
    from fitd import logs
    from fitd.settings import Settings
    from fitd.store.database import Database
    from fitd.store.migrate import migrate
    from fitd_workers.supervisor import Supervisor

    logs.configure()
    settings = Settings()
    with closing(Database(settings)) as db:
        migrate(db)
    supervisor = Supervisor(settings, workers, device)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: supervisor.begin_stop())
    with supervisor:
        supervisor.wait()
