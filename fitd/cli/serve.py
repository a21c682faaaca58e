"""`fitd serve`."""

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
    raise NotImplementedError
