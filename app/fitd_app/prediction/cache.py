"""The models that one process holds in memory."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from math import prod

from fitd.model import archive
from fitd.model.trained import TrainedModel
from fitd.runtime import machine
from fitd.store.database import Database
from fitd.store.resources import models

BYTES_BESIDE_WEIGHTS = 100_000  # a model's Python objects, so that tiny models are bounded too
WORK_BESIDE_WEIGHTS = 150_000  # reading a row and writing its answer


@dataclass(frozen=True, slots=True)
class LoadedModel:
    id: str
    model: TrainedModel
    nbytes: int
    work_per_row: int  # in bytes of weights
    cells_per_row: int  # of a request


class ModelCache:
    """Models are immutable, so a cached one is never stale; whether it still exists is for the caller to ask."""

    def __init__(self, db: Database, max_bytes: int) -> None:
        self._db = db
        self._budget = min(max_bytes, machine.memory_bytes() // 8)
        self._loaded: OrderedDict[str, LoadedModel] = OrderedDict()  # the most recently used last
        self._bytes = 0
        self._lock = threading.Lock()

    def cached(self, model_id: str) -> LoadedModel | None:
        with self._lock:
            if loaded := self._loaded.get(model_id):
                self._loaded.move_to_end(model_id)
            return loaded

    def load(self, model_id: str) -> LoadedModel:
        if loaded := self.cached(model_id):
            return loaded
        with self._db.read() as connection:
            model = archive.load(models.archive(connection, model_id))
        cells = sum(prod(schema.shape or ()) for schema in model.schemas)
        nbytes, work = (
            model.nbytes + BYTES_BESIDE_WEIGHTS,
            model.predictor.work_per_row * model.predictor.dtype().itemsize + WORK_BESIDE_WEIGHTS,
        )
        loaded = LoadedModel(model_id, model, nbytes, work, max(cells, 1))
        with self._lock:
            if self._loaded.setdefault(model_id, loaded) is loaded:
                self._bytes += loaded.nbytes
            while self._bytes > self._budget and len(self._loaded) > 1:
                self._bytes -= self._loaded.popitem(last=False)[1].nbytes
        return loaded
