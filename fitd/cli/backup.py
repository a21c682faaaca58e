"""`fitd backup`."""

from contextlib import closing
from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--overwrite", is_flag=True, help="Replace FILE, once the new copy is whole.")
def backup(file: Path, overwrite: bool) -> None:
    """Copy the SQLite database to FILE, while the service runs.

    To restore it, put FILE into an empty FITD_DATA_DIR under the name fitd.db.
    """
    from fitd.runtime.settings import Settings
    from fitd.store.backup import write
    from fitd.store.database import Database

    with closing(Database(Settings())) as db:
        try:
            write(db, file, overwrite=overwrite)
        except OSError as error:
            raise click.ClickException(f"Cannot write {file}: {error.strerror}.") from error
    click.echo(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB).")
