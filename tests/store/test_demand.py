from fitd.store import queue
from fitd.store.resources import jobs
from fitd.store.resources.ownership import LOCAL
from tests.store.samples import claim, job, read, write
from tests.sweeps.samples import RATE, Worker, post, stored, table


def test_only_queued_jobs_wait(db):
    made = [job(db, device=device) for device in ("auto", "cpu", "cpu", "cpu", "cuda")]
    claim(db)
    write(db, jobs.cancel, made[1].id, LOCAL)
    assert read(db, queue.demand, 10) == {False: 2, True: 1}
    assert read(db, queue.demand, 1) == {False: 1, True: 1}


def test_a_sweep_wants_a_worker_for_each_trial_that_has_not_started(db, tmp_path):
    dataset, space = stored(db, table(tmp_path)), {RATE: {"log_uniform": [1e-4, 0.1]}}
    post(db, dataset, space, max_trials=5, search="random")
    post(db, dataset, space, {"device": "cuda"}, max_trials=7, search="random")
    assert read(db, queue.demand, 10) == {False: 5, True: 7}
    assert Worker(db).claim()
    assert Worker(db).claim()
    assert read(db, queue.demand, 6) == {False: 3, True: 6}
