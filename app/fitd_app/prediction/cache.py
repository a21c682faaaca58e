"""The models that one process holds in memory."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from math import prod

from fitd.encoding.target import ClassTarget
from fitd.model import archive
from fitd.model.trained import TrainedModel
from fitd.runtime import machine
from fitd.specs.metrics import Scores
from fitd.store.database import Database
from fitd.store.resources import models

BYTES_BESIDE_WEIGHTS = 100_000  # a model's Python objects, so that tiny models are bounded too
WORK_BESIDE_WEIGHTS = 150_000  # reading a row and writing its answer
# Within all three bounds a prediction holds up the event loop for some tens of milliseconds at most.
MAX_INLINE_WORK = 5 * 10**9  # rows × bytes of weights
MAX_INLINE_CELLS = 2_000_000  # of a request, where a missing array has its full size
MAX_INLINE_VALUES = 300_000  # of an answer
BYTES_PER_VALUE = 20  # a number in JSON


@dataclass(frozen=True, slots=True)
class LoadedModel:
    id: str
    model: TrainedModel
    nbytes: int
    work_per_row: int  # in bytes of weights
    cells_per_row: int  # of a request
    values_per_row: int  # of an answer
    inline_rows: int  # the most that are predicted in the event loop; none if they need embedding

    @classmethod
    def of(cls, model_id: str, model: TrainedModel) -> "LoadedModel":
        cells, target = max(1, sum(prod(schema.shape or ()) for schema in model.schemas)), model.description.target
        nbytes, values = model.nbytes + BYTES_BESIDE_WEIGHTS, len(model.description.targets)
        if isinstance(target, ClassTarget):
            values = len(target.labels) + max(len(str(label)) for label in target.labels) // BYTES_PER_VALUE
            nbytes += sum(_table_bytes(one) for _, one in model.description.metrics or () if isinstance(one, Scores))
        work = model.predictor.work_per_row * model.predictor.dtype().itemsize + WORK_BESIDE_WEIGHTS
        work += sum(one.work_per_row for one in model.encoder.encodings)
        inline_rows = min(MAX_INLINE_WORK // work, MAX_INLINE_CELLS // cells, MAX_INLINE_VALUES // values)
        return cls(model_id, model, nbytes, work, cells, values, 0 if model.encoder.networks else max(1, inline_rows))


def _table_bytes(scores: Scores) -> int:
    cells = len(scores.confusion_cells.rows) if scores.confusion_cells else 0
    return 500 * len(scores.per_class or ()) + 8 * len(scores.confusion_matrix or ()) ** 2 + 80 * cells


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
        model.predictor.warm_up()
        loaded = LoadedModel.of(model_id, model)
        with self._lock:
            if self._loaded.setdefault(model_id, loaded) is loaded:
                self._bytes += loaded.nbytes
            while self._bytes > self._budget and len(self._loaded) > 1:
                self._bytes -= self._loaded.popitem(last=False)[1].nbytes
        return loaded
