"""What each earlier release stored still opens, answers as it did, and trains."""

import gzip
import json
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import inspect, text

from fitd.store.database import Database
from tests.postgres import programs, settings_from
from tests.service import Service, reply

VERSIONS = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
EXPORTS = sorted(file for version in VERSIONS for file in version.glob("*.fitd"))


def assert_holds(got, expected):
    """A later release may add fields, and round differently."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(got[name], value)
    elif isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_holds(*pair)
    else:
        assert got == (pytest.approx(expected, rel=1e-5) if isinstance(expected, float) else expected)


def recorded(version, database):
    return json.loads((version / "expected.json").read_text())[database]


def restore(version, database_env):
    """Returns the URL, on Postgres."""
    if url := database_env.get("FITD_DATABASE_URL"):
        dump = gzip.decompress((version / "postgres.sql.gz").read_bytes())
        subprocess.run([programs() / "psql", "--quiet", "--set=ON_ERROR_STOP=1", url], input=dump, check=True)
    else:
        data = Path(database_env["FITD_DATA_DIR"])
        data.mkdir()
        (data / "fitd.db").write_bytes(gzip.decompress((version / "fitd.db.gz").read_bytes()))
    return url


def make_recent(database_env):
    """Counts and logged requests expire, so they are moved to today."""
    with closing(Database(settings_from(database_env))) as db, db.write() as connection:
        for table, column in (("traffic", "until"), ("log_blocks", "created_at")):
            if inspect(connection).has_table(table):
                connection.execute(text(f"UPDATE {table} SET {column} = :now"), {"now": time.time()})


def test_there_are_fixtures():
    assert VERSIONS[0].name == "1"
    assert {file.parent for file in EXPORTS} == set(VERSIONS)


@pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)
def test_a_database_opens_whole(version, database_env, tmp_path):
    url = restore(version, database_env)
    make_recent(database_env)
    with Service(tmp_path, "--workers", "1", **database_env) as service:
        for method, path, body, expected in recorded(version, "postgres" if url else "sqlite"):
            assert_holds(reply(service.http.request(method, path, json=body)), expected)
        again = service.train({"id": "sales"}, "price", model={"type": "linear_regression"}, exclude=["quick"])
        assert_holds(again["metrics"], service.get("/v1/models/price")["metrics"])


@pytest.mark.parametrize("file", EXPORTS, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_an_exported_model_predicts_the_same(file, fitd):
    asked = f"/v1/models/{'quick' if file.stem == 'model' else file.stem}/predict"  # Format 1 has one export.
    ((body, expected),) = [one[2:] for one in recorded(file.parent, "sqlite") if one[1] == asked]
    model = reply(fitd.http.post("/v1/models", files={"file": ("m.fitd", file.read_bytes())}), 201)
    assert_holds(fitd.predict({"model": model["id"]}, body["rows"]), expected | {"model": model["id"]})


def test_models_of_format_1_are_explained_and_reviewed(tmp_path):
    restore(version := VERSIONS[0], {"FITD_DATA_DIR": tmp_path / "data"})
    *_, body, expected = recorded(version, "sqlite")[-1]
    with Service(tmp_path, "--workers", "0") as service:
        model = service.get("/v1/models/quick")
        explained = service.predict({"model": "quick"}, body["rows"], explain=9)["explanations"]
        totals = [one["base"] + sum(each["contribution"] for each in one["contributions"]) for one in explained]
        assert totals == pytest.approx([row[1] for row in expected["probabilities"]], abs=1e-5)

        rows, test = service.get(f"/v1/jobs/{model['job']}/predictions")["rows"], model["metrics"]["test"]
        assert sum(one["actual"] == one["prediction"] for one in rows) == round(test["accuracy"] * test["rows"])
        review = reply(service.http.post("/v1/models/quick/evaluate", json={"by": ["zip"], "costs": {}}))
        assert sum(one["metrics"]["rows"] for one in review["segments"]) == test["rows"]
        copy = reply(service.http.post("/v1/models/quick/copy", json={"threshold": 0}), 201)
        assert copy["metrics"]["test"]["recall"] == 1
        assert service.predict({"model": copy["id"]}, body["rows"], explain=9)["explanations"] == explained
        for plot in ("calibration", "effects", "decision_boundary", "weights"):
            assert service.http.get(f"/v1/jobs/{model['job']}/plots/{plot}.svg").status_code == 200
