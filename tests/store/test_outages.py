import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import event

from fitd.errors import InvalidInput, StorageFull, Unavailable
from fitd.store import cache
from fitd.store.database import Database, dialects, watcher
from fitd.store.resources import datasets, jobs
from fitd.store.resources.ownership import LOCAL
from tests.postgres import settings_from
from tests.store.samples import dataset, job, read, write

on_sqlite = pytest.mark.parametrize("database_env", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("database_env", ["postgres"], indirect=True)


@pytest.fixture
def never():
    """A descriptor that does not become readable."""
    readable, writable = os.pipe()
    yield readable
    os.close(readable)
    os.close(writable)


def test_listeners_hear_of_commits_only(db, never):
    with closing(db.listen("fitd_queued")) as queued, closing(db.listen("fitd_changed")) as changed:
        made = job(db)
        assert queued.wait(30, never) == {made.id}

        def cancel_then_fail(connection):
            jobs.cancel(connection, made.id, LOCAL)
            raise ZeroDivisionError

        with pytest.raises(ZeroDivisionError):
            write(db, cancel_then_fail)
        assert changed.wait(0.05, never) == set()
        assert read(db, jobs.get, made.id).status == "queued"


def test_a_watcher_wakes_those_who_wait_for_that_job(db, monkeypatch):
    monkeypatch.setattr(watcher, "_POLL_SECONDS", 600)
    ours, theirs = job(db), job(db)

    async def wait():
        with watcher.Watcher(db) as both, both.watch(ours.id) as changed, both.watch(theirs.id) as unchanged:
            other = asyncio.create_task(unchanged(600))
            write(db, jobs.cancel, ours.id, LOCAL)
            await asyncio.wait_for(changed(600), 30)
            assert not other.done()

    asyncio.run(wait())


@on_postgres
def test_a_postgres_crash_is_unavailable_meanwhile_and_costs_nothing(db, postgres, never):
    made = job(db)
    with closing(db.listen("fitd_queued")) as listener:
        postgres.stop("immediate")
        try:
            with pytest.raises(Unavailable):
                db.ping()
            with pytest.raises(Unavailable):
                job(db)
            assert listener.wait(0, never) == set()
        finally:
            postgres.start()
        assert read(db, jobs.get, made.id) == made
        for _ in range(3):
            listener.wait(0, never)
        assert {job(db).id} == listener.wait(30, never)


@on_sqlite
def test_a_full_disk_is_named_and_loses_nothing(db):
    kept = dataset(db, b"kept")
    db.engine.dispose()
    event.listen(db.engine, "connect", lambda connection, _: connection.execute("PRAGMA max_page_count = 100"))
    for size in (1_000_000, 9_000_000):
        with pytest.raises(StorageFull):
            dataset(db, bytes(size))
    assert read(db, datasets.page, limit=5).items == [kept]
    assert cache.table(db, kept.id).read_bytes() == b"kept"


def test_a_wait_for_a_lock_ends_as_unavailable(db, database_env, monkeypatch):
    made = job(db)
    monkeypatch.setattr(dialects, "LOCK_SECONDS", 0.1)
    with closing(Database(settings_from(database_env))) as impatient, db.write() as connection:
        jobs.cancel(connection, made.id, LOCAL)
        with ThreadPoolExecutor(1) as other_thread, pytest.raises(Unavailable):
            other_thread.submit(write, impatient, jobs.cancel, made.id, LOCAL).result()


@pytest.mark.parametrize(
    "url", ["mysql://u:hunter2@h/d", "hunter2", "postgresql://u:a@hunter2@h/d", "postgresql://u:hunter2/d"]
)
def test_a_wrong_url_is_refused_without_its_password(tmp_path, url):
    with pytest.raises(InvalidInput) as refusal:
        Database(settings_from({"FITD_DATA_DIR": tmp_path, "FITD_DATABASE_URL": url}))
    assert "hunter2" not in refusal.value.detail
