"""Bring a database up to this release's tables."""

from sqlalchemy import Connection, exc, inspect

from fitd.errors import Conflict, quoted
from fitd.store.database import Database
from fitd.store.database.dialects import advisory_lock, lift_timeouts
from fitd.store.tables import chunks, metadata
from fitd_migrations import REVISIONS


def migrate(db: Database) -> None:
    """Safe when several processes start at once. It also shows that fitd can use this database."""
    try:
        _migrate(db)
    except exc.DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        way_out = "restore a backup" if db.file else "give it one that its user owns (CREATE DATABASE … OWNER …)"
        raise Conflict(f"fitd cannot use this database ({cause}); {way_out}.", code="unusable_database") from error


def _migrate(db: Database) -> None:
    with db.read() as connection:
        current = _is_current(connection)
        if db.file and connection.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal":  # new, or a backup
            with db.write_lock():
                connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")  # It is ignored once WAL is on.
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    if current:
        return

    from alembic import command, config  # Importing it takes a third of a second.

    with db.write() as connection:
        lift_timeouts(connection)
        advisory_lock(connection, "migration")
        if not _is_current(connection):
            options = config.Config(attributes={"connection": connection})
            options.set_main_option("script_location", "fitd_migrations:.")
            command.upgrade(options, "head")


def _is_current(connection: Connection) -> bool:
    names, revision = set(inspect(connection).get_table_names()), None
    if "alembic_version" in names:
        revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if revision is not None and revision not in REVISIONS:
        raise Conflict(
            f"This database is at revision {quoted(revision)}, from a newer release of fitd or another program; "
            "upgrade fitd or use another database.",
            code="newer_database",
        )
    ours = sorted(names.intersection(metadata.tables))
    if (revision is None and ours) or (revision is not None and chunks.name not in names):
        raise Conflict(
            f"This database belongs to another program, whose table {quoted(ours[0] if ours else 'alembic_version')} "
            "has the name of one of fitd's; give fitd an empty database.",
            code="foreign_database",
        )
    return revision == REVISIONS[-1]
