"""Bring a database up to this release's tables."""

from sqlalchemy import Connection, inspect

from fitd.errors import Conflict, quoted
from fitd.store.database import Database
from fitd.store.database.dialects import take_turns
from fitd_migrations import REVISIONS


def migrate(db: Database) -> None:
    """Safe when several processes start at once."""
    with db.read() as connection:
        current = _is_current(connection)
        if db.file and connection.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal":  # new, or a backup
            with db.turn_to_write():
                connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")  # It is ignored once WAL is on.
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    if current:
        return

    from alembic import command, config  # A third of a second, which only an upgrade should cost.

    with db.write() as connection:
        if not db.file:
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
        take_turns(connection, "migration")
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
