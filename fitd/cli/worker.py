"""`fitd worker`."""

import signal
from contextlib import closing
from typing import Any

import click
from click.core import ParameterSource

_MAX_TASKS = 64  # Each holds a connection, of which Postgres allows 100 by default.


@click.command()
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
    from fitd.runtime import logs
    from fitd.runtime.settings import Settings
    from fitd.store.database import Database
    from fitd.store.database.migrate import migrate
    from fitd_workers.cluster.options import RayOptions
    from fitd_workers.supervisor.base import BaseSupervisor
    from fitd_workers.supervisor.local import LocalSupervisor

    logs.configure()
    settings = Settings()
    options = None if ray is None else RayOptions(ray, device, workers or _MAX_TASKS, cpus, gpus)
    if options:
        options.check(settings)
    elif any(context.get_parameter_source(name) != ParameterSource.DEFAULT for name in ("cpus", "gpus")):
        raise click.UsageError("--cpus and --gpus are requests to Ray, and need --ray.")
    with closing(Database(settings)) as db:
        migrate(db)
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
