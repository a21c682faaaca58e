"""Jobs that give way to another token's, and the operator's cap on their length."""

import pytest
from sqlalchemy import select

from fitd.errors import StorageFull
from fitd.model import archive
from fitd.planning.resolve import resolve
from fitd.specs.job import JobSpec
from fitd.store import queue, tables
from fitd.store.queue import results
from fitd.store.resources import history, jobs, models, sweeps
from fitd_workers.runner import worker
from fitd_workers.runner.recorder import Controls
from fitd_workers.runner.turn import Turn
from fitd_workers.sweeps.sweeper import Sweeper
from tests.store.samples import ADA, BO, claim, progress, read, token, write
from tests.sweeps.samples import NETWORK, RATE, post, stored, table

LINEAR = {"model": {"type": "linear_regression"}}
DROPOUT = {"model": {"type": "mlp", "layers": [{"units": 8, "dropout": 0.2}]}, "hyperparameters": {"epochs": 3}}


@pytest.fixture
def data(db, tmp_path):
    """With turns so short that each is over at the first chance."""
    db.settings = db.settings.model_copy(update={"turn_seconds": 1e-9})
    return stored(db, table(tmp_path))


def submit(db, data, caller, **spec):
    spec = JobSpec.model_validate({"dataset": data.id, "target": "y", "features": ["a", "b"], **spec})
    return write(db, jobs.create, resolve(spec, data, None)[0], [], caller).id


def drain(db, meanwhile=lambda: None):
    """The worker's loop, until it is idle. Returns the job of each turn."""
    sweeper, successor, turns = Sweeper(), None, []
    while held := worker.next_claim(db, sweeper, "w", "cpu", successor):
        turn = Turn(db, sweeper, "cpu")
        turns.append(held.job)
        assert len(turns) < 200, "No job gets anywhere."
        meanwhile()
        worker.run_claim(db, sweeper, held, "cpu", Controls(lambda: 1, turn_is_over=turn.is_over))
        successor = turn.successor
    return turns


def result(db, job_id):
    ended = read(db, jobs.get, job_id)
    assert ended.status == "succeeded", ended.error
    tensors = archive.load(read(db, models.archive, ended.model)).predictor.as_networks()
    losses = [(one.epoch, one.train_loss, one.validation_loss) for one in read(db, history.read, job_id)]
    return [(layer.weight.tolist(), layer.bias.tolist()) for layer in tensors[0]], losses, ended.metrics


@pytest.mark.parametrize(
    "spec",
    [DROPOUT, DROPOUT | {"split": {"folds": 2}, "refit": True}, LINEAR | {"split": {"folds": 5}}],
    ids=["network", "folds and a refit", "exact folds"],
)
def test_jobs_take_turns_use_up_no_try_and_end_as_unbroken_ones(db, data, spec):
    unbroken = submit(db, data, ADA, **spec)
    assert drain(db) == [unbroken]
    pair = [submit(db, data, caller, **spec) for caller in (BO, ADA)]
    assert drain(db)[:6] == pair * 3
    assert result(db, pair[0]) == result(db, pair[1]) == result(db, unbroken)
    with db.read() as connection:
        assert set(connection.scalars(select(tables.jobs.c.crashes))) == {0}


def test_a_job_gives_way_neither_to_its_own_token_nor_early_nor_without_a_checkpoint(db, data):
    own = [submit(db, data, ADA, **DROPOUT) for _ in range(2)]
    assert drain(db) == own
    exact = [submit(db, data, caller, **LINEAR) for caller in (BO, ADA)]
    assert drain(db) == exact
    db.settings = db.settings.model_copy(update={"turn_seconds": 600})
    assert sorted(submit(db, data, caller, **DROPOUT) for caller in (BO, ADA)) == sorted(drain(db))


def test_an_admins_urgent_job_goes_first_and_still_gives_way(db, data):
    small = submit(db, data, BO, **LINEAR)
    urgent = submit(db, data, token(db, "ops", "admin"), priority=5, **DROPOUT)
    assert drain(db) == [urgent, small, urgent]


def test_a_job_that_had_to_start_over_keeps_its_worker(db, data):
    first, held = submit(db, data, ADA, **DROPOUT), claim(db)
    progress(db, held, 1, 1, checkpoint=b"from another release")
    write(db, queue.hand_back, held)
    later = []
    turns = drain(db, lambda: later or later.append(submit(db, data, BO, **LINEAR)))
    assert turns == [first, *later]


def test_a_job_whose_checkpoint_cannot_be_stored_trains_on(db, data, monkeypatch):
    def refuse(*_, **__):
        raise StorageFull("Full.")

    monkeypatch.setattr(results, "progress", refuse)
    pair = [submit(db, data, caller, **DROPOUT) for caller in (ADA, BO)]
    assert drain(db) == pair
    assert result(db, pair[0]) == result(db, pair[1])


def test_sweeps_take_turns_whatever_their_priority_and_end_as_unbroken_ones(db, data):
    def start(caller, priority):
        base = {"priority": priority, "hyperparameters": {"epochs": 3}}
        return post(db, data, {RATE: [0.001, 0.01]}, base, caller=caller, prune=False)

    unbroken = start(ADA, 0)
    assert len(drain(db)) == 2
    pair = start(BO, 1), start(ADA, 0)
    assert [read(db, jobs.get, one).sweep for one in drain(db)[:6]] == [*pair] * 3
    first, *others = (
        [result(db, one.job) for one in read(db, sweeps.get, sweep).trials] for sweep in (unbroken, *pair)
    )
    assert others == [first, first]


def test_a_sweep_with_no_trial_in_the_queue_is_given_way_to(db, data):
    long, sweep = submit(db, data, ADA, **NETWORK), []

    def post_and_cancel_its_first_trial():
        if not sweep:
            sweep.append(post(db, data, {RATE: [0.001, 0.01]}, {"hyperparameters": {"epochs": 1}}, caller=BO))
            write(db, jobs.cancel, read(db, sweeps.get, *sweep).trials[0].job, BO)

    turns = drain(db, post_and_cancel_its_first_trial)
    assert turns[:3] == [long, read(db, sweeps.get, *sweep).trials[1].job, long]


def test_a_workers_cap_ends_endless_jobs_and_trials(db, data):
    endless = NETWORK | {"hyperparameters": {"epochs": 10**6}}
    for limit in ({}, {"max_seconds": 1e6}):
        submit(db, data, ADA, **endless, **limit)
    post(db, data, {"max_seconds": [1e5, 1e6]}, endless, caller=ADA, prune=False)
    db.settings = db.settings.model_copy(update={"max_job_seconds": 0.01})
    assert [read(db, jobs.get, one).stopped_by for one in drain(db)] == ["max_seconds"] * 4
