"""One attempt in this process, on a real database, with a script in place of training."""

import errno
import os
import shutil
from contextlib import contextmanager

import pytest

from fitd.errors import JobFailure, StorageFull
from fitd.families.base import Cost
from fitd.store import blobs, cache, queue
from fitd.store.resources import history, jobs, models
from fitd.store.resources.ownership import LOCAL
from fitd_workers.runner import job as runner
from fitd_workers.runner import recorder, worker
from fitd_workers.runner.attempt import Attempt
from fitd_workers.runner.recorder import Controls
from fitd_workers.sweeps.sweeper import Sweeper
from fitd_workers.training.data import Outcome
from tests.store.samples import SUMMARY, claim, dataset, job, points, progress, read, write

EMPTY_ZIP = b"PK\x05\x06" + bytes(18)
OUTCOME = Outcome(EMPTY_ZIP, SUMMARY, SUMMARY.metrics, [], "kernel", "epochs", 0.1)


@pytest.fixture
def run(db, monkeypatch):
    monkeypatch.setattr(recorder, "_REPORT_SECONDS", 0)
    monkeypatch.setattr(recorder, "_RETRY_SECONDS", 0)

    def run_next(script, device="cpu", **controls):
        monkeypatch.setattr(runner, "train", lambda assignment, monitor, _: script(assignment, monitor))
        held = claim(db, device=device)
        runner.run(Attempt(db, held, device, Controls(**controls)))
        return read(db, jobs.get, held.job)

    return run_next


def train(monitor, first, last):
    for point in points(first, last):
        monitor.epoch(point)
        monitor.poll(lambda point=point: f"at {point.epoch}".encode())
    return OUTCOME


def test_progress_shows_while_the_job_runs(db, run):
    made = job(db, hyperparameters={"epochs": 10})

    def script(_, monitor):
        train(monitor, 1, 4)
        assert read(db, history.read, made.id) == points(1, 4)
        shown = read(db, jobs.get, made.id).progress.model_dump(exclude_none=True)
        assert shown == {"epoch": 4, "epochs": 10, "fit": 1, "fits": 1, "share": 0.4, "eta_seconds": 6}
        return train(monitor, 5, 10)

    assert run(script).progress.model_dump(exclude_none=True) == {"epoch": 10, "epochs": 10, "eta_seconds": 0}


def test_progress_counts_the_folds_and_the_refit(db, run):
    made, shown = job(db, hyperparameters={"epochs": 10}), []

    def script(_, monitor):
        for number, planned, finished in ((1, 10, 10), (2, 10, 5), (3, 10, 0), (4, 8, 6)):
            monitor.begin_fit(number, 4, planned)
            for point in points(1, finished):
                (monitor.epoch if number == 1 else monitor.later_epoch)(point)
            monitor.poll(lambda: b"state")
            now = read(db, jobs.get, made.id).progress
            shown.append((now.epoch, now.fit, now.share, now.eta_seconds))
        return OUTCOME

    run(script)
    assert shown == [(10, 1, 0.25, 30), (10, 2, 0.375, 25), (10, 3, 0.5, 20), (10, 4, 0.9375, 2)]
    assert read(db, history.read, made.id) == points(1, 10)


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (JobFailure("It diverged.", code="diverged"), "diverged"),
        (MemoryError(), "out_of_memory"),
        (KeyError("secret"), "internal_error"),
    ],
)
def test_a_failure_keeps_its_history_and_trace_and_gives_a_plain_reason(db, run, caplog, error, code):
    made = job(db)

    def script(assignment, monitor):
        monitor.artifact("trace", b"trace")
        monitor.epoch(*points(1, 1))
        raise error

    ended = run(script)
    assert (ended.status, ended.error.code, "secret" in ended.error.message) == ("failed", code, False)
    assert (read(db, history.read, made.id), read(db, jobs.artifact, made.id, "trace")) == (points(1, 1), b"trace")
    assert ("Traceback" in caplog.text) == (code == "internal_error")


def test_stopping_hands_the_job_back_with_a_checkpoint(db, run):
    made, stop = job(db), []

    def script(_, monitor):
        train(monitor, 1, 2)
        stop.append(True)
        monitor.poll()  # No snapshot can be taken here, so it waits for the next.
        return train(monitor, 3, 9)

    assert run(script, stopping=lambda: bool(stop)).status == "queued"
    assert (read(db, history.read, made.id), read(db, blobs.read, made.id, "checkpoint")) == (points(1, 3), b"at 3")


def test_a_checkpoint_that_cannot_be_read_means_starting_over(db, run):
    made, held = job(db), claim(db)
    progress(db, held, 1, 5, checkpoint=b"from another release")
    write(db, queue.hand_back, held)

    def script(assignment, monitor):
        if assignment.checkpoint:
            raise ValueError("unreadable")
        return train(monitor, 1, 3)

    assert (run(script).status, read(db, history.read, made.id)) == ("succeeded", points(1, 3))


def test_a_cache_that_is_deleted_costs_neither_the_job_nor_its_checkpoint(db, run):
    made, held = job(db), claim(db)
    progress(db, held, 1, 2, checkpoint=b"at 2")
    write(db, queue.hand_back, held)

    def script(assignment, monitor):
        assert (assignment.table.read_bytes(), assignment.checkpoint) == (b"table", b"at 2")
        return train(monitor, 3, 4)

    for _ in range(queue.MOST_CRASHES):
        assert run(lambda *given: shutil.rmtree(db.cache_folder) or script(*given)).status == "queued"
    assert (run(script).status, read(db, history.read, made.id)) == ("succeeded", points(1, 4))


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.EACCES, errno.EIO])
def test_a_worker_that_cannot_fetch_the_dataset_hands_the_job_on_and_rests(db, run, monkeypatch, caplog, code):
    made = job(db)

    def refuse(_):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as broken:
        broken.setattr(cache.os, "fsync", refuse)
        assert not runner.run(Attempt(db, claim(db)))
    assert (read(db, jobs.get, made.id).status, "disk failed it" in caplog.text) == ("queued", True)
    assert run(lambda _, monitor: train(monitor, 1, 2)).status == "succeeded"


def test_a_dataset_that_the_disk_cannot_hold_does_not_hold_up_the_queue(db, run):
    large = dataset(db)
    first, _, other = job(db, large), job(db, large), job(db)

    def overflow(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert run(overflow).status == "queued"
    assert [worker.next_claim(db, Sweeper(), "w", "cpu").job for _ in range(2)] == [other.id, first.id]


def test_cancel_stops_training_at_the_next_poll(db, run):
    made, went_on = job(db), []

    def script(_, monitor):
        write(db, jobs.cancel, made.id, LOCAL)
        monitor.poll()
        went_on.append(True)

    assert (run(script).status, went_on) == ("cancelled", [])


@pytest.mark.parametrize("committed", [False, True])
def test_writes_that_fail_or_only_seem_to_lose_and_double_nothing(db, run, monkeypatch, committed):
    made, real_write, failing = job(db), db.write, iter([False, False, True, True, False, True, True])

    @contextmanager
    def unreliable():
        fails = next(failing, False)
        with real_write() as connection:
            yield connection
            if fails and not committed:
                raise StorageFull("Full.")
        if fails:
            raise StorageFull("Full.")

    monkeypatch.setattr(db, "write", unreliable)
    assert run(lambda _, monitor: train(monitor, 1, 5)).status == "succeeded"
    assert (read(db, history.read, made.id), len(read(db, models.page, limit=9).items)) == (points(1, 5), 1)


@pytest.mark.parametrize(
    ("spec", "needs_fusing", "fuses", "device"),
    [
        ({"device": "cuda"}, True, False, "cuda:1"),
        ({"gpu_saving": 5}, False, False, "cuda:1"),
        ({"gpu_saving": 5}, True, True, "cuda:1"),
        ({"gpu_saving": 5}, True, False, "cpu"),
        ({}, False, True, "cpu"),
    ],
)
def test_a_gpu_worker_runs_cpu_jobs_on_the_cpu(db, run, monkeypatch, spec, needs_fusing, fuses, device):
    monkeypatch.setattr("fitd_workers.runner.attempt.cost_of", lambda *_: Cost(0, needs_fused_steps=needs_fusing))
    monkeypatch.setattr("fitd_workers.trainers.gradient.engines.cuda.devices.fuses", lambda _: fuses)
    job(db, **spec)
    given = []
    ended = run(lambda assignment, _: given.append(assignment.device) or OUTCOME, device="cuda:1")
    assert (given, ended.device) == ([device], device)
