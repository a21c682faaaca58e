"""Sweeps on a GPU worker, for which a CPU stands in."""

import os
import time
from contextlib import closing

import pytest
import torch

from fitd.store import queue
from fitd.store.resources import history, jobs, sweeps
from fitd.store.resources.ownership import LOCAL
from fitd_workers.runner import recorder, worker
from fitd_workers.runner.recorder import Controls
from fitd_workers.supervisor.shared_claims import SharedClaims
from fitd_workers.sweeps import trial_batch
from fitd_workers.sweeps.sweeper import Sweeper
from fitd_workers.trainers.gradient.engines.cuda import answers, devices
from fitd_workers.trainers.gradient.engines.cuda.engine import GpuEngine
from fitd_workers.trainers.gradient.engines.cuda.self_check import Trust
from tests.gpu.stand_in import StandIn
from tests.store.samples import ADA, BO, read, write
from tests.sweeps.samples import NETWORK, RATE, UNITS, post, swept
from tests.workers.test_turns import LINEAR, submit

GPU = "cuda:0"
ON_CPU = {"hyperparameters": NETWORK["hyperparameters"] | {"epochs": 3, "batch_size": 64}}
ON_GPU = ON_CPU | {"device": "cuda"}
RATES = {RATE: [0.001, 0.01, 0.03]}


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.setattr(devices, "checked_gpu", lambda _: (StandIn(), Trust(captures=True)))


def take(db):
    sweeper = Sweeper()
    claim = worker.next_claim(db, sweeper, "w", GPU)
    return [claim, *trial_batch.claim_others(db, sweeper, "w", GPU, claim)] if claim else []


def drain(db, stopping=lambda: False):
    sizes = []
    while taken := take(db):
        controls = Controls(lambda: 1, stopping)
        trial_batch.run(db, Sweeper(), taken, GPU, controls) if taken[1:] else worker.run_claim(
            db, Sweeper(), taken[0], GPU, controls
        )
        sizes.append(len(taken))
    return sizes


def before_steps(monkeypatch, act):
    run = GpuEngine.run
    monkeypatch.setattr(GpuEngine, "run", lambda self, step, *rest: (act(self, step), run(self, step, *rest)))


def statuses(db, sweep):
    return [trial.status for trial in read(db, sweeps.get, sweep).trials]


def test_trials_of_one_shape_train_together_and_end_as_on_a_cpu(db, data, monkeypatch):
    space, members = {UNITS: [4, 8], **RATES}, set()
    before_steps(monkeypatch, lambda engine, _: members.add(engine.workload.members))
    sweep = post(db, data, space, ON_GPU, prune=False)
    assert (drain(db), members) == ([3, 3], {3})
    expected = swept(db, data, space, ON_CPU, prune=False)
    for ours, theirs in zip(read(db, sweeps.get, sweep).trials, expected.trials, strict=True):
        assert (ours.params, ours.value) == (theirs.params, pytest.approx(theirs.value, rel=1e-4))
        losses = [[point.validation_loss for point in read(db, history.read, one.job)] for one in (ours, theirs)]
        assert losses[0] == pytest.approx(losses[1], rel=1e-4)
        assert read(db, jobs.get, ours.job).device == GPU


@pytest.mark.parametrize(
    ("base", "options", "together"),
    [
        (ON_GPU, {"search": "random"}, 8),
        (ON_GPU, {"search": "tpe"}, 4),  # The others are chosen by these trials' results.
        (ON_GPU | {"max_seconds": 60}, {}, 1),
        (ON_GPU | {"split": {"folds": 2}}, {}, 1),
        (ON_CPU, {}, 1),  # So small a network stays on the CPU.
    ],
)
def test_which_trials_are_taken_together(db, data, base, options, together):
    post(db, data, {RATE: {"log_uniform": [0.001, 0.1]}}, base, max_trials=8, **options)
    assert len(take(db)) == together


def work(db):
    """A worker's own loop, until it is idle."""
    idle, (interrupt, signalled) = [], os.pipe()
    os.write(signalled, b"!")
    with closing(SharedClaims.create(1)) as roster:
        worker.work(db, "w", GPU, roster, 0, lambda: bool(idle), interrupt, lambda: idle.append(True))
    os.close(interrupt)
    os.close(signalled)


def test_a_worker_outlives_a_job_that_is_too_large_for_its_gpu(db, data, monkeypatch):
    members = []

    def run_out(engine, _):
        if engine.workload.layers[0].outputs == 9:
            raise torch.OutOfMemoryError
        members.append(engine.workload.members)

    before_steps(monkeypatch, run_out)
    sweep = post(db, data, {UNITS: [9, 4], **RATES}, ON_GPU)
    work(db)
    assert (statuses(db, sweep), set(members)) == (["failed"] * 3 + ["succeeded"] * 3, {3})
    assert read(db, jobs.get, read(db, sweeps.get, sweep).trials[0].job).error.code == "out_of_memory"


def test_one_of_them_can_be_pruned(db, data):
    sweep = post(db, data, {UNITS: [4, 8], RATE: [0.03, 0.04, 1e-6]}, ON_GPU)
    assert drain(db) == [3, 3]
    assert statuses(db, sweep) == ["succeeded"] * 5 + ["pruned"]


def test_cancelling_one_trial_leaves_the_others(db, data, monkeypatch):
    monkeypatch.setattr(recorder, "_REPORT_SECONDS", 0)
    monkeypatch.setattr(recorder, "_MOST_REPORTS_A_SECOND", 1e9)
    sweep = post(db, data, RATES, ON_GPU)
    taken = take(db)
    before_steps(monkeypatch, lambda _, step: step == 1 and write(db, jobs.cancel, taken[1].job, LOCAL))
    trial_batch.run(db, Sweeper(), taken, GPU, Controls())
    assert statuses(db, sweep) == ["succeeded", "cancelled", "succeeded"]
    assert [len(read(db, history.read, claim.job)) for claim in taken] == [3, 0, 3]


def test_a_stopped_worker_hands_each_back_to_resume_alone(db, data, monkeypatch):
    sweep, steps = post(db, data, RATES, ON_GPU), [0]
    before_steps(monkeypatch, lambda _, step: steps.append(step))
    trial_batch.run(db, Sweeper(), take(db), GPU, Controls(stopping=lambda: steps[-1] > 1))
    assert statuses(db, sweep) == ["queued"] * 3
    steps.clear()
    assert drain(db) == [1, 1, 1]
    assert 0 not in steps
    values = [
        [one.value for one in ended.trials] for ended in (read(db, sweeps.get, sweep), swept(db, data, RATES, ON_CPU))
    ]
    assert values[0] == pytest.approx(values[1], rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"average": 0.9, "optimizer": "sgd", "momentum": 0.9}])
def test_a_batch_gives_way_as_one_and_resumes_as_one_to_the_same_end(db, data, monkeypatch, options):
    def outcome(sweep):
        trials = read(db, sweeps.get, sweep).trials
        return [(one.value, [point.train_loss for point in read(db, history.read, one.job)]) for one in trials]

    def hold_up(_, step):
        steps.append(step)
        if statuses(db, sweep) == ["running"] * 3 and step in (
            3,
            5,
        ):  # at the end of an epoch, and in the middle of one
            submit(db, data, BO, **LINEAR)

    base, steps, members = ON_GPU | {"hyperparameters": ON_GPU["hyperparameters"] | options}, [], set()
    monkeypatch.setattr(GpuEngine, "slice_steps", lambda *_: 1)
    unbroken = post(db, data, RATES, base, prune=False)
    work(db)
    db.settings = db.settings.model_copy(update={"turn_seconds": 1e-9})
    sweep = post(db, data, RATES, base, caller=ADA, prune=False)
    before_steps(monkeypatch, hold_up)
    before_steps(monkeypatch, lambda engine, _: members.add(engine.workload.members))
    work(db)
    attempts = {read(db, jobs.get, one.job).attempt for one in read(db, sweeps.get, sweep).trials}
    assert (attempts, members, steps) == ({3}, {3}, list(range(12)))
    assert outcome(sweep) == outcome(unbroken)


def test_trials_too_large_together_train_one_by_one(db, data, monkeypatch):
    def run_out(engine, _):
        if engine.workload.members > 1:
            raise torch.OutOfMemoryError

    before_steps(monkeypatch, run_out)
    sweep = post(db, data, RATES, ON_GPU)
    assert (drain(db), statuses(db, sweep)) == ([3, 1, 1, 1], ["succeeded"] * 3)


def test_trials_with_no_room_to_be_scored_beside_the_others_train_one_by_one(db, data, monkeypatch):
    engines, score = [], answers._answers

    def run_out(*arguments):
        if vars(engines[-1]):  # A closed engine holds nothing.
            raise torch.OutOfMemoryError
        return score(*arguments)

    before_steps(monkeypatch, lambda engine, _: engines.append(engine))
    monkeypatch.setattr(answers, "_answers", run_out)
    sweep = post(db, data, RATES, ON_GPU)
    assert (drain(db), statuses(db, sweep)) == ([3, 1, 1, 1], ["succeeded"] * 3)


def test_leases_last_while_trials_wait_for_their_turn(db, data, monkeypatch):
    sweep, expired = post(db, data, RATES, ON_GPU), []
    taken = take(db)
    write(db, queue.renew, taken, 0)
    renewals, renew = [], queue.renew
    monkeypatch.setattr(trial_batch, "_RENEWALS_A_LEASE", 500)
    monkeypatch.setattr(queue, "renew", lambda *arguments: renewals.append(renew(*arguments)))

    def look(_, step):
        while len(renewals) < 2:
            time.sleep(0.01)
        expired.extend(write(db, queue.expire))

    before_steps(monkeypatch, look)
    trial_batch.run(db, Sweeper(), taken, GPU, Controls())
    assert (expired, statuses(db, sweep)) == ([], ["succeeded"] * 3)


@pytest.mark.parametrize(("fused_flop", "device"), [(0, "cpu"), (1, GPU)])
def test_a_job_that_gains_only_from_fused_steps_stays_on_the_cpu_without_them(
    db, data, monkeypatch, fused_flop, device
):
    monkeypatch.setattr(devices, "checked_gpu", lambda _: (StandIn(), Trust(captures=True, fused_flop=fused_flop)))
    settings = {"epochs": 10_000, "batch_size": 128, "tolerance": 1e9}
    base = {"model": {"type": "mlp", "layers": [{"units": 160}] * 2}, "hyperparameters": settings}
    sweep = post(db, data, {RATE: [0.001]}, base)
    drain(db)
    assert read(db, jobs.get, read(db, sweeps.get, sweep).trials[0].job).device == device
