"""Real worker processes that misbehave in ways that real training does only by chance."""

import psutil
import pytest

from fitd.store.resources import jobs, workers
from fitd.store.resources.ownership import LOCAL
from fitd_workers.supervisor.local import LocalSupervisor
from tests.service import eventually, is_running
from tests.store.samples import job, read, write

pytestmark = pytest.mark.parametrize("database_env", ["sqlite"], indirect=True)

SABOTAGE = """
import ctypes, os, signal, sys, time

def run(assignment, monitor, _):
    how = assignment.spec.tags["how"]
    if how == "segfault":
        ctypes.string_at(0)
    if how == "pause while writing":
        with monitor._db.write():
            os.kill(os.getpid(), signal.SIGSTOP)
    time.sleep(600)

if "fitd_workers" in sys.orig_argv:
    from fitd_workers.runner import job, warming

    job.train, warming.warm_up, warming.awaits_caching = run, lambda: None, lambda _: False
"""


@pytest.fixture
def supervisor(db, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SABOTAGE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)  # for any core dump
    monkeypatch.setattr("fitd_workers.supervisor.base._STOP_SECONDS", 0.2)
    return LocalSupervisor(db.settings.model_copy(update={"lease_seconds": 1}), 1, "cpu")


def runner_of(db, made):
    return psutil.Process(eventually(lambda: [one.pid for one in read(db, workers.live) if one.job == made.id], 60)[0])


def test_a_worker_stuck_in_one_call_keeps_its_lease_and_is_replaced_on_cancel(db, supervisor):
    first, second = (job(db, tags={"how": "hang"}) for _ in range(2))
    with supervisor:
        stuck = runner_of(db, first)
        with pytest.raises(psutil.TimeoutExpired):
            stuck.wait(2.5)
        assert read(db, jobs.get, first.id).attempt == 1
        write(db, jobs.cancel, first.id, LOCAL)
        replacement = runner_of(db, second)
        assert not is_running(stuck)
    assert not is_running(replacement)
    assert (read(db, jobs.get, second.id).status, read(db, workers.live)) == ("queued", [])


def test_a_segfault_is_named(db, supervisor):
    made = job(db, tags={"how": "segfault"})
    with supervisor:
        assert "Segmentation fault" in eventually(lambda: read(db, jobs.get, made.id).error, 60).message


def test_a_worker_paused_with_the_write_lock_is_replaced(db, supervisor):
    made = job(db, tags={"how": "pause while writing"})
    with supervisor:
        eventually(lambda: read(db, jobs.get, made.id).attempt == 2, 60)
