"""A private Postgres on a Unix socket, and fixtures that give an empty database of each kind."""

import os
import pwd
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from fitd.runtime.settings import Settings
from fitd.store.database import Database
from fitd.store.database.migrate import migrate


def programs():
    """The folder that holds initdb and pg_ctl, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


class Postgres:
    def __enter__(self):
        # Not under pytest's folder: a socket's path is limited to about 100 bytes, and `nobody` must reach it.
        self.folder = Path(tempfile.mkdtemp(prefix="fitd-pg-", dir="/tmp"))
        self._account = {}
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        self._run("initdb", "--username=fitd", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        with (self.folder / "data/postgresql.conf").open("a") as options:
            # Tests kill processes, never the machine, so the kernel's cache is as good as the disk.
            options.write(f"listen_addresses = ''\nunix_socket_directories = '{self.folder}'\nfsync = off\n")
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log")

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start recovers from the log."""
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def url(self, name="postgres"):
        return f"postgresql://fitd@/{name}?host={self.folder}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {conninfo_to_dict(url)['dbname']} WITH (FORCE)")

    def _execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        command = [programs() / program, "--pgdata", self.folder / "data", *arguments]
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True, **self._account)
        assert done.returncode == 0, done.stdout + done.stderr


def settings_from(variables):
    given = {name.removeprefix("FITD_").lower(): value for name, value in variables.items()}
    return Settings(**{"database_url": None, **given})


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Postgres is not installed: initdb was not found")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database_env(request, tmp_path):
    """The variables that name an empty database."""
    variables = {"FITD_DATA_DIR": str(tmp_path / "data")}
    if request.param == "sqlite":
        yield variables
        return
    server = request.getfixturevalue("postgres")
    url = server.new_database()
    yield variables | {"FITD_DATABASE_URL": url}
    server.drop_database(url)  # Its files never reach the disk, from which they would be slow to remove.


@pytest.fixture
def db(database_env):
    database = Database(settings_from(database_env))
    migrate(database)
    yield database
    database.close()
