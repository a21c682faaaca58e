"""Bring a database up to this release's tables."""

from sqlalchemy import Connection, inspect

from fitd.errors import Conflict, quoted
from fitd.store.database import Database
from fitd.store.database.dialects import advisory_lock
from fitd_migrations import REVISIONS


def migrate(db: Database) -> None:
    """Safe when several processes start at once."""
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
        if not db.file:
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
        advisory_lock(connection, "migration")
        if not _is_current(connection):
            options = config.Config(attributes={"connection": connection})
            options.set_main_option("script_location", "fitd_migrations:.")
            command.upgrade(options, "head")


def _is_current(connection: Connection) -> bool:
    if not inspect(connection).has_table("alembic_version"):
        return False
    revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if revision is not None and revision not in REVISIONS:
        raise Conflict(
            f"This database is at revision {quoted(revision)}, from a newer release of fitd or another program; "
            "upgrade fitd or use another database.",
            code="newer_database",
        )
    return revision == REVISIONS[-1]
