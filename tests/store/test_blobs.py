import os
import random
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
from sqlalchemy import func, select, update

from fitd.errors import InvalidInput, NotFound, Unavailable
from fitd.store import backup, blobs, cache, tables
from fitd.store.database import Database
from fitd.store.database.migrate import migrate
from fitd.store.resources import datasets, jobs, models
from fitd.store.resources.ownership import LOCAL
from tests.postgres import settings_from
from tests.service import FITD, environment, eventually
from tests.store.samples import claim, collect, dataset, job, progress, read, succeed, write


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(blobs, "CHUNK_BYTES", 10)


def rows(db, table):
    with db.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def stored_bytes(db):
    if db.file:
        return sum(path.stat().st_size for path in db.file.parent.rglob("*") if path.is_file())
    with db.read() as connection:
        return connection.scalar(select(func.pg_database_size(func.current_database())))


def test_blobs_come_back_whole_at_every_size_around_a_chunk(db, small_chunks):
    for size in (0, 1, 9, 10, 11, 20, 35):
        content = random.Random(size).randbytes(size)
        made = dataset(db, content)
        collect(db)
        assert cache.table(db, made.id).read_bytes() == content


def test_a_blob_that_is_never_published_is_freed(db, small_chunks):
    dataset(db, name="taken")
    with pytest.raises(Exception, match="already has the name"):
        dataset(db, bytes(55), name="taken")
    collect(db)
    assert (rows(db, tables.blobs), rows(db, tables.chunks)) == (1, 1)


def test_a_blob_being_written_is_kept_but_a_stalled_one_cannot_be_published(db, small_chunks):
    with blobs.staged(db, bytes(35)) as blob:
        collect(db)
        assert rows(db, tables.chunks) == 3
        with db.write() as connection:
            connection.execute(update(tables.blobs).values(expires_at=1.0))
        collect(db)
        with pytest.raises(Unavailable):
            write(db, blobs.publish, blob, "ds", "table")
    assert rows(db, tables.chunks) == 0


def test_a_blob_that_is_freed_while_being_read_is_missing_and_never_short(db, small_chunks):
    made = dataset(db, bytes(35))
    with db.read() as connection:
        chunks = blobs.stream(connection, made.id, "table")
        next(chunks)
        write(db, datasets.delete, made.id, LOCAL)
        collect(db)
        with pytest.raises(blobs.Missing):
            next(chunks)


def test_deleting_gives_the_space_back(db):
    before = stored_bytes(db)
    made = dataset(db, random.Random(0).randbytes(20_000_000))
    cached = cache.table(db, made.id)
    assert stored_bytes(db) > before + 20_000_000
    write(db, datasets.delete, made.id, LOCAL)
    cache.clean(db)
    collect(db)
    assert not cached.exists()
    assert stored_bytes(db) < before + 1_000_000
    with pytest.raises(NotFound):
        cache.table(db, made.id)


def test_a_full_cache_drops_the_longest_unused_and_fetches_it_again(db):
    db.settings = db.settings.model_copy(update={"cache_size": 300})
    running, read_again, oldest, older, old = made = [dataset(db, bytes([number]) * 100) for number in range(5)]
    job(db, running)
    claim(db)
    for age, one in enumerate(made):
        os.utime(cache.table(db, one.id), (age, age))
    cache.table(db, read_again.id)
    cache.clean(db)
    assert {path.name for path in db.cache_folder.iterdir()} == {running.id, read_again.id, old.id}
    assert [cache.table(db, one.id).read_bytes() for one in (oldest, older)] == [b"\2" * 100, b"\3" * 100]


def test_nothing_is_left_once_everything_is_deleted(db):
    data = dataset(db)
    made, held = job(db, data, tags={"team": "x"}), claim(db)
    progress(db, held, 1, 2, checkpoint=b"first")
    progress(db, held, 3, 4, checkpoint=b"second")
    with blobs.staged(db, b"trace") as trace:
        model = succeed(db, held, artifacts={"trace": trace})
    assert read(db, jobs.artifact, made.id, "trace") == b"trace"
    for noun, ref in ((jobs, made.id), (datasets, data.id), (models, model)):
        write(db, noun.delete, ref, LOCAL)
    collect(db)
    assert {name: rows(db, table) for name, table in tables.metadata.tables.items() if rows(db, table)} == {}


@pytest.mark.parametrize("database_env", ["sqlite"], indirect=True)
def test_a_backup_holds_what_was_committed_and_restores(db, tmp_path):
    made, copy = dataset(db, b"kept"), tmp_path / "restored/fitd.db"
    with db.write() as connection:
        datasets.delete(connection, made.id, LOCAL)
        backup.write(db, copy)
    with closing(sqlite3.connect(copy)) as plain:
        assert plain.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with closing(Database(settings_from({"FITD_DATA_DIR": copy.parent}))) as restored:
        migrate(restored)
        assert cache.table(restored, made.id).read_bytes() == b"kept"
        with restored.read() as connection:
            modes = [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("journal_mode", "auto_vacuum")]
        assert modes == ["wal", 2]
    with pytest.raises(InvalidInput, match="already exists"):
        backup.write(db, copy)
    with pytest.raises(InvalidInput, match="database itself"):
        backup.write(db, db.file, overwrite=True)


@pytest.mark.parametrize("database_env", ["sqlite"], indirect=True)
def test_a_terminated_backup_leaves_no_file(db, database_env, tmp_path):
    dataset(db)
    (folder := tmp_path / "copies").mkdir()
    with closing(sqlite3.connect(db.file)) as plain:  # Rows are slower to copy than bytes.
        plain.executescript(
            "CREATE TABLE many AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 2000000) "
            "SELECT i FROM n"
        )
    with subprocess.Popen([FITD, "backup", folder / "copy.db"], env=environment(**database_env)) as process:
        eventually(lambda: list(folder.iterdir()))
        process.terminate()
    assert (process.returncode, list(folder.iterdir())) == (128 + signal.SIGTERM, [])


@pytest.mark.parametrize("database_env", ["sqlite"], indirect=True)
def test_a_deleted_datasets_bytes_are_in_no_file(db):
    write(db, datasets.delete, dataset(db, b"Jane Doe, 1 High St\n" * 500).id, LOCAL)
    collect(db)
    assert not any(b"Jane Doe" in path.read_bytes() for path in db.file.parent.rglob("*") if path.is_file())
