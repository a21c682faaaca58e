"""Work that blocks, and so runs in a thread or in the pool of processes.

A task takes a `TaskContext` first. None imports the web framework, which would slow the start of each process.
"""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeAlias, TypeVar

from fitd.runtime.settings import Settings
from fitd.store.database import Database
from fitd_app.prediction.cache import ModelCache
from fitd_app.watching.writer import Writer


class TaskContext:
    def __init__(self, settings: Settings, model_cache_bytes: int) -> None:
        self.db = Database(settings)
        self.models = ModelCache(self.db, model_cache_bytes)
        self.writer = Writer(self.db)


Args = ParamSpec("Args")
Result = TypeVar("Result")
Task: TypeAlias = Callable[Concatenate[TaskContext, Args], Result]


def stops_with_its_files(task: Task[Args, Result]) -> Task[Args, Result]:
    """Marks a task that stores nothing and fails once its files are gone, so its request need not wait for its end."""
    vars(task)["stoppable"] = True
    return task
