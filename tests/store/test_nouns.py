import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product

import pytest

from fitd.errors import Conflict, Forbidden, InvalidInput, NotFound
from fitd.specs.job import JobSpec
from fitd.specs.token import TokenRequest
from fitd.store.resources import aliases, datasets, history, idempotency, jobs, models, tokens
from fitd.store.resources.ownership import LOCAL
from tests.store.samples import ADA, BO, claim, dataset, job, model, read, succeed, write


def together(*calls):
    """Each call's result or exception."""
    with ThreadPoolExecutor(len(calls)) as pool:
        futures = [pool.submit(call) for call in calls]
    return [future.exception() or future.result() for future in futures]


def test_a_name_moves_only_when_asked_and_one_racer_gets_it(db):
    outcomes = together(*[lambda: dataset(db, name="sales")] * 4)
    (old,) = [one for one in outcomes if not isinstance(one, Conflict)]
    new = dataset(db, name="sales", replace=True)
    assert (read(db, datasets.get, "sales").id, read(db, datasets.get, old.id).name) == (new.id, "sales")
    with pytest.raises(NotFound, match="did you mean 'sales'"):
        read(db, datasets.get, "sale")
    for name in (old.id, "a/b", "..", "", "nul\0", "\ud800"):
        with pytest.raises(InvalidInput):
            dataset(db, name=name)


def test_text_that_no_database_can_hold_finds_nothing(db):
    job(db, tags={"a": "b"})
    for text in ("a\0", "\ud800", "%", "x" * 100_000):
        for lookup in (datasets.get, jobs.get, models.get, aliases.get, history.read):
            with pytest.raises(NotFound):
                read(db, lookup, text)
        with pytest.raises(NotFound):
            write(db, aliases.delete, text, LOCAL)
        assert read(db, tokens.find, text) is None
        for noun, wanted in product((jobs, models), ({"dataset": text}, {"tags": [text]})):
            assert read(db, noun.page, limit=5, **wanted).items == []
        with pytest.raises(InvalidInput, match="cursor"):
            read(db, jobs.page, limit=5, cursor=text)


def test_every_mix_of_filters_pages_as_a_plain_scan_would(db):
    draw, sets, made = random.Random(0), [dataset(db, name="first"), dataset(db)], []
    for _ in range(30):
        tags = {key: draw.choice("xy") for key in ("team", "run") if draw.random() < 0.7}
        one = job(db, draw.choice(sets), tags=tags)
        made.insert(0, write(db, jobs.cancel, one.id, LOCAL) if draw.random() < 0.3 else one)
    by_tags = {
        (): lambda tags: True,
        ("team",): lambda tags: "team" in tags,
        ("team:x",): lambda tags: tags.get("team") == "x",
        ("team=x", "run=y"): lambda tags: tags == {"team": "x", "run": "y"},
    }
    for status, ref, wanted in product((None, "queued", "cancelled"), (None, "first"), by_tags):
        found, cursor = [], ""
        while cursor is not None:
            page = read(db, jobs.page, limit=4, cursor=cursor, status=status, dataset=ref, tags=wanted)
            found, cursor = found + page.items, page.next
        kept = [one for one in made if status in (None, one.status) and by_tags[wanted](one.spec["tags"])]
        assert found == [one for one in kept if ref is None or one.spec["dataset"] == sets[0].id]
    assert read(db, jobs.counts)["cancelled"] == sum(one.status == "cancelled" for one in made)


def test_what_an_unfinished_job_needs_stays_and_its_model_outlives_it(db):
    data, parent = dataset(db), model(db)
    made = job(db, data, model={"init": {"model": parent}}, tags={"team": "x"})
    doomed = ((datasets, data.id), (models, parent), (jobs, made.id))
    for noun, ref in doomed:
        with pytest.raises(Conflict, match=made.id):
            write(db, noun.delete, ref, LOCAL)
    trained = succeed(db, claim(db))
    for noun, ref in doomed:
        write(db, noun.delete, ref, LOCAL)
    assert [one.id for one in read(db, models.page, limit=5, dataset=data.id, tags=["team=x"]).items] == [trained]
    assert read(db, models.archive, trained) == b"model"


def test_a_job_and_the_deletion_of_its_dataset_never_both_succeed(db):
    for _ in range(20):
        data = dataset(db)
        outcomes = together(lambda d=data: job(db, d), lambda d=data: write(db, datasets.delete, d.id, LOCAL))
        assert sum(isinstance(one, Conflict | NotFound) for one in outcomes) == 1


def test_rollbacks_go_further_back_each_time(db):
    first, second, third = (model(db) for _ in range(3))
    for one in (first, second, third, third):
        write(db, aliases.move, "live", one, LOCAL)
    with pytest.raises(Conflict, match="'live' points at"):
        write(db, models.delete, third, LOCAL)
    assert [write(db, aliases.rollback, "live", LOCAL).model for _ in range(2)] == [second, first]
    with pytest.raises(Conflict, match="no earlier"):
        write(db, aliases.rollback, "live", LOCAL)
    assert [move.model for move in read(db, aliases.get, "live").history] == [first, second, third, second, first]
    write(db, aliases.move, "live", third, LOCAL)
    with pytest.raises(Conflict, match=f"rollback of the alias 'live' returns to {first}"):
        write(db, models.delete, first, LOCAL)
    write(db, models.delete, second, LOCAL)  # It was rolled back from, so no rollback returns to it.
    write(db, models.delete, first, LOCAL, force=True)
    with pytest.raises(Conflict, match="was deleted"):
        write(db, aliases.rollback, "live", LOCAL)


def test_a_token_changes_only_what_it_created(db):
    data, hers = dataset(db, caller=ADA, name="hers"), model(db, ADA)
    queued = job(db, data, caller=ADA)
    write(db, aliases.move, "live", hers, ADA)
    for change, ref in (
        *((datasets.delete, data.id), (models.delete, hers), (jobs.cancel, queued.id), (jobs.delete, queued.id)),
        *((aliases.rollback, "live"), (aliases.delete, "live")),
    ):
        with pytest.raises(Forbidden):
            write(db, change, ref, BO)
    for attempt in (
        lambda: dataset(db, caller=BO, name="hers", replace=True),
        lambda: job(db, data, caller=BO, alias="live"),
        lambda: write(db, aliases.move, "live", hers, BO),
    ):
        with pytest.raises(Forbidden):
            attempt()
    assert write(db, jobs.cancel, queued.id, ADA).created_by == "ada"


def test_tokens_close_the_service_for_good_and_one_admin_stays(db):
    assert not read(db, tokens.ever_made)
    made = write(db, tokens.create, TokenRequest(role="predict", name="web"))
    assert read(db, tokens.find, made.secret).role == "predict"
    with pytest.raises(Conflict, match="already named"):
        write(db, tokens.create, TokenRequest(role="admin", name="web"))
    write(db, tokens.delete, made.id)
    assert (read(db, tokens.find, made.secret), read(db, tokens.ever_made)) == (None, True)
    admins = [write(db, tokens.create, TokenRequest(role="admin")) for _ in range(3)]
    together(*(lambda one=one: write(db, tokens.delete, one.id) for one in admins))
    assert len(read(db, tokens.page, limit=5).items) == 1


def test_concurrent_retries_make_one_job(db):
    spec = JobSpec(dataset=dataset(db).id, target="y")

    def post(scope="ada", body="body", spec=spec):
        with db.write() as connection:
            key = idempotency.Key(scope, "k", body)
            return idempotency.once(connection, key, lambda: jobs.create(connection, spec, [], LOCAL).id)

    with suppress(NotFound):  # A refused request does not use up its key.
        post(body="wrong", spec=JobSpec(dataset="absent", target="y"))
    (made,) = set(together(*[post] * 8))
    assert [one.id for one in read(db, jobs.page, limit=5).items] == [made]
    with pytest.raises(Conflict, match="different request"):
        post(body="other")
    assert post(scope="bo") != made
