"""Whose job a free worker takes, and who is owed a busy one."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import insert, update

from fitd.store import queue, tables
from fitd.store.queue import fairness
from fitd.store.resources import jobs, tokens
from fitd.store.resources.ownership import LOCAL, Caller
from tests.store.samples import ADA, BO, claim, dataset, job, read, succeed, token, write
from tests.store.test_placement import report

CY = Caller("cy", admin=False)


def poster(db, held):
    return read(db, jobs.get, held.job).created_by


def owed(db, owner="ada", device="cpu", avoided=(), waited=0):
    return read(db, fairness.owed_a_worker, owner, device, avoided, waited)


def has_run_for(db, held, seconds):
    with db.write() as connection:
        claimed_at = tables.jobs.c.next_turn_at
        connection.execute(
            update(tables.jobs).where(tables.jobs.c.id == held.job).values(next_turn_at=claimed_at - seconds)
        )


@pytest.mark.parametrize("seed", range(3))
def test_workers_are_shared_evenly_and_priority_orders_a_tokens_own_jobs(db, seed):
    draw, data, lines = random.Random(seed), dataset(db), {"ada": [], "bo": [], "cy": []}
    for number, caller in enumerate(draw.choices([ADA, BO, CY], [6, 2, 1], k=25)):
        priority = draw.randint(-2, 2)
        made = job(db, data, caller, priority=priority, device=draw.choice(["cpu", "cuda"]))
        lines[caller.name] = sorted([*lines[caller.name], (-priority, number, made.id)])
    holds = Counter()
    for number in range(25):
        held = claim(db, f"w{number}", "cuda:0")
        name = poster(db, held)
        assert holds[name] == min(holds[other] for other, line in lines.items() if line)
        assert held.job == lines[name].pop(0)[2]
        holds[name] += 1


def test_one_worker_goes_round_the_tokens(db):
    data, order = dataset(db), []
    for caller in [ADA] * 3 + [BO] * 2 + [CY] * 2:
        job(db, data, caller)
    while held := claim(db):
        order.append(poster(db, held))
        has_run_for(db, held, 100)
        succeed(db, held)
    assert order == ["ada", "bo", "cy", "ada", "bo", "cy", "ada"]


def test_short_jobs_get_as_long_a_turn_as_a_long_one(db):
    data = dataset(db)
    long, held = job(db, data, ADA), claim(db)
    short = [job(db, data, BO).id for _ in range(3)]
    has_run_for(db, held, 100)
    write(db, queue.give_way, held)
    for expected in short:
        held = claim(db)
        assert held.job == expected
        succeed(db, held)
    assert claim(db).job == long.id


def test_only_a_standing_admins_priority_passes_other_tokens(db):
    admin, leaver = token(db, "stays", "admin"), token(db, "leaver", "admin")
    posts = [(BO, -5), (admin, 0), (ADA, 9), (leaver, 9), (admin, 1), (admin, 2)]
    modest, plain, eager, revoked, urgent, most_urgent = (job(db, caller=one, priority=p).id for one, p in posts)
    write(db, tokens.delete, "leaver")
    assert [claim(db, f"w{n}").job for n in range(6)] == [most_urgent, urgent, modest, eager, revoked, plain]


def test_racing_workers_take_each_job_of_each_token_once(db):
    data = dataset(db)
    made = [job(db, data, caller).id for caller in [ADA, BO, CY, LOCAL] * 8]
    with ThreadPoolExecutor(6) as pool:
        taken = pool.map(lambda number: list(iter(lambda: claim(db, f"w{number}"), None)), range(6))
    assert sorted(held.job for some in taken for held in some) == sorted(made)


@pytest.mark.parametrize(("ours", "theirs", "is_owed"), [(1, 0, True), (1, 1, False), (2, 1, False), (3, 1, True)])
def test_a_token_is_owed_a_worker_if_it_has_none_or_two_fewer(db, ours, theirs, is_owed):
    data = dataset(db)
    for number, caller in enumerate([ADA] * ours + [BO] * theirs):
        job(db, data, caller)
        claim(db, f"w{number}")
    job(db, data, ADA, priority=9)
    assert owed(db) == []
    waiting = job(db, data, BO)
    assert owed(db) == [waiting.id] * is_owed
    assert owed(db, waited=600) == owed(db, avoided=[data.id]) == []


def test_only_a_gpu_is_owed_to_a_job_that_needs_one_whatever_cpus_its_token_has(db):
    for caller, device in [(ADA, "cuda:0"), (BO, "cpu")]:
        job(db, caller=caller)
        claim(db, device, device)
    waiting = job(db, caller=BO, device="cuda")
    assert (owed(db), owed(db, device="cuda:0")) == ([], [waiting.id])


def test_one_job_alone_makes_room_for_a_waiting_one(db):
    waiting = job(db, caller=BO)
    assert write(db, fairness.reserve, waiting.id, -1)  # Its worker died before it could give way.
    assert owed(db) == [waiting.id]
    assert [write(db, fairness.reserve, waiting.id, 60) for _ in range(2)] == [True, False]
    assert (owed(db), write(db, queue.expire), claim(db).job) == ([], [], waiting.id)


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_a_job_that_gave_way_resumes_on_the_same_kind_of_device(db, device):
    job(db, gpu_saving=1e-9)
    report(db, "cuda:0")
    write(db, queue.give_way, claim(db, device=device))
    assert (claim(db) is None) == (device != "cpu")
    if device == "cpu":
        with db.read() as connection:
            assert connection.execute(tables.jobs.select()).one().gpu_saving == 0  # so a GPU worker uses its CPU


def effort(db, action):
    """SQLite's instructions, or the pages of the jobs table and its indexes that Postgres reads."""
    steps = []
    pages = "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE starts_with(relname, 'jobs')"
    with db.write() as connection:
        if not db.file:
            before = connection.exec_driver_sql(pages).scalar()
            action(connection)
            return float(connection.exec_driver_sql(pages).scalar() - before)
        connection.connection.set_progress_handler(lambda: steps.append(1), 1)
        action(connection)
        connection.connection.set_progress_handler(None, 1)
    return len(steps)


@pytest.mark.parametrize("analyzed", [False, True])
def test_a_claim_reads_no_more_when_the_lines_are_long(db, analyzed):
    def claim_and_look(connection):
        assert queue.has_work(connection, "cpu")
        queue.hand_back(connection, queue.claim(connection, "w", "cpu", 60))
        assert fairness.owed_a_worker(connection, "0", "cuda:0", (), 0)

    def effort_with(count):
        common = {"status": "queued", "dataset": "d", "spec": {}, "warnings": [], "by_admin": False, "rank": 0}
        rows = [{"id": f"{count} {n}", "owner": str(n % 3), "needs_gpu": n < count / 2} for n in range(count)]
        with db.write() as connection:
            connection.execute(insert(tables.jobs).values(created_at=0, **common), rows)
            if analyzed and not db.file:
                connection.exec_driver_sql("ANALYZE")
        return effort(db, claim_and_look)

    assert effort_with(600) * 1.5 > effort_with(10_000)
