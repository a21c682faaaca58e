"""Versions, appended rows, tags, lists and pruning, on both databases."""

import json
import random
from datetime import UTC, datetime
from itertools import product
from time import time

import numpy as np
import pytest
from sqlalchemy import func, select, update

from fitd.data.table import open_table, save_table
from fitd.errors import Conflict, Forbidden, InvalidInput, NotFound
from fitd.specs.dataset import ColumnSchema
from fitd.specs.housekeeping import Changes, PruneRequest
from fitd.specs.job import JobSpec
from fitd.specs.metrics import Metrics
from fitd.store import blobs, cache, tables
from fitd.store.prune import prune
from fitd.store.queue import results
from fitd.store.resources import aliases, datasets, jobs, models, traffic, whole
from fitd.store.resources.ownership import LOCAL
from tests.store.samples import ADA, BO, SUMMARY, claim, collect, dataset, job, model, read, succeed, write
from tests.store.test_nouns import together


def count(db, table):
    return read(db, lambda connection: connection.scalar(select(func.count()).select_from(table)))


def ids(page):
    return [one.id for one in page.items]


def test_a_ref_never_changes_its_meaning(db):
    older = dataset(db, name="sales@3")
    first, second, fourth = (dataset(db, name="sales", replace=True) for _ in range(3))
    assert [one.version for one in (older, first, second, fourth)] == [1, 1, 2, 4]
    assert [read(db, datasets.get, ref) for ref in ("sales@1", "sales@3", "sales@3@1", "sales")] == [
        *(first, older, older, fourth)
    ]
    with pytest.raises(Conflict, match="stands for a version"):
        dataset(db, name="sales@2", replace=True)
    write(db, datasets.delete, "sales@4", LOCAL)
    assert read(db, datasets.get, "sales") == second
    with pytest.raises(NotFound, match="was deleted, and the newest is 'sales@2'"):
        read(db, datasets.get, "sales@4")
    with pytest.raises(Conflict, match="2 versions"):
        write(db, datasets.delete, "sales", LOCAL)
    assert ids(read(db, datasets.page, limit=9, name="sales")) == [second.id, first.id]
    assert write(db, datasets.delete, "sales", LOCAL, force=True) == [first.id, second.id]
    assert dataset(db, name="sales").version == 5


def test_racing_uploads_get_a_version_each(db):
    made = together(*[lambda: dataset(db, name="sales", replace=True)] * 4)
    assert sorted(one.version for one in made) == [1, 2, 3, 4]


def test_only_its_owner_appends_and_only_to_the_newest_version(db):
    first = dataset(db, caller=ADA, name="sales")
    with pytest.raises(Forbidden):
        dataset(db, caller=BO, base=first)
    outcomes = together(*[lambda: dataset(db, caller=ADA, base=first)] * 3)
    (second,) = [one for one in outcomes if not isinstance(one, datasets.NotNewest)]
    assert (second.name, second.version, second.appended_to) == ("sales", 2, first.id)


def test_versions_keep_their_rows_through_any_order_of_deletion_and_then_leave_nothing(db, tmp_path):
    draw, live, column = random.Random(0), {}, ColumnSchema(name="x", type="number")
    for step in range(12):
        save_table(tmp_path / "part", iter([{"x": np.array([float(step)])}]))
        base, rows = draw.choice(list(live.values())) if step else (None, [])
        made = dataset(db, (tmp_path / "part").read_bytes(), base=base)
        live[made.id] = made, [*rows, step]
    assert count(db, tables.chunks) == 12
    while live:
        for made, rows in live.values():
            cache.fetch(db, made.id, tmp_path / "whole")
            with open_table(tmp_path / "whole") as file:
                assert file.read(column, range(len(rows))).tolist() == rows
        doomed = draw.sample(sorted(live), 3)
        assert together(*(lambda one=one: cache.delete_dataset(db, one, LOCAL) for one in doomed)) == [None] * 3
        collect(db)
        for one in doomed:
            del live[one]
            with pytest.raises(NotFound):
                cache.table(db, one)
    assert [count(db, table) for table in (tables.chunks, tables.blobs, tables.appends)] == [0, 0, 0]


def test_a_model_keeps_its_spec_and_data_and_the_name_lists_it(db):
    first = dataset(db, name="sales", sha256="ab", filename="a.csv")
    layers = [{"weight": [[0.123456789] * 10_000], "bias": [0.0]}]
    made = job(db, first, model={"init": {"layers": layers}})
    trained = succeed(db, claim(db))
    later = job(db, dataset(db, name="sales", replace=True))
    job(db, dataset(db, name="other"))
    assert ids(read(db, jobs.page, limit=9, dataset="sales")) == [later.id, made.id]
    assert ids(read(db, jobs.page, limit=9, dataset="sales@1")) == [made.id]
    write(db, jobs.delete, made.id, LOCAL)
    write(db, datasets.delete, first.id, LOCAL)
    collect(db)
    (shown,) = read(db, models.page, limit=9, dataset="sales").items
    assert (shown.id, shown.spec) == (trained, made.spec)
    assert dict(shown.data) == {
        "id": first.id,
        "name": "sales",
        "version": 1,
        "sha256": "ab",
        "filename": "a.csv",
        "rows": 1,
    }
    assert json.loads(read(db, whole.as_json, shown))["spec"]["model"]["init"]["layers"] == layers


@pytest.mark.parametrize("noun", [datasets, jobs, models])
def test_tags_merge_and_lists_follow(db, noun):
    ref = {
        datasets: lambda: dataset(db, caller=ADA).id,
        jobs: lambda: job(db, caller=ADA).id,
        models: lambda: model(db, ADA),
    }[noun]()

    def change(caller=ADA, **changes):
        write(db, noun.update, ref, Changes(**changes), caller)
        shown = read(db, noun.get, ref)
        return shown.tags, shown.note

    def found(tag):
        return ids(read(db, noun.page, limit=9, tags=[tag])) == [ref]

    assert change(tags={"a": "1", "b": "2"}, note="first") == ({"a": "1", "b": "2"}, "first")
    assert change(tags={"a": None, "b": "3", "c": ""}) == ({"b": "3", "c": ""}, "first")
    assert list(map(found, ["a", "b=2", "b=3", "c"])) == [False, False, True, True]
    with pytest.raises(InvalidInput, match="51 tags"):
        change(tags={f"k{at}": "" for at in range(49)})
    with pytest.raises(Forbidden):
        change(BO, note="mine")
    assert change(note=None) == ({"b": "3", "c": ""}, None)
    assert (change(tags=None), found("b")) == (({}, None), False)
    change(tags={"d": "4"})
    if noun is jobs:
        assert write(db, jobs.cancel, ref, ADA).spec["tags"] == {"d": "4"}
    write(db, noun.delete, ref, ADA)
    assert count(db, tables.tags) == 0


def test_filters_and_sorting_page_as_a_plain_scan_would(db):
    draw, data, made, long = random.Random(1), dataset(db), [], "y" + random.Random(0).randbytes(3000).hex()
    for day in range(14):
        target, part = (
            draw.choice(["y", ["z", "y"], long]),
            draw.choice(["test", "validation", "cross_validation", None]),
        )
        value = draw.choice([0.5, 0.75, 1.125, 2.0])
        figure = {"mean": value, "std": 0, "folds": []} if part == "cross_validation" else value
        scores = {"rows": 1, "positive_class": "nul\0"} if part != "cross_validation" else {}
        scores |= dict.fromkeys(["rmse", "r2", "total_ratio"], figure)
        metrics = Metrics.model_validate({"train": {"rows": 1, "rmse": 0.0}} | ({part: scores} if part else {}))
        posted = write(db, jobs.create, JobSpec(dataset=data.id, target=target), [], LOCAL)
        info = SUMMARY.model_copy(update={"target": target, "metrics": metrics})
        with blobs.staged(db, b"model") as blob:
            trained = write(db, results.succeed, claim(db), blob, info, {"metrics": metrics})
        with db.write() as connection:
            for table, one in ((tables.jobs, posted.id), (tables.models, trained)):
                connection.execute(update(table).where(table.c.id == one).values(created_at=day * 86_400))
        made.insert(0, {jobs: posted.id, models: trained, "day": day, "value": part and value, "target": target})
    badness = {
        None: lambda _: 0,
        "rmse": float,
        "r2": lambda value: -value,
        "total_ratio": lambda value: abs(value - 1),
    }
    between = {"since": datetime(1970, 1, 3), "before": datetime(1970, 1, 12, tzinfo=UTC)}
    for noun, sort, target, dates in product((jobs, models), badness, (None, "y", long), ({}, between)):
        found, cursor = [], ""
        while cursor is not None:
            page = read(db, noun.page, limit=5, cursor=cursor, sort=sort, target=target, **dates)
            found, cursor = found + ids(page), page.next
        kept = [one for one in made if not dates or 2 <= one["day"] < 11]
        kept = [one for one in kept if target is None or (one["target"] == long) == (target == long)]
        if sort:
            kept.sort(key=lambda one: (one["value"] is None, badness[sort](one["value"] or 0)))
        assert found == [one[noun] for one in kept]
    with pytest.raises(InvalidInput, match="did you mean 'roc_auc'"):
        read(db, models.page, limit=1, sort="rocauc")


def test_pruning_keeps_what_is_needed_young_or_anothers(db):
    def trained(data, caller=ADA):
        return job(db, data, caller).id, succeed(db, claim(db))

    def pruned(caller, dry_run=False):
        found = prune(db, PruneRequest(older_than="30d", dry_run=dry_run), caller)
        return {*found.sweeps, *found.jobs, *found.models, *found.datasets}

    served, between, newest = (dataset(db, caller=ADA, name="sales", replace=True) for _ in range(3))
    loose, waited_on, reused = (dataset(db, caller=ADA, name=name) for name in ("loose", None, None))
    aliased, stale, others = [trained(served) for _ in range(3)], trained(between), trained(dataset(db, caller=BO), BO)
    for _, one in aliased:
        write(db, aliases.move, "live", one, ADA)
    parent = model(db, ADA)
    with db.write() as connection:
        connection.execute(update(tables.jobs).values(finished_at=1))
    trained(reused)
    job(db, waited_on, ADA, model={"init": {"model": parent}})
    with db.write() as connection:
        for table in (tables.datasets, tables.jobs, tables.models):
            connection.execute(update(table).values(created_at=0))

    expected = {between.id, loose.id, *stale}
    assert pruned(ADA, dry_run=True) == pruned(ADA) == expected
    assert pruned(ADA) == set()
    assert read(db, datasets.get, "sales").id == newest.id
    theirs = read(db, models.get, others[1]).dataset
    assert pruned(LOCAL) == {*others, theirs}
    assert [write(db, aliases.rollback, "live", ADA).model for _ in range(2)] == [aliased[1][1], aliased[0][1]]


def test_pruning_keeps_an_old_model_that_is_still_called_by_its_id(db):
    called, forgotten = model(db), model(db)
    with db.write() as connection:
        connection.execute(update(tables.models).values(created_at=0))
        for one, days in ((called, 29), (forgotten, 31)):
            traffic.add(connection, one, time() - days * traffic.DAY, 1, np.array([1]))
    assert prune(db, PruneRequest(older_than="30d"), LOCAL).models == [forgotten]


@pytest.mark.parametrize("age", ["6m", "30", "-1d", "d", "1e3d"])
def test_an_age_that_could_be_misread_is_refused(age):
    with pytest.raises(ValueError, match="is no age"):
        PruneRequest(older_than=age)
