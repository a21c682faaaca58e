from concurrent.futures import ThreadPoolExecutor

import pytest

from fitd.errors import Conflict, InvalidInput
from fitd.specs.base import Notice
from fitd.specs.job import JobSpec, Promotion, Worker
from fitd.store import blobs, queue
from fitd.store.queue import ClaimLost, results
from fitd.store.resources import aliases, history, jobs, models, tokens, workers
from fitd.store.resources.ownership import LOCAL
from tests.store.samples import BO, claim, dataset, job, model, points, progress, read, succeed, token, write


def test_jobs_go_by_priority_then_age_and_cuda_jobs_only_to_gpus(db):
    low, first, cuda, second, high = (
        job(db, **spec).id for spec in ({"priority": -1}, {}, {"device": "cuda"}, {}, {"priority": 5})
    )
    assert [claim(db, device="cuda:0").job, claim(db).job, claim(db).job, claim(db).job] == [high, first, second, low]
    assert claim(db) is None
    assert (read(db, queue.has_work, "cpu"), read(db, queue.has_work, "cuda:0")) == (False, True)
    assert claim(db, device="cuda:0").job == cuda


def test_racing_workers_take_each_job_once(db):
    data = dataset(db)
    made = [job(db, data).id for _ in range(40)]
    with ThreadPoolExecutor(8) as pool:
        taken = pool.map(lambda number: list(iter(lambda: claim(db, f"w{number}"), None)), range(8))
    assert sorted(held.job for some in taken for held in some) == sorted(made)


@pytest.mark.parametrize("loss", ["cancel", "takeover"])
def test_a_worker_that_lost_its_claim_changes_nothing(db, loss):
    made, stale = job(db, alias="live"), claim(db, lease=-1)
    if loss == "cancel":
        write(db, jobs.cancel, made.id, LOCAL)
    else:
        assert write(db, queue.expire) == [made.id]
        assert claim(db, "other").attempt == 2
    before = read(db, jobs.get, made.id)
    for change in (
        lambda: progress(db, stale, 1, 3, checkpoint=b"stale"),
        lambda: succeed(db, stale),
        lambda: write(db, results.fail, stale, Notice(code="x", message="x")),
        lambda: write(db, results.start_over, stale),
        lambda: write(db, queue.hand_back, stale),
    ):
        with pytest.raises(ClaimLost):
            change()
    assert read(db, jobs.get, made.id) == before
    assert (read(db, history.read, made.id), read(db, aliases.find, "live")) == ([], None)
    assert read(db, models.page, limit=9).items == []


def test_a_renewed_lease_does_not_expire(db):
    job(db)
    write(db, queue.renew, [claim(db, lease=-1)], 60)
    assert write(db, queue.expire) == []


def test_history_beyond_the_checkpoint_is_run_again_and_a_repeated_write_doubles_nothing(db):
    made, held = job(db), claim(db)
    progress(db, held, 1, 2)
    progress(db, held, 3, 4, checkpoint=b"at 4")
    progress(db, held, 5, 6)
    progress(db, held, 5, 7)  # as after a commit whose answer was lost
    assert read(db, history.read, made.id) == points(1, 7)
    assert read(db, history.read, made.id, after=5) == points(6, 7)
    write(db, queue.release, "w", "died")
    assert (read(db, history.read, made.id), read(db, jobs.get, made.id).progress.epoch) == (points(1, 4), 4)
    assert read(db, blobs.read, made.id, "checkpoint") == b"at 4"
    succeed(db, claim(db), points=points(5, 9))
    assert (read(db, history.read, made.id), read(db, jobs.get, made.id).progress.epoch) == (points(1, 9), 9)
    assert read(db, blobs.read, made.id, "checkpoint") is None


def test_three_crashes_end_a_job_and_orderly_stops_do_not_count(db):
    made = job(db)
    for _ in range(3):
        write(db, queue.hand_back, claim(db))
        claim(db)
        write(db, queue.release, "w", None)
        assert read(db, jobs.get, made.id).status == "queued"
        claim(db)
        write(db, queue.release, "w", "ran out of memory")
    ended = read(db, jobs.get, made.id)
    assert (ended.status, ended.attempt, ended.error.code) == ("failed", 9, "worker_crashed")
    assert "ran out of memory" in ended.error.message


def test_cancel_can_be_repeated_but_never_undoes_a_success(db):
    done = job(db)
    made = succeed(db, claim(db))
    with pytest.raises(Conflict, match="succeeded"):
        write(db, jobs.cancel, done.id, LOCAL)
    assert read(db, jobs.get, done.id).model == made
    waiting = job(db)
    assert write(db, jobs.cancel, waiting.id, LOCAL) == write(db, jobs.cancel, waiting.id, LOCAL)


@pytest.mark.parametrize(("better", "changed"), [(True, False), (False, False), (True, True)])
def test_promotion_moves_the_alias_only_from_the_model_that_was_compared(db, better, changed):
    incumbent, made = model(db), job(db, alias="live")
    current = model(db) if changed else incumbent
    write(db, aliases.move, "live", current, LOCAL)
    promotion = Promotion(metric="rmse", candidate=1, incumbent=2, moved=better)
    new = succeed(db, claim(db), promotion=promotion, incumbent=incumbent)
    ended, moves = read(db, jobs.get, made.id), better and not changed
    assert (read(db, models.resolve, "live"), ended.promotion.moved) == (new if moves else current, moves)
    assert [one.code for one in ended.warnings] == ["alias_not_moved"] * changed
    assert "alias" not in ended.spec


def test_a_job_does_not_move_an_alias_that_another_token_made_meanwhile(db):
    made, theirs = job(db, caller=token(db, "ada"), alias="live"), model(db, BO)
    write(db, aliases.move, "live", theirs, BO)
    succeed(db, claim(db))
    assert read(db, models.resolve, "live") == theirs
    assert [one.code for one in read(db, jobs.get, made.id).warnings] == ["alias_not_moved"]


@pytest.mark.parametrize("role", ["train", "admin"])
@pytest.mark.parametrize("name_is_reused", [False, True])
def test_a_revoked_tokens_job_keeps_its_model_and_moves_no_alias(db, role, name_is_reused):
    stays, leaver, before = token(db, "stays", "admin"), token(db, "leaver", role), model(db)
    write(db, aliases.move, "live", before, leaver)
    made = [job(db, caller=leaver, alias=alias) for alias in ("live", "new")]
    write(db, tokens.delete, "leaver")
    if name_is_reused:
        token(db, "leaver", role)
    for one in made:
        trained, ended = succeed(db, claim(db)), read(db, jobs.get, one.id)
        assert (ended.model, "revoked" in ended.warnings[0].message) == (trained, True)
    assert (read(db, models.resolve, "live"), read(db, aliases.find, "new")) == (before, None)
    job(db, caller=leaver if name_is_reused else stays, alias="live")
    assert succeed(db, claim(db)) == read(db, models.resolve, "live")


def test_live_workers_show_their_jobs_and_decide_what_is_admitted(db):
    small = Worker(id="w", host="h", pid=1, core_group="c", device="cpu", memory_bytes=10**9)
    dead = Worker(id="dead", host="h", pid=2, device="cuda:0", memory_bytes=10**12)
    write(db, workers.report, [small], [], 60)
    write(db, workers.report, [dead], [], -1)
    made, _ = job(db), claim(db)
    assert [(one.id, one.job) for one in read(db, workers.live)] == [("w", made.id)]
    for host, cores, besides, busy in [
        ("h", "c", [], (1, 1)),
        ("h", "c", ["w"], (0, 0)),
        ("other", "c", [], (0, 1)),
        ("other", "d", [], (0, 0)),
    ]:
        asking = small.model_copy(update={"host": host, "core_group": cores})
        assert read(db, workers.busy_beside, asking, besides) == busy
    with pytest.raises(InvalidInput, match=r"2\.0 GB .* 1\.0 GB"):
        read(db, workers.admit, JobSpec(dataset="d", target="y"), 2 * 10**9)
    assert read(db, workers.admit, JobSpec(dataset="d", target="y", device="cuda"), 1) == [workers.NO_GPU_WORKER]
