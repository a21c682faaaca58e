"""Gathers what a process has predicted, as counts and as blocks of a log, until it is stored."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from time import time
from typing import NamedTuple

import numpy as np

from fitd.columns import Array, Columns, take
from fitd.model.trained import Prediction
from fitd.store.resources.logs import ActiveLog, Block
from fitd_app.prediction.cache import LoadedModel
from fitd_app.watching import blocks
from fitd_app.watching.blocks import Call, Sent

MAX_HELD_BYTES = 256 << 20  # of blocks; beyond it, rows are dropped from the log
# Calls are worked on together, as one row costs NumPy's calls and no arithmetic. This many take a millisecond or two.
_MOST_CALLS, _MOST_ROWS, _MOST_CELLS = 256, 1024, 1 << 20
_BLOCK_CELLS = 1 << 18

logger = logging.getLogger("fitd.watching")


class Tally(NamedTuple):
    rows: int
    counts: Array
    until: float


@dataclass(slots=True)
class _Waiting:
    loaded: LoadedModel
    log: ActiveLog | None
    room: int  # in rows
    calls: list[Call] = field(default_factory=list)


@dataclass
class Recorded:
    tallies: dict[str, Tally] = field(default_factory=dict)  # by model
    blocks: list[Block] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)  # rows, by log
    held_bytes: int = 0

    def __bool__(self) -> bool:
        return bool(self.tallies or self.blocks or self.dropped)

    def add(self, later: "Recorded") -> None:
        for model, tally in later.tallies.items():
            if earlier := self.tallies.get(model):
                tally = Tally(earlier.rows + tally.rows, earlier.counts + tally.counts, max(earlier.until, tally.until))
            self.tallies[model] = tally
        for block in later.blocks:
            if self.held_bytes + block.size > MAX_HELD_BYTES:
                self.dropped[block.log] += block.rows
            else:
                self.blocks.append(block)
                self.held_bytes += block.size
        self.dropped.update(later.dropped)


class Recorder:
    """Thread-safe. Nothing that goes wrong here fails a prediction."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, ActiveLog | None], _Waiting] = {}
        self._recorded, self._lock = Recorded(), threading.Lock()

    def record(
        self, loaded: LoadedModel, log: ActiveLog | None, columns: Columns, prediction: Prediction, sent: Sent
    ) -> None:
        if not (rows := len(prediction.predictions)) or not (log or loaded.model.description.answered):
            return
        call = Call(columns, prediction.decoded, prediction.predictions, sent if log else [], time())
        key = loaded.id, log
        with self._lock:
            if (waiting := self._waiting.get(key)) is None:
                room = min(_MOST_ROWS, _MOST_CELLS // (loaded.cells_per_row + loaded.values_per_row))
                waiting = self._waiting[key] = _Waiting(loaded, log, room)
            waiting.calls.append(call)
            waiting.room -= rows
            if waiting.room > 0 and len(waiting.calls) < _MOST_CALLS:
                return
            del self._waiting[key]
        self.add(_worked_out(waiting))

    def add(self, recorded: Recorded) -> None:
        with self._lock:
            self._recorded.add(recorded)

    def take(self) -> Recorded:
        """All since the last call."""
        with self._lock:
            recorded, waiting, self._recorded, self._waiting = self._recorded, self._waiting, Recorded(), {}
        for one in waiting.values():
            recorded.add(_worked_out(one))
        return recorded


class Watch(NamedTuple):
    """What a ref stands for just now, and where its predictions are recorded."""

    model_id: str
    log: ActiveLog | None
    recorder: Recorder


def _worked_out(waiting: _Waiting) -> Recorded:
    loaded, calls, done = waiting.loaded, waiting.calls, Recorded()
    decoded = np.concatenate([call.decoded for call in calls])
    try:
        if (binning := loaded.model.binning).size:
            counts = binning.count([call.columns for call in calls], decoded)
            done.tallies[loaded.id] = Tally(len(decoded), counts, calls[-1].time)
        if waiting.log:
            done.blocks = [blocks.of_calls(waiting.log, loaded.id, loaded.model, part) for part in _in_blocks(waiting)]
    except Exception:
        _report_once(loaded.id)
        if waiting.log:
            done.dropped[waiting.log.id] = len(decoded)
    return done


def _in_blocks(waiting: _Waiting) -> Iterator[list[Call]]:
    """Only the last call can be large, and no block may hold the database's write lock for long."""
    *earlier, last = waiting.calls
    step = max(1, _BLOCK_CELLS // (waiting.loaded.cells_per_row + waiting.loaded.values_per_row))
    if len(last.decoded) <= step:
        yield waiting.calls
        return
    if earlier:
        yield earlier
    named = blocks.named_columns(last.sent)
    for start in range(0, len(last.decoded), step):
        rows = slice(start, start + step)
        sent = blocks.some_rows(named, rows)
        yield [Call(take(last.columns, rows), last.decoded[rows], last.labels[rows], sent, last.time)]


@lru_cache(maxsize=64)
def _report_once(model_id: str) -> None:
    logger.exception("Some predictions of %s could not be recorded", model_id)
