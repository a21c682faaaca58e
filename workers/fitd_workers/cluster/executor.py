"""Asks Ray for one task for each job that waits, and supervises those tasks."""

import logging
import os
from contextlib import suppress
from time import monotonic

from fitd.runtime.settings import Settings
from fitd.store import queue
from fitd.store.database.outages import OUTAGES
from fitd.store.refs import new_id
from fitd.store.resources import workers
from fitd_workers.cluster import ray_cluster
from fitd_workers.cluster.ray_cluster import Task
from fitd_workers.cluster.ray_task import Orders
from fitd_workers.cluster.request import Request
from fitd_workers.supervisor.child import worker_here
from fitd_workers.supervisor.supervision import LEAST_LIFE_SECONDS, Supervision

log = logging.getLogger("fitd.supervisor")

_SPREAD_SECONDS = 60.0  # after a node has failed a task. Ray would otherwise choose the same node again and again.


class Executor(Supervision[Task]):
    def __init__(self, settings: Settings, request: Request) -> None:
        """It joins the cluster, and Ray then takes over SIGTERM: set a handler afterwards."""
        ray_cluster.connect(request.address)
        super().__init__(settings.model_copy(update={"admin_token": None}))
        self._request = request
        self._listener = self._db.listen("fitd_queued")
        self._failed: list[Task] = []  # They keep their places for a while, or a broken node would be tried at once.
        self._spread_until = 0.0
        self._own = worker_here(new_id("w"), os.getpid(), "cpu")
        log.info("%s runs jobs on the Ray cluster at %s", self._own.id, request.address)

    def _close(self) -> None:
        self._listener.close()
        ray_cluster.disconnect()
        with suppress(*OUTAGES), self._db.write() as connection:
            workers.report(connection, [], [self._own.id], 0)

    def _pause(self, seconds: float) -> None:
        self._listener.wait(seconds, self._interrupt)

    def _tick(self) -> None:
        unplaced = [task for task in self._children if not task.placed]
        self._failed += [task for task in self._bury_the_dead() if task.crash()]
        self._failed = [task for task in self._failed if monotonic() - task.started_at < LEAST_LIFE_SECONDS]
        if self._failed or any(task.unfit for task in self._children):
            self._spread_until = monotonic() + _SPREAD_SECONDS
        if any(task.placed for task in unplaced):
            self._heartbeat.note_start()
        if self._heartbeat.is_due():
            self._stand_for_the_nodes()
            self._heartbeat.beat([task for task in self._children if task.placed], also=[self._own])
        self._check_claims()
        with self._db.read() as connection:
            waiting = queue.demand(connection, self._request.most)
        for device, jobs in self._request.by_device(waiting).items():
            self._match(device, jobs)

    def _stand_for_the_nodes(self) -> None:
        """A job is checked against the listed workers when it is posted, and no task may be running then."""
        for memory_bytes, has_gpu in ray_cluster.nodes():  # One that has left counts still: it may be started again.
            device = "cuda" if has_gpu and self._request.device != "cpu" else self._own.device
            most = max(memory_bytes, self._own.memory_bytes)
            self._own = self._own.model_copy(update={"device": device, "memory_bytes": most})

    def _match(self, device: str, jobs: int) -> None:
        """Leave as many tasks without a job as there are jobs without a task."""
        tasks = [task for task in (*self._children, *self._failed) if task.worker.device == device]
        free = [task for task in tasks if task in self._failed or not (task.claim or task.unfit)]
        for _ in range(min(jobs - len(free), self._request.most - len(tasks))):
            orders = Orders(new_id("w"), device, self._request.cpus, self._db.settings)
            gpus = 0 if device == "cpu" else self._request.gpus
            self._children.append(Task(orders, gpus, spread=monotonic() < self._spread_until))
        for task in free[jobs:]:
            if not task.placed:  # Or the autoscaler would start a node for it.
                task.kill()  # A gentle cancel could break off an import, in a process that Ray then uses again.
