"""Real training on each database, with the workers' steps taken one at a time."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from fitd.errors import Conflict, Forbidden, NotFound
from fitd.search.plan import Proposer
from fitd.specs.job import Worker as Listed
from fitd.store import queue
from fitd.store.queue import sweep_queue
from fitd.store.resources import aliases, datasets, history, jobs, models, sweeps, workers
from fitd.store.resources.ownership import LOCAL
from tests.store.samples import ADA, BO, read, write
from tests.sweeps.samples import OPTIMIZER, RATE, UNITS, Worker, post, swept

RATES = {RATE: [1e-5, 0.02, 1e-4]}
MANY = {"space": {RATE: {"log_uniform": [1e-3, 0.1]}}, "search": "random", "prune": False}


def statuses(sweep):
    return [trial.status for trial in sweep.trials]


@pytest.mark.parametrize(("metric", "choose"), [("rmse", min), ("r2", max)])
def test_the_winner_by_validation_alone_gets_the_alias(db, data, metric, choose):
    sweep = swept(db, data, RATES, {"alias": "live"}, metric=metric)
    figures = [getattr(read(db, jobs.get, trial.job).metrics.validation, metric) for trial in sweep.trials]
    assert [trial.value for trial in sweep.trials] == figures
    assert (sweep.status, sweep.best.value, sweep.best.params) == ("succeeded", choose(figures), {RATE: 0.02})
    assert [move.model for move in read(db, aliases.get, "live").history] == [sweep.best.model]


def test_folds_rank_where_there_are_any(db, data):
    base = {"model": {"type": "linear_regression"}, "hyperparameters": {}, "split": {"folds": 3, "validation": 0}}
    sweep = swept(db, data, {"hyperparameters.l2": [10, 0, 0]}, base, search="random", max_trials=6)
    means = [read(db, jobs.get, trial.job).metrics.cross_validation["rmse"].mean for trial in sweep.trials]
    assert [trial.value for trial in sweep.trials] == means
    assert sweep.best.number == means.index(min(means)) + 1


def test_promote_if_judges_the_winner_against_the_aliased_model(db, data):
    base = {"alias": "live", "promote_if": {"metric": "rmse"}, "split": {"order_by": "day"}}
    first, worse, better = (swept(db, data, {RATE: [1e-6, rate]}, base) for rate in (1e-3, 1e-5, 0.02))
    assert [sweep.promotion.moved for sweep in (first, worse, better)] == [True, False, True]
    assert [read(db, jobs.get, trial.job).promotion.moved for trial in better.trials] == [False, True]
    assert better.promotion.incumbent == read(db, jobs.get, first.best.job).metrics.test.rmse
    assert [move.model for move in read(db, aliases.get, "live").history] == [better.best.model, first.best.model]

    sweep_id, worker = post(db, data, {RATE: [0.02, 1e-6]}, {**base, "alias": "new"}), Worker(db)
    worker.run(worker.claim())
    write(db, aliases.move, "new", first.best.model, LOCAL)
    worker.drain()
    assert [one.code for one in read(db, sweeps.get, sweep_id).warnings] == ["alias_not_moved"]
    assert read(db, aliases.get, "new").model == first.best.model


def test_it_fails_only_if_every_trial_does(db, data):
    sweep = swept(db, data, {OPTIMIZER: ["sgd"], RATE: [1e9, 0.01]})
    assert (sweep.status, statuses(sweep)) == ("succeeded", ["failed", "succeeded"])
    sweep = swept(db, data, {OPTIMIZER: ["sgd"], RATE: [1e9, 1e10]}, {"alias": "never"})
    assert (sweep.status, sweep.best, read(db, aliases.find, "never")) == ("failed", None, None)
    assert read(db, jobs.get, sweep.trials[0].job).error.message in sweep.error.message


def test_a_lagging_trial_is_pruned(db, data):
    space = {RATE: [0.01, 0.02, 0.03, 1e-7]}
    sweep = swept(db, data, space)
    job = read(db, jobs.get, sweep.trials[-1].job)
    assert statuses(sweep) == ["succeeded"] * 3 + ["pruned"]
    assert (job.status, job.stopped_by, job.error, job.model) == ("cancelled", "pruned", None, None)
    assert job.progress.epoch == len(read(db, history.read, job.id)) == 2
    assert statuses(swept(db, data, space, prune=False)) == ["succeeded"] * 4


def test_a_resumed_trial_leaves_the_same_curve_to_prune_by(db, data):
    whole = swept(db, data, {RATE: [0.01]})
    sweep_id, worker, polls = post(db, data, {RATE: [0.01]}), Worker(db), count()
    job = read(db, jobs.get, worker.run(worker.claim(), stopping=lambda: next(polls) > 14))
    assert (job.status, 0 < job.progress.epoch < 10) == ("queued", True)
    worker.drain()
    assert read(db, sweep_queue.curves, sweep_id) == read(db, sweep_queue.curves, whole.id) != []


def test_it_takes_every_free_worker_yet_a_new_job_is_next(db, data):
    sweep_id, crew = post(db, data, **MANY), [Worker(db, name) for name in "abc"]
    assert read(db, sweeps.get, sweep_id).status == "queued"
    held = [worker.claim() for worker in crew]
    assert statuses(read(db, sweeps.get, sweep_id)) == ["running"] * 3
    spec = Proposer(read(db, sweep_queue.plan, sweep_id), data).propose(1).trial.spec
    job = write(db, jobs.create, spec, [], BO)
    crew[0].run(held[0])
    assert crew[0].claim().job == job.id


def test_a_claim_leaves_later_writes_durable(db):
    setting = "PRAGMA synchronous" if db.file else "SHOW synchronous_commit"
    for durable, level in [(False, 1), (True, 2), (False, 1)]:
        with db.write(durable=durable) as connection:
            assert connection.exec_driver_sql(setting).scalar() == (level if db.file else "on")


def test_sweeps_take_turns(db, data):
    posted = [post(db, data, **MANY, max_trials=3) for _ in range(2)]
    assert [read(db, jobs.get, job).sweep for job in Worker(db).drain()] == posted * 3


def test_two_workers_that_sample_the_same_trial_make_it_once(db, data):
    sweep_id, crew = post(db, data, **MANY), [Worker(db), Worker(db)]
    crew[0].claim()
    for (step,) in [read(db, worker.sweeper.due_trials) for worker in crew]:
        write(db, step)
    assert statuses(read(db, sweeps.get, sweep_id)) == ["running", "queued"]
    assert sum(read(db, jobs.counts).values()) == 2


def test_racing_workers_and_a_cancel_leave_nothing_unfinished(db, data):
    def fail_trials(name):
        worker = Worker(db, name)
        while read(db, sweep_queue.unfinished):
            if claim := worker.claim():
                write(db, jobs.cancel, claim.job, LOCAL)
            if name == "a" and read(db, sweeps.get, cut).trials_ended > 10:
                write(db, sweeps.cancel, cut, LOCAL)

    whole, cut = post(db, data, **MANY, max_trials=30), post(db, data, **MANY, max_trials=1000)
    with ThreadPoolExecutor() as pool:
        list(pool.map(fail_trials, "abcd"))
    whole, cut = read(db, sweeps.get, whole), read(db, sweeps.get, cut)
    assert (whole.status, [trial.number for trial in whole.trials]) == ("failed", list(range(1, 31)))
    assert (cut.status, cut.trials_ended) == ("cancelled", len(cut.trials))
    assert {status: n for status, n in read(db, jobs.counts).items() if n} == {"cancelled": 30 + len(cut.trials)}


def test_a_last_trial_that_keeps_crashing_ends_the_sweep(db, data):
    sweep_id, worker = post(db, data, {RATE: [0.01, 0.02]}), Worker(db)
    worker.run(worker.claim())
    while worker.claim():
        write(db, queue.release, worker.name, "died")
    sweep = read(db, sweeps.get, sweep_id)
    assert (sweep.status, statuses(sweep)) == ("succeeded", ["succeeded", "failed"])


def test_a_trial_that_no_worker_has_room_for_fails_at_once(db, data):
    write(db, workers.report, [Listed(id="w", host="h", pid=1, device="cpu", memory_bytes=10**9)], [], 60)
    sweep = swept(db, data, {UNITS: [4, 10**8]})
    assert (sweep.status, read(db, jobs.get, sweep.trials[1].job).error.code) == ("succeeded", "too_large_for_memory")


def test_a_sweep_that_cannot_make_a_trial_ends_with_those_it_has(db, data, monkeypatch):
    sweep_id = post(db, data, **MANY)
    monkeypatch.setattr(Proposer, "propose", lambda *_: 1 / 0)
    Worker(db).drain()
    sweep = read(db, sweeps.get, sweep_id)
    assert (sweep.status, len(sweep.trials), sweep.warnings[0].code) == ("succeeded", 1, "sweep_cut_short")


def test_cancelling_and_deleting(db, data):
    sweep_id, worker = post(db, data, RATES, {"alias": "live"}, caller=ADA), Worker(db)
    loser, best = (read(db, jobs.get, worker.run(worker.claim())) for _ in range(2))
    for noun, ref in [(datasets, data.id), (jobs, best.id), (models, best.model), (sweeps, sweep_id)]:
        with pytest.raises(Conflict, match=sweep_id):  # though no job is unfinished just now
            write(db, noun.delete, ref, LOCAL)
    running = worker.claim()
    for change in (sweeps.cancel, sweeps.delete):
        with pytest.raises(Forbidden):
            write(db, change, sweep_id, BO)

    write(db, sweeps.cancel, sweep_id, ADA)
    worker.run(running)
    write(db, jobs.delete, loser.id, ADA)
    write(db, datasets.delete, data.id, LOCAL)
    sweep = write(db, sweeps.cancel, sweep_id, ADA)
    assert (sweep.status, statuses(sweep)) == ("cancelled", ["succeeded", "succeeded", "cancelled"])
    assert (sweep.best.job, worker.claim(), read(db, aliases.find, "live")) == (best.id, None, None)

    write(db, sweeps.delete, sweep_id, ADA, with_models=True)
    assert [model.id for model in read(db, models.page, limit=10).items] == [best.model]
    assert not any(read(db, jobs.counts).values())
    with pytest.raises(NotFound):
        read(db, sweeps.get, sweep_id)
