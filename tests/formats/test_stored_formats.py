"""What each earlier release stored still opens, answers as it did, and trains."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest

from tests.postgres import programs
from tests.service import Service, reply

VERSIONS = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
each_version = pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)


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


def test_there_are_fixtures():
    assert VERSIONS[0].name == "1"


@each_version
def test_a_database_opens_whole(version, database_env, tmp_path):
    url = restore(version, database_env)
    with Service(tmp_path, "--workers", "1", **database_env) as service:
        for method, path, body, expected in recorded(version, "postgres" if url else "sqlite"):
            assert_holds(reply(service.http.request(method, path, json=body)), expected)
        again = service.train({"id": "sales"}, "price", model={"type": "linear_regression"}, exclude=["quick"])
        assert_holds(again["metrics"], service.get("/v1/models/price")["metrics"])


@each_version
def test_an_exported_model_predicts_the_same(version, fitd):
    *_, body, expected = recorded(version, "sqlite")[-1]
    model = reply(fitd.http.post("/v1/models", files={"file": ("m.fitd", (version / "model.fitd").read_bytes())}), 201)
    assert_holds(fitd.predict({"model": model["id"]}, body["rows"]), expected | {"model": model["id"]})
