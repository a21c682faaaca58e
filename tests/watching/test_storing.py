"""Counts and logs in both databases: bounded, expiring, and kept through an outage. Also the join's rule."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from time import time

import numpy as np
import pytest
from sqlalchemy import func, select, text

from fitd.errors import Unavailable
from fitd.specs.watching import LogSettings
from fitd.store import tables
from fitd.store.copy import copy_database
from fitd.store.database import Database
from fitd.store.database.migrate import migrate
from fitd.store.resources import aliases, logs, models, traffic
from fitd.store.resources.logs import Block
from fitd.store.resources.ownership import LOCAL
from fitd_app.watching import recorder
from fitd_app.watching.blocks import key_text
from fitd_app.watching.joining import match
from fitd_app.watching.recorder import Recorded, Tally
from fitd_app.watching.writer import Writer
from tests.postgres import settings_from
from tests.service import eventually
from tests.store import samples
from tests.store.samples import read, write


@pytest.fixture
def model(db):
    return samples.model(db)


@pytest.fixture
def log(db, model):
    write(db, aliases.move, "live", model, LOCAL)
    write(db, logs.start, "live", LogSettings(key="id", days=2, max_mb=1), LOCAL)
    return read(db, logs.active, "live").id


def block(log, rows=1, size=10, age=0):
    return Block(log, "predictions", time() - age, rows, 0, b"[]", b"{}", bytes(size))


def stored(db, table):
    return read(db, lambda connection: connection.scalar(select(func.count()).select_from(table)))


def test_old_counts_are_summed_and_then_dropped(db, model):
    now, ages = time(), np.geomspace(1, 500 * traffic.DAY, 150)
    with db.write() as connection:
        for age in [*ages, *ages]:
            traffic.add(connection, model, now - age, 3, np.array([1, 2]))
    while traffic.compact(db):
        pass
    kept = np.sum(ages < 400 * traffic.DAY)
    assert stored(db, tables.traffic) < kept + np.sum(ages < 360)
    for since, count in [(0, kept), (now - 100, np.sum(ages <= 100))]:
        rows, counts = read(db, traffic.total, model, since, 2)
        assert (rows, counts.tolist()) == (6 * count, [2 * count, 4 * count])
    write(db, models.delete, model, LOCAL)
    write(db, traffic.add, model, now, 3, np.array([1, 2]))
    assert stored(db, tables.traffic) == 0


def test_a_log_expires_and_keeps_to_its_size(db, log):
    write(db, logs.add, log, [block(log, 7, age=3 * 86_400), block(log, 5)])
    assert read(db, logs.get, "live").rows == 5
    writer = Writer(db)
    writer.erase_due()
    assert (stored(db, tables.log_blocks), read(db, logs.get, "live").rows_dropped) == (1, 0)
    writer.recorder.add(Recorded(blocks=[block(log, 100, 400_000) for _ in range(3)]))
    writer.store()
    shown = read(db, logs.get, "live")
    assert (shown.rows, shown.rows_dropped) == (200, 105)


def test_old_outcomes_do_not_crowd_out_new_requests(db, log):
    write(db, logs.add, log, [Block(log, "outcomes", time(), 9, 0, b"[]", bytes(900_000))])
    write(db, logs.add, log, [block(log, 100, 400_000)])
    Writer(db).erase_due()
    shown = read(db, logs.get, "live")
    assert (shown.rows, shown.outcomes, shown.rows_dropped) == (100, 0, 0)


@pytest.mark.parametrize("database_env", ["postgres"], indirect=True)
def test_summing_counts_waits_for_a_deletion_and_holds_nothing_that_it_needs(db, model):
    write(db, traffic.add, model, time() - 1000, 3, np.array([1, 2]))
    waiting = text("SELECT count(*) FROM pg_locks WHERE NOT granted")
    with ThreadPoolExecutor(1) as thread:
        with db.write() as connection:
            connection.execute(select(tables.models.c.id).with_for_update())  # as a deletion begins
            summing = thread.submit(traffic.compact, db)
            eventually(lambda: connection.scalar(waiting))
            models.delete(connection, model, LOCAL)
        assert summing.result()
    assert stored(db, tables.traffic) == 0


def test_an_erased_log_takes_no_late_block_and_leaves_no_byte(db, log):
    secret = b"a customer's secret"
    write(db, logs.add, log, [Block(log, "predictions", time(), 1, 0, b"[]", b"{}", secret)])
    write(db, aliases.delete, "live", LOCAL)
    write(db, logs.add, log, [block(log)])
    Writer(db).erase_due()
    assert stored(db, tables.log_blocks) == stored(db, tables.logs) == 0
    assert not any(secret in file.read_bytes() for file in db.settings.data_dir.glob("fitd.db*"))


def test_counts_and_logs_are_copied_to_postgres(db, model, log, postgres, tmp_path):
    write(db, traffic.add, model, time(), 3, np.array([1, 2]))
    write(db, logs.add, log, [block(log, 5)])
    variables = {"FITD_DATA_DIR": tmp_path, "FITD_DATABASE_URL": postgres.new_database()}
    with closing(Database(settings_from(variables))) as new:
        migrate(new)
        copy_database(db, new)
        write(new, logs.add, log, [block(log, 2)])
        assert (read(new, logs.get, "live").rows, read(new, traffic.total, model, 0, 2)[0]) == (7, 3)


def test_an_outage_loses_only_what_memory_cannot_hold(db, model, log, monkeypatch):
    def away(**_):
        raise Unavailable("away")

    writer = Writer(db)
    monkeypatch.setattr(recorder, "MAX_HELD_BYTES", 2500)
    with monkeypatch.context() as outage:
        outage.setattr(db, "write", away)
        for _ in range(3):
            writer.recorder.add(Recorded({model: Tally(4, np.array([4]), time())}, [block(log, 4, 1000)]))
            writer.store()
    writer.store()
    shown = read(db, logs.get, "live")
    assert (shown.rows, shown.rows_dropped, read(db, traffic.total, model, 0, 1)[0]) == (8, 4, 12)


@pytest.mark.parametrize("seed", range(20))
def test_an_outcome_joins_its_keys_latest_prediction_before_it(seed):
    random = np.random.default_rng(seed)
    (keys, outcome_keys), (times, outcome_times) = random.integers(8, size=(2, 25)), random.integers(30, size=(2, 25))
    expected, unmatched = [-1] * 25, 0
    for at in np.argsort(outcome_times, kind="stable"):
        earlier = [
            (times[one], one) for one in range(25) if keys[one] == outcome_keys[at] and times[one] <= outcome_times[at]
        ]
        if earlier:
            expected[max(earlier)[1]] = at
        unmatched += not earlier
    outcome, lost = match(keys, times, outcome_keys, outcome_times)
    assert (outcome.tolist(), lost) == (expected, unmatched)


def test_a_time_is_one_key_however_it_is_spelled():
    spellings = [
        ["2024-03-01", "2024-03-01 00:00:00", "2024-03-01T00:00:00.000000000"],
        ["2024-03-01T08:30", "2024-03-01 08:30:00.000000"],
        ["2024-03-01T08:30Z", "2024-03-01 09:30:00+01:00"],
        ["2024-03-01T08:30:00.5"],
        ["2024-03-01T08:30:00.5000001"],
        ["2024-13-01T08:30"],
    ]
    keys = [set(map(key_text, same)) for same in spellings]
    assert [*map(len, keys), len(set.union(*keys))] == [1] * 6 + [6]


def test_a_key_is_one_however_it_travelled():
    assert set(map(key_text, [7, 7.0, "7", " 7.0\xa0"])) == {"7"}
    assert list(map(key_text, ["007", 2**70, "v1.0", None, "", float("nan"), [7]])) == [
        "007",
        str(2**70),
        "v1.0",
        *[None] * 4,
    ]
