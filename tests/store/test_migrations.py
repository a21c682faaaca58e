import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import MetaData, inspect, text

from fitd.errors import Conflict
from fitd.store import tables
from fitd.store.database import Database
from fitd.store.database.migrate import migrate
from fitd.store.resources import datasets, jobs, models, whole
from fitd_migrations import REVISIONS
from tests.formats.test_stored_formats import VERSIONS, restore
from tests.postgres import settings_from
from tests.service import environment
from tests.store.samples import SUMMARY, claim, dataset, job, read, succeed, token

START = """
import sys
from fitd.runtime.settings import Settings
from fitd.store.database import Database
from fitd.store.database.migrate import migrate
db = Database(Settings())
print(flush=True)
sys.stdin.readline()
migrate(db)
print("alembic" in sys.modules)
"""


def start_together(count, variables):
    options = {"env": environment(**variables), "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", START], **options) for _ in range(count)]
    for process in processes:
        process.stdout.readline()
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda process: process.communicate("\n")[0].strip(), processes))


def test_the_migrations_make_exactly_the_tables(db):
    with db.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        for table in tables.metadata.tables.values():  # Alembic leaves out keys and the conditions of indexes.
            found = inspect(connection)
            assert found.get_pk_constraint(table.name)["constrained_columns"] == table.primary_key.columns.keys()
            where = f"{connection.dialect.name}_where"
            partial = {one["name"] for one in found.get_indexes(table.name) if where in one.get("dialect_options", {})}
            assert partial == {index.name for index in table.indexes if index.dialect_kwargs.get(where) is not None}


def test_the_list_of_revisions_is_alembics():
    config = Config()
    config.set_main_option("script_location", "fitd_migrations:.")
    assert tuple(script.revision for script in ScriptDirectory.from_config(config).walk_revisions())[::-1] == REVISIONS


def test_processes_that_start_together_all_migrate_and_a_later_one_skips_alembic(database_env):
    assert set(start_together(3, database_env)) <= {"True", "False"}
    assert start_together(1, database_env) == ["False"]
    with closing(Database(settings_from(database_env))) as db:
        assert read(db, jobs.get, job(db).id).status == "queued"


def test_jobs_that_wait_across_the_first_migration_share_the_workers(database_env):
    restore(VERSIONS[0], database_env)
    with closing(Database(settings_from(database_env))) as db:
        token(db, "ada")
        with db.write() as connection:
            assert connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() == "0001"
            ids = connection.exec_driver_sql("SELECT id FROM jobs ORDER BY seq").scalars().all()
            unfinished = (
                "UPDATE jobs SET status = :status, created_by = :by, sweep = NULL, created_at = 1e10 WHERE id = :id"
            )
            changes = zip(ids, ["running", "queued", "queued", "queued"], ["ada", "ada", None, "bo"], strict=True)
            connection.execute(
                text(unfinished), [{"id": one, "status": status, "by": by} for one, status, by in changes]
            )
            connection.exec_driver_sql("UPDATE models SET job = NULL")
            connection.exec_driver_sql("UPDATE aliases SET created_by = 'ada'")
            connection.exec_driver_sql("DELETE FROM blobs WHERE owner IN (SELECT id FROM jobs)")
        migrate(db)
        with db.read() as connection:
            assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        taken = [claim(db, f"w{number}") for number in range(3)]
        assert [held.job for held in taken] == [ids[2], ids[3], ids[1]]
        assert succeed(db, taken[2]) == read(db, models.resolve, "quick")


def test_a_newer_database_is_refused(db):
    with db.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Conflict, match="newer release"):
        migrate(db)


def test_long_tables_of_metrics_leave_the_rows_of_the_last_release(database_env):
    def metrics(classes):
        lines = [{"label": f"é{at}", "rows": 1, "precision": 0.1, "recall": None, "f1": 1.0} for at in range(classes)]
        scores = {"rows": classes, "accuracy": 1 / 3, "per_class": lines, "confusion_matrix": [[7] * classes] * classes}
        return {"train": scores, "baseline": scores}

    with closing(Database(settings_from(database_env))) as db:
        with db.write() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "fitd_migrations:.")
            command.upgrade(config, "0001")
            old = MetaData()
            old.reflect(connection)
            for classes in (20, 21):
                summary = json.dumps(SUMMARY.model_dump() | {"metrics": metrics(classes)})
                row = {"id": f"m_{classes}", "created_at": 0, "tags": "{}", "summary": summary}
                connection.execute(old.tables["models"].insert(), row)
                row = {"id": f"job_{classes}", "created_at": 0, "status": "succeeded", "dataset": "ds_1", "spec": "{}"}
                row |= dict.fromkeys(["rank", "gpu_saving", "attempt", "crashes", "epoch", "checkpoint_epoch"], 0)
                row |= {"needs_gpu": False, "by_admin": False, "warnings": "[]"}
                connection.execute(
                    old.tables["jobs"].insert(), row | {"result": json.dumps({"metrics": metrics(classes)})}
                )
        migrate(db)
        for noun in (jobs, models):
            long, short = read(db, noun.page, limit=2).items
            assert (long.metrics.train.confusion_matrix, long.metrics.baseline.per_class) == (None, None)
            assert (whole.lacks_parts(long), whole.lacks_parts(short)) == (True, False)
            assert json.loads(read(db, whole.as_json, long))["metrics"] == metrics(21)
            assert short.metrics.model_dump() == metrics(20)


def test_what_the_first_release_stored_gains_versions_and_origins(database_env):
    restore(VERSIONS[0], database_env)
    with closing(Database(settings_from(database_env))) as db:
        with db.write() as connection:
            rows = connection.exec_driver_sql("SELECT model, spec, id FROM jobs ORDER BY seq").all()
            connection.execute(text("DELETE FROM jobs WHERE id = :id"), {"id": rows[0].id})
            connection.exec_driver_sql(
                "INSERT INTO datasets (created_at, id, profile) SELECT 1, 'ds_replaced', profile FROM datasets"
            )
        migrate(db)
        sales = read(db, datasets.get, "sales@1")
        assert (sales.version, sales.sha256, sales.tags, sales.rows) == (1, None, {}, 120)
        assert read(db, datasets.get, "ds_replaced").name is None
        assert dataset(db, name="sales", replace=True).version == 2
        jobless, *others = read(db, models.page, limit=9, dataset="sales").items[::-1]
        assert [one.spec for one in others] == [json.loads(row.spec) for row in rows[1:]]
        assert jobless.spec == json.loads(rows[0].spec)
        data = {"id": sales.id, "name": "sales", "version": 1, "sha256": None, "filename": None, "rows": 120}
        assert [dict(one.data) for one in (jobless, *others)] == [data] * 4
        for noun, expected in ((models, rows[1].model), (jobs, rows[1].id)):
            assert [one.id for one in read(db, noun.page, limit=9, target="quick", dataset="sales").items] == [expected]
        job(db, sales)
        assert read(db, models.get, succeed(db, claim(db))).data == jobless.data
