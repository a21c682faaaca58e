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
from fitd_workers.cluster.options import RayOptions
from fitd_workers.cluster.ray_cluster import RayTask
from fitd_workers.cluster.ray_task import TaskConfig
from fitd_workers.supervisor.base import RESTART_SECONDS, BaseSupervisor
from fitd_workers.supervisor.local import local_worker

log = logging.getLogger("fitd.supervisor")

_SPREAD_SECONDS = 60.0  # to spread tasks after a node has failed one. Ray would otherwise choose it again.


class RayExecutor(BaseSupervisor[RayTask]):
    def __init__(self, settings: Settings, options: RayOptions) -> None:
        """It joins the cluster, and Ray then takes over SIGTERM: set a handler afterwards."""
        ray_cluster.connect(options.address)
        super().__init__(settings.model_copy(update={"admin_token": None}))
        self._options = options
        self._listener = self._db.listen("fitd_queued")
        self._failed: list[RayTask] = []  # Counted for a while, or a broken node would be retried at once.
        self._spread_until = 0.0
        self._self_entry = local_worker(new_id("w"), os.getpid(), "cpu")
        log.info("%s runs jobs on the Ray cluster at %s", self._self_entry.id, options.address)

    def _close(self) -> None:
        self._listener.close()
        ray_cluster.disconnect()
        with suppress(*OUTAGES), self._db.write() as connection:
            workers.report(connection, [], [self._self_entry.id], 0)

    def _pause(self, seconds: float) -> None:
        self._listener.wait(seconds, self._interrupt)

    def _tick(self) -> None:
        unplaced = [task for task in self._children if not task.placed]
        self._failed += [task for task in self._remove_dead() if task.crash()]
        self._failed = [task for task in self._failed if monotonic() - task.started_at < RESTART_SECONDS]
        if self._failed or any(task.disk_fault for task in self._children):
            self._spread_until = monotonic() + _SPREAD_SECONDS
        if any(task.placed for task in unplaced):
            self._heartbeat.note_start()
        if self._heartbeat.is_due():
            self._advertise_nodes()
            self._heartbeat.beat([task for task in self._children if task.placed], also=[self._self_entry])
        self._check_claims()
        with self._db.read() as connection:
            waiting = queue.demand(connection, self._options.max_tasks)
        for device, jobs in self._options.by_device(waiting).items():
            self._scale(device, jobs)

    def _advertise_nodes(self) -> None:
        """List the executor as a worker as large as the largest node, since jobs are admitted by the listed workers."""
        for memory_bytes, has_gpu in ray_cluster.nodes():  # One that has left still counts: it may come back.
            device = "cuda" if has_gpu and self._options.device != "cpu" else self._self_entry.device
            most = max(memory_bytes, self._self_entry.memory_bytes)
            self._self_entry = self._self_entry.model_copy(update={"device": device, "memory_bytes": most})

    def _scale(self, device: str, jobs: int) -> None:
        """Start or cancel tasks, so that there is one idle task for each waiting job."""
        tasks = [task for task in (*self._children, *self._failed) if task.worker.device == device]
        free = [task for task in tasks if task in self._failed or not (task.claim or task.disk_fault)]
        for _ in range(min(jobs - len(free), self._options.max_tasks - len(tasks))):
            config = TaskConfig(new_id("w"), device, self._options.cpus, self._db.settings)
            gpus = 0 if device == "cpu" else self._options.gpus
            self._children.append(RayTask(config, gpus, spread=monotonic() < self._spread_until))
        for task in free[jobs:]:
            if not task.placed:  # Or the autoscaler would start a node for it.
                task.kill()  # A gentle cancel could break off an import, in a process that Ray then uses again.
