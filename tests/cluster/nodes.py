"""A real Ray cluster on this machine, and `fitd worker --ray` on it."""

import os
import subprocess
from contextlib import suppress
from unittest.mock import patch

import psutil

from tests.cluster import isolation
from tests.service import FITD, eventually


class Nodes:
    def __init__(self, folder):
        assert isolation.holds()
        from ray.cluster_utils import Cluster

        self.folder, self.cluster, self.by_name = folder, Cluster(), {}

    def add(self, name, **options):
        """With one CPU, and a data folder of its own."""
        with patch.dict(os.environ, FITD_DATA_DIR=str(self.folder / name)):
            self.by_name[name] = self.cluster.add_node(num_cpus=1, include_dashboard=False, **options)

    def processes(self, name):
        (raylet,) = self.by_name[name].all_processes["raylet"]
        process = psutil.Process(raylet.process.pid)
        return [process, *process.children(recursive=True)]

    def name_of(self, worker):
        return next(name for name in self.by_name if worker["pid"] in [one.pid for one in self.processes(name)])

    def kill(self, name):
        """All of it at once, as when its machine is gone."""
        for process in self.processes(name):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.cluster.remove_node(self.by_name.pop(name), allow_graceful=False)

    def cached(self, name):
        return [path.name for path in (self.folder / name).glob("cache/*/ds_*")]

    def used(self, resource):
        return sum(usage.used for usage in self._status().cluster_resource_usage if usage.resource_name == resource)

    def wanted(self):
        """What the autoscaler sees waiting: (CPUs, GPUs) of a task, and how many such tasks."""
        demands = self._status().resource_demands.ray_task_actor_demand
        shapes = [shape for demand in demands for shape in demand.bundles_by_count if shape.count]
        return {(shape.bundle["CPU"], shape.bundle.get("GPU", 0)): shape.count for shape in shapes}

    def _status(self):
        from ray.autoscaler.v2.sdk import get_cluster_status

        return get_cluster_status(self.cluster.address)

    def close(self):
        for name in reversed(list(self.by_name)):
            self.kill(name)
        self.cluster.shutdown()


class Executor:
    def __init__(self, service, nodes, *options):
        self.log = service.folder / "executor.log"
        command = [FITD, "worker", "--ray", nodes.cluster.address, *options]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, env=service.env, stdout=log, stderr=log)

        def is_listed():
            assert self.is_running(), self.log.read_text()
            return self.process.pid in [worker["pid"] for worker in service.get("/v1/workers")["items"]]

        try:
            eventually(is_listed, 90)
        except BaseException:
            self.kill()
            raise

    def is_running(self):
        return self.process.poll() is None

    def kill(self):
        self.process.kill()
        self.process.wait()
