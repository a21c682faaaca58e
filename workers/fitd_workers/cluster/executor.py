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

# How long new tasks keep off a node that has failed one. Ray would choose it again, as it has an idle process.
_AVOID_SECONDS = 60.0


class RayExecutor(BaseSupervisor[RayTask]):
    def __init__(self, settings: Settings, options: RayOptions) -> None:
        """It joins the cluster, and Ray then takes over SIGTERM: set a handler afterwards."""
        ray_cluster.connect(options.address)
        super().__init__(settings.model_copy(update={"admin_token": None}))
        self._options = options
        self._listener = self._db.listen("fitd_queued")
        self._failed: list[RayTask] = []  # Counted for a while, or a broken node would be retried at once.
        # When each node last failed a task. None stands for a node that could not even say which it is.
        self._broke_at: dict[str | None, float] = {}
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
        crashed = [task for task in self._remove_dead() if task.crash()]
        self._failed = [task for task in self._failed + crashed if monotonic() - task.started_at < RESTART_SECONDS]
        # A crash in the middle of a job may be that job's doing.
        for task in [task for task in crashed if not task.claim] + [task for task in self._children if task.disk_fault]:
            self._broke_at[task.node] = monotonic()
        self._broke_at = {node: at for node, at in self._broke_at.items() if monotonic() - at < _AVOID_SECONDS}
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
        gpus = 0 if device == "cpu" else self._options.gpus
        tasks = [task for task in (*self._children, *self._failed) if task.worker.device == device]
        free = [task for task in tasks if task in self._failed or not (task.claim or task.disk_fault)]
        avoided = self._avoided_nodes(gpus) if jobs else set()
        for _ in range(min(jobs - len(free), self._options.max_tasks - len(tasks))):
            config = TaskConfig(new_id("w"), device, self._options.cpus, self._db.settings)
            self._children.append(RayTask(config, gpus, spread=None in self._broke_at, avoids=avoided))
        for index, task in enumerate(free):
            # The autoscaler would start a node for a spare task, or for one that avoids a node which may work again.
            if not task.placed and (index >= jobs or task.avoids - avoided):
                task.kill()  # A gentle cancel could break off an import, in a process that Ray then uses again.

    def _avoided_nodes(self, gpus: float) -> set[str]:
        """Those that have lately failed a task. If all have, the one that did so longest ago is tried again."""
        if not self._broke_at:
            return set()
        fitting = ray_cluster.nodes_with(self._options.cpus, gpus)
        broken = sorted((node for node in fitting if node in self._broke_at), key=self._broke_at.__getitem__)
        return set(broken[1:] if len(broken) == len(fitting) else broken)
