"""What one process reads from: the database, and the models that it has loaded."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from math import prod

from fitd.model import archive
from fitd.model.trained import TrainedModel
from fitd.runtime import machine
from fitd.runtime.settings import Settings
from fitd.store.database import Database
from fitd.store.resources import models

MAX_CACHED_BYTES = 1 << 30
BYTES_BESIDE_WEIGHTS = 100_000  # a model's Python objects, so that tiny models are bounded too
WORK_BESIDE_WEIGHTS = 150_000  # reading a row and writing its answer


@dataclass(frozen=True, slots=True)
class Loaded:
    id: str
    model: TrainedModel
    nbytes: int
    work: int  # for one row, in bytes of weights
    cells: int  # in one row of a request


class Library:
    """Models are immutable, so a cached one is never stale; whether it still exists is for the caller to ask."""

    def __init__(self, settings: Settings, cached_bytes: int = MAX_CACHED_BYTES) -> None:
        self.db = Database(settings)
        self._budget = min(cached_bytes, machine.memory_bytes() // 8)
        self._loaded: OrderedDict[str, Loaded] = OrderedDict()  # the most recently used last
        self._bytes = 0
        self._lock = threading.Lock()

    def cached(self, model_id: str) -> Loaded | None:
        with self._lock:
            if loaded := self._loaded.get(model_id):
                self._loaded.move_to_end(model_id)
            return loaded

    def load(self, model_id: str) -> Loaded:
        if loaded := self.cached(model_id):
            return loaded
        with self.db.read() as connection:
            model = archive.load(models.archive(connection, model_id))
        cells = sum(prod(schema.shape or ()) for schema in model.schemas)
        nbytes, work = model.nbytes + BYTES_BESIDE_WEIGHTS, model.weight_bytes + WORK_BESIDE_WEIGHTS
        loaded = Loaded(model_id, model, nbytes, work, max(cells, 1))
        with self._lock:
            if self._loaded.setdefault(model_id, loaded) is loaded:
                self._bytes += loaded.nbytes
            while self._bytes > self._budget and len(self._loaded) > 1:
                self._bytes -= self._loaded.popitem(last=False)[1].nbytes
        return loaded
