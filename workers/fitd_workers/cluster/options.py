"""The options of `fitd worker --ray`. All of them are checked before Ray is loaded."""

import os
import re
from dataclasses import dataclass
from importlib.util import find_spec

from fitd.errors import InvalidInput, quoted
from fitd.runtime.settings import Settings

_TASKS_GPU = "cuda:0"  # Ray shows a task only the GPU that it has a share of.


@dataclass(frozen=True)
class RayOptions:
    address: str
    device: str
    max_tasks: int  # on CPUs, and as many again on GPUs, so that tasks that wait for a GPU do not block the others
    cpus: int  # per task
    gpus: float  # per GPU task

    def by_device(self, waiting: dict[bool, int]) -> dict[str, int]:
        """The jobs for each kind of task, from the counts by whether they need a GPU."""
        if self.device == "cuda":
            return {_TASKS_GPU: waiting[True] + waiting[False]}
        return {"cpu": waiting[False], _TASKS_GPU: waiting[True] if self.device == "auto" else 0}

    def check(self, settings: Settings) -> None:
        # Given "local" or nothing, `ray.init` would start a cluster. For "auto" it takes RAY_ADDRESS if that is set.
        address = (self.address == "auto" and os.environ.get("RAY_ADDRESS")) or self.address
        if not re.fullmatch(r"auto|([\w.-]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}", address):
            raise InvalidInput(
                f"The Ray address {quoted(address)} is not auto or the head's HOST:PORT; "
                "start a cluster with `ray start`, and run this on one of its nodes."
            )
        if self.device not in ("auto", "cpu", "cuda"):
            raise InvalidInput(
                f"With --ray the device is auto, cpu or cuda, not {quoted(self.device)}: Ray picks GPUs."
            )
        if not settings.database_url:
            raise InvalidInput(
                "--ray needs Postgres, as other machines cannot share SQLite's file; "
                "set FITD_DATABASE_URL to a URL that every node can reach."
            )
        if not find_spec("ray"):
            raise InvalidInput(
                "--ray needs Ray, here and on every node; in fitd's source folder, run `pip install '.[ray]'`."
            )
