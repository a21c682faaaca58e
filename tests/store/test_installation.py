"""Databases and platforms that fitd cannot use get one sentence at start, and a service can move to Postgres."""

import gzip
import json
import platform
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner
from psycopg.conninfo import conninfo_to_dict

from fitd.cli import main
from fitd.errors import Conflict
from fitd.store import copy
from fitd.store.database import Database
from fitd.store.database.dialects import postgres_url
from fitd.store.database.migrate import migrate
from fitd.store.resources import jobs
from tests.formats.test_stored_formats import assert_holds
from tests.postgres import settings_from
from tests.service import Service, reply
from tests.store.samples import job, read

FORMAT_1 = Path(__file__).parents[1] / "formats/1"


@pytest.fixture
def command(tmp_path):
    def run(*arguments, url=None):
        return CliRunner().invoke(
            main, arguments, env={"FITD_DATA_DIR": str(tmp_path / "data"), "FITD_DATABASE_URL": url}
        )

    return run


def refusal(result):
    assert isinstance(result.exception, SystemExit), result.exception
    (line,) = result.stderr.splitlines()
    return line


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


@pytest.mark.parametrize(
    "arguments", [["serve"], ["worker"], ["token", "list"], ["backup", "a"], ["copy-database", "a"]]
)
def test_windows_is_told_where_the_service_runs(command, monkeypatch, arguments):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    assert "WSL or Docker" in refusal(command(*arguments))


def test_an_old_sqlite_is_refused(command, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert "needs 3.35" in refusal(command("worker"))


def test_sqlite_asks_macos_for_a_full_sync(tmp_path):
    with closing(Database(settings_from({"FITD_DATA_DIR": tmp_path}))) as db, db.read() as connection:
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1


@pytest.mark.parametrize("is_migrated", [False, True])
def test_a_postgres_that_another_user_owns_is_refused(command, postgres, is_migrated):
    url = postgres.new_database()
    guest = f"guest_{conninfo_to_dict(url)['dbname']}"
    execute(url, f"CREATE ROLE {guest} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    assert not is_migrated or command("token", "list", url=url).exit_code == 0
    said = refusal(command("worker", url=url.replace("fitd@", f"{guest}@")))
    assert "permission denied" in said
    assert "that its user owns" in said


@pytest.mark.parametrize(
    "tables",
    ["CREATE TABLE jobs (title text)", "CREATE TABLE alembic_version AS SELECT '0001' AS version_num"],
)
def test_another_programs_database_is_refused(command, database_env, tmp_path, tables):
    if url := database_env.get("FITD_DATABASE_URL"):
        execute(url, tables)
    else:
        (tmp_path / "data").mkdir()
        with closing(sqlite3.connect(tmp_path / "data/fitd.db")) as connection:
            connection.execute(tables)
    assert "belongs to another program" in refusal(command("worker", url=url))


def test_an_unknown_option_of_the_url_is_named(command):
    said = refusal(command("worker", url="postgresql://fitd:hunter2@localhost/fitd?schema=public"))
    assert ("'schema'" in said, "hunter2" in said) == (True, False)


@pytest.mark.parametrize("password", ["100%sure", "two words", "a?b#c", "a%40b%2Fc"])
def test_a_password_is_taken_as_typed(password):
    url = postgres_url(f"postgres+psycopg://fitd:{password}@[::1]:5433/fitd")
    assert (url.password, url.query["host"]) == (password.replace("%40", "@").replace("%2F", "/"), "::1")


@pytest.mark.parametrize(
    "form", ["{gone},{there}/{name}", "{gone}:1,{there}:5432/{name}", "/{name}?host={gone},{there}"]
)
def test_of_several_hosts_the_one_that_answers_is_used(postgres, tmp_path, form):
    folders = {"gone": str(tmp_path).replace("/", "%2F"), "there": str(postgres.folder).replace("/", "%2F")}
    url = "postgresql://fitd@" + form.format(name=conninfo_to_dict(postgres.new_database())["dbname"], **folders)
    with closing(Database(settings_from({"FITD_DATA_DIR": tmp_path, "FITD_DATABASE_URL": url}))) as db:
        migrate(db)
        with closing(db.listen("fitd_queued")) as listener, (tmp_path / "never").open("w") as never:
            made = job(db)
            assert any(made.id in listener.wait(0.1, never.fileno()) for _ in range(100_000))


def test_a_service_is_told_what_it_left_in_sqlite_and_moves_whole_to_postgres(command, postgres, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/fitd.db").write_bytes(gzip.decompress((FORMAT_1 / "fitd.db.gz").read_bytes()))
    secret, url = command("token", "create", "--role", "admin").stdout.strip(), postgres.new_database()
    with Service(tmp_path, "--workers", "0", FITD_DATABASE_URL=url) as service:
        assert "the data and tokens in" in service.log.read_text()
        assert "asks for no token" in service.log.read_text()
    service.log.unlink()

    assert "Copied and checked" in command("copy-database", url, url=url).stdout
    assert "not empty" in refusal(command("copy-database", url))
    with Service(tmp_path, "--workers", "1", FITD_DATABASE_URL=url) as service:
        assert "not in use" not in service.log.read_text()
        assert service.http.get("/v1/jobs").status_code == 401
        service.http.headers["Authorization"] = f"Bearer {secret}"
        for method, path, body, expected in json.loads((FORMAT_1 / "expected.json").read_text())["sqlite"]:
            assert_holds(reply(service.http.request(method, path, json=body)), expected)
        newest = service.train({"id": "sales"}, "price", model={"type": "linear_regression"})
        assert service.get("/v1/jobs")["items"][0]["id"] == newest["id"]
        assert "is in use" in refusal(command("copy-database", postgres.new_database(), url=url))


def test_a_write_during_the_copy_keeps_nothing_and_the_next_try_succeeds(db, postgres, tmp_path, monkeypatch):
    first, late = job(db), []
    real = copy.begin_snapshot

    def write_between_the_snapshots(connection):
        late.append(job(db) if len(late) == 1 else None)
        return real(connection)

    with closing(
        Database(settings_from({"FITD_DATA_DIR": tmp_path, "FITD_DATABASE_URL": postgres.new_database()}))
    ) as new:
        migrate(new)
        monkeypatch.setattr(copy, "begin_snapshot", write_between_the_snapshots)
        with pytest.raises(Conflict, match="nothing was kept"):
            copy.copy_database(db, new)
        assert copy.copy_database(db, new)["jobs"] == 2
        assert [read(new, jobs.get, one.id) for one in (first, late[1])] == [first, late[1]]
