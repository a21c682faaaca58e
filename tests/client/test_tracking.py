"""Versions, lists and a model's figures, through the client and the commands."""

import json
import re
from datetime import datetime, timedelta

import pandas as pd
import pytest

from fitd import Client
from fitd.errors import Conflict
from tests.api.samples import fresh_name

LINEAR = {"model": {"type": "linear_regression"}}


def table(done):
    header, *rows = (re.split(" {2,}", line.strip()) for line in done.stdout.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_a_frame_grows_and_comes_back(client, shop):
    name = fresh_name()
    first = client.upload(shop[:100], name=name)
    grown = client.append(first, shop[100:].astype({"size": str, "colour": "category"}))
    assert (grown.version, grown.appended_to) == (2, first.id)
    pd.testing.assert_frame_equal(client.rows(name), shop, check_dtype=False)
    with Client(client.url, "", frames="polars") as other:
        assert other.rows(first)["colour"].to_list() == shop.colour[:100].tolist()
    hour = timedelta(hours=1)
    assert client.datasets.list(name=name, since=datetime.now() - hour, before=datetime.now() + hour) == [grown, first]
    with pytest.raises(Conflict, match="2 versions"):
        client.datasets.delete(name)
    client.datasets.delete(name, force=True)


def test_the_commands_for_versions(run, shop, shop_csv):
    name = fresh_name()
    run("upload", shop_csv, "--name", name)
    assert f"has 240 rows. It is {name}@2." in run("append", name, "-", input=shop_csv.read_bytes()).stdout
    assert [(one["version"], one["rows"]) for one in table(run("datasets", name))] == [("2", "240"), ("1", "120")]
    assert [one["file"] for one in table(run("datasets", f"{name}@1"))] == ["shop.csv"]
    assert "did you mean" in run("datasets", name[:-1], code=1).stderr
    run("rows", f"{name}@1", "--output", "first.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("first.parquet"), shop, check_dtype=False)
    assert len(run("rows", name).stdout.splitlines()) == 241
    assert run("tag", "dataset", name, "a=b=c", "d=", "--note", "Two\nlines").stdout == "a=b=c\nd=\nTwo\nlines\n"
    assert (
        run("tag", "dataset", name, "--remove", "d", "--note", "").stdout
        == run("tag", "dataset", name).stdout
        == "a=b=c\n"
    )
    assert "is no age" in run("prune", "--older-than", "6m", code=1).stderr
    newest = json.loads(run("datasets", name, "--json").stdout)[0]["id"]
    done = run("prune", "--older-than", "0s", "--dry-run")
    assert ({"kind": "dataset", "id": newest} in table(done), "Would delete" in done.stderr) == (True, True)
    run("delete", "dataset", name, "--force")


def test_the_commands_for_models(run, client, shop):
    dataset = client.upload(shop, name=(name := fresh_name()))
    good = client.train(dataset, "price", alias=name, **LINEAR)
    poor = client.train(dataset, "price", alias=name, features=["colour"], **LINEAR)
    best, last = table(run("models", "--dataset", name, "--sort", "mae", "--since", "2024-01-01"))
    assert (best["id"], best["score"], best["aliases"]) == (good.model, f"test mae {good.metrics.test.mae:.4g}", "-")
    assert (last["id"], last["aliases"], last["dataset"]) == (poor.model, name, f"{name}@1")
    assert [one["id"] for one in table(run("jobs", "--dataset", name, "--sort", "r2"))] == [good.id, poor.id]
    assert [one["feature"] for one in table(run("importance", good.model))] == ["size", "colour"]
    done = run("coefficients", good.model)
    slope = next(one for one in table(done) if one["name"] == "size")
    assert float(slope["ci_low"]) < float(slope["estimate"]) == pytest.approx(3, abs=0.02)
    assert "'colour' are measured against" in done.stderr
    assert json.loads(run("coefficients", name, "--json").stdout) == client.get(f"/v1/models/{name}/coefficients")
    assert "A rollback of the alias" in run("delete", "model", good.model, code=1).stderr
    run("delete", "model", good.model, "--force")
