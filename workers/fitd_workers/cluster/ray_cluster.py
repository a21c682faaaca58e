"""All that fitd asks of Ray."""

import logging
import os
from collections.abc import Iterator
from importlib import import_module
from time import monotonic
from typing import Any

from fitd.errors import FitdError, Unavailable
from fitd.specs.job import Worker
from fitd.store.queue import Claim
from fitd_workers.cluster.ray_task import NodeDiskFailed, TaskConfig, take_jobs

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ.setdefault("RAY_DEDUP_LOGS", "0")  # Ray would drop log lines that differ only in their job's id.
_ray: Any = import_module("ray")  # It reads those on import. As Any, mypy passes with or without Ray installed.


def _task(config: TaskConfig) -> Iterator[object]:
    """Its first message is its node's id."""
    yield _ray.get_runtime_context().get_node_id()
    yield from take_jobs(config)


_ON_CPUS = _ray.remote(max_retries=0)(_task)
_ON_A_GPU = _ray.remote(max_retries=0, max_calls=1)(_task)  # A reused process would keep its first GPU's memory.


def connect(address: str) -> None:
    try:
        _ray.init(address=address, logging_level=logging.WARNING)
    except _ray.exceptions.AuthenticationError:
        raise Unavailable(f"The Ray cluster at {address} wants its token; set RAY_AUTH_TOKEN.") from None
    except (ConnectionError, RuntimeError) as error:
        raise Unavailable(f"Cannot join the Ray cluster at {address}: {_one_line(error)}") from None


def disconnect() -> None:
    _ray.shutdown()


def nodes() -> Iterator[tuple[int, bool]]:
    """Each living node's bytes of memory, and whether it has a GPU."""
    for node in _ray.nodes():
        if node["Alive"]:
            offers = node["Resources"]
            yield int(offers.get("memory", 0) + offers.get("object_store_memory", 0)), "GPU" in offers


def nodes_with(cpus: int, gpus: float) -> set[str]:
    """The ids of the living nodes that are large enough for such a task."""
    offers = {node["NodeID"]: node["Resources"] for node in _ray.nodes() if node["Alive"]}
    return {node for node, has in offers.items() if has.get("CPU", 0) >= cpus and has.get("GPU", 0) >= gpus}


class RayTask:
    """One Ray task, as its executor sees it. Until it is `placed` on a node, `worker` has only its id and device."""

    def __init__(self, config: TaskConfig, gpus: float, *, spread: bool, avoids: set[str]) -> None:
        """`avoids` holds the ids of nodes that it must not run on."""
        self.avoids = avoids
        self.node: str | None = None
        self.worker = Worker(id=config.worker, host="a node", pid=0, device=config.device, memory_bytes=0)
        self.claim: Claim | None = None
        self.started_at = monotonic()
        self.placed = self.disk_fault = self._killed = False
        self._failure: Any = None
        function = _ON_A_GPU if gpus else _ON_CPUS
        options = {"name": f"fitd {config.worker}", "num_cpus": config.cpus, "num_gpus": gpus}
        options["scheduling_strategy"] = "SPREAD" if spread else "DEFAULT"
        if avoids:
            options["label_selector"] = {"ray.io/node-id": f"!in({','.join(sorted(avoids))})"}
        self._messages = function.options(**options).remote(config)

    def is_alive(self) -> bool:
        """Also reads the messages that the task has yielded."""
        if self._killed:
            return False
        ended = self.ends_within(0)  # First, so that all it said before its end is read below.
        try:
            self._read_messages()  # An exception that it raised arrives as one of them.
            if ended:
                _ray.get(self._messages.completed())
        except _ray.exceptions.RayError as error:
            self._failure = self._failure or error
        return not ended

    def _read_messages(self) -> None:
        while _ray.wait([self._messages], timeout=0)[0] and (reference := next(self._messages, None)):
            message = _ray.get(reference)
            if isinstance(message, str):
                self.node = message
            elif isinstance(message, Worker):
                self.worker, self.placed = message, True
            elif isinstance(message, NodeDiskFailed):
                self.disk_fault = True
            else:
                self.claim, self.disk_fault = message, False

    def paused_for(self) -> float:
        return 0.0

    def ask_to_stop(self) -> None:
        _ray.cancel(self._messages)

    def ends_within(self, seconds: float) -> bool:
        return bool(_ray.wait([self._messages.completed()], timeout=seconds)[0])

    def kill(self) -> None:
        self._killed = True
        _ray.cancel(self._messages, force=True)

    def crash(self) -> str | None:
        error, place = self._failure, self.worker.host
        if error is None or isinstance(error, _ray.exceptions.TaskCancelledError):
            return None
        if isinstance(error, _ray.exceptions.RayTaskError):
            cause = error.cause
            return f"failed on {place}: {cause.detail if isinstance(cause, FitdError) else _one_line(repr(cause))}"
        if isinstance(error, _ray.exceptions.OutOfMemoryError):
            return f"was killed by Ray, as {place} ran out of memory"
        if isinstance(error, _ray.exceptions.NodeDiedError):
            return f"was lost with its node, {place}"
        return f"died on {place} ({type(error).__name__})"


def _one_line(message: object) -> str:
    return " ".join(str(message).split()).rstrip(".")
