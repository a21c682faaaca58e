"""A model's drift; and a log's outcomes, its performance, and its joined rows as a dataset."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Row

from fitd.data.parsing.values import CellReader
from fitd.data.parsing.words import Unreadable
from fitd.encoding.target import ClassTarget
from fitd.errors import InvalidInput, NotFound, quoted
from fitd.model import drift
from fitd.model.trained import TrainedModel
from fitd.specs.dataset import Column, DatasetOptions
from fitd.specs.watching import AddedOutcomes, Drift, Performance, PeriodLength
from fitd.store import cache
from fitd.store.resources import datasets, idempotency, logs, models, traffic
from fitd.store.resources.idempotency import Key
from fitd.store.resources.ownership import Caller
from fitd_app.prediction.cache import LoadedModel
from fitd_app.tasks import TaskContext, uploads
from fitd_app.watching import blocks, joining, outcomes
from fitd_app.watching import performance as scoring


def live_drift(context: TaskContext, model_id: str, since: float) -> Drift:
    drift.check_watchable(model_id, model := context.models.load(model_id).model)
    with context.db.read() as connection:
        rows, counts = traffic.total(connection, model_id, since, model.binning.size)
    return drift.judge(model_id, model, rows, counts).model_copy(update={"since": datetime.fromtimestamp(since, UTC)})


def dataset_drift(context: TaskContext, model_id: str, dataset_ref: str) -> Drift:
    drift.check_watchable(model_id, model := context.models.load(model_id).model)
    with context.db.read() as connection:
        dataset = datasets.get(connection, dataset_ref)
    return drift.judge(model_id, model, *drift.count_dataset(model, dataset, cache.table(context.db, dataset.id)))


def add_outcomes(
    context: TaskContext,
    alias: str,
    caller: Caller,
    key: Key | None,
    time: float,
    source: Path,
    upload: tuple[str, DatasetOptions] | None,
) -> AddedOutcomes:
    """All or none. `upload` holds a file's name and options; without it, `source` is a JSON body."""
    log, loaded = _open(context, alias, caller)
    active = logs.ActiveLog(log.id, log.key)
    if upload:
        found, warnings = outcomes.from_file(source, *upload, active, loaded.model, time)
    else:
        found, warnings = outcomes.from_json(source, active, loaded.model, time)
    if key:
        with source.open("rb") as file:
            key = replace(key, fingerprint=hashlib.file_digest(file, "sha256").hexdigest())

    def add() -> str:
        logs.add(connection, log.id, found)
        return alias

    with context.db.write() as connection:
        idempotency.once(connection, key, add)
    return AddedOutcomes(rows=sum(one.rows for one in found), warnings=warnings)


def performance(context: TaskContext, alias: str, since: float, period: PeriodLength) -> Performance:
    log, loaded = _open(context, alias)
    parts, unmatched = _join(context, log, loaded.model, since)
    metrics = {}
    with context.db.read() as connection:
        for model_id in {loaded.id, *(one.model for one in parts)}:
            with suppress(NotFound):
                metrics[model_id] = models.get(connection, model_id).metrics
    return scoring.performance(loaded.id, loaded.model, parts, unmatched, metrics, period)


def dataset_from_log(
    context: TaskContext, new: uploads.NewDataset, alias: str, name: str | None, since: float, folder: Path
) -> str:
    """The new dataset's id. Its columns are read as the alias's model reads them."""
    if new.key:  # The rows are left out of its fingerprint, as a retry may find more.
        new = replace(new, key=replace(new.key, fingerprint=ascii((name, since, new.replace))))
    with context.db.read() as connection:
        if new.key and (earlier := idempotency.find(connection, new.key)):
            return earlier
        if name is not None:
            datasets.check_name(connection, name, new.caller, replace=new.replace)
    log, loaded = _open(context, alias)
    model, source = loaded.model, folder / "log.jsonl"
    parts, _ = _join(context, log, model, since)
    if not parts:
        raise InvalidInput(f"No request to {quoted(alias)} has an outcome yet; post some to /outcomes.", code="no_rows")
    with source.open("wb") as file:
        file.writelines(to_json(row, inf_nan_mode="null") + b"\n" for row in _rows(context, log.key, model, parts))
    like = [Column(**{**dict(one), "missing": 0}) for one in (*model.schemas, *model.description.targets)]
    is_feature = any(one.name == log.key for one in like)
    return uploads.dataset_like(context, new, source, name, like, identifier=None if is_feature else log.key)


def _open(context: TaskContext, alias: str, changing: Caller | None = None) -> tuple[Row[Any], LoadedModel]:
    with context.db.read() as connection:
        log = logs.find_owned(connection, alias, changing) if changing else logs.find(connection, alias)
        model_id = models.resolve(connection, alias)
    return log, context.models.load(model_id)


def _join(context: TaskContext, log: Row[Any], model: TrainedModel, since: float) -> tuple[list[joining.Part], int]:
    has_classes = isinstance(model.description.target, ClassTarget)
    return joining.join(context.db, log, model.spec.targets, has_classes=has_classes, since=since)


def _rows(
    context: TaskContext, key: str, model: TrainedModel, parts: Sequence[joining.Part]
) -> Iterator[dict[str, Any]]:
    """The key, the model's features, the other single values that were sent, and the outcome."""
    first, targets = [key, *(one.name for one in model.schemas)], model.spec.targets
    arrays = [CellReader(one) for one in model.schemas if one.shape]
    for part in parts:
        with context.db.read() as connection:
            requests = logs.requests(connection, part.block)
        actual = dict(zip(part.positions.tolist(), part.actual.tolist(), strict=True))
        for at, sent in blocks.requested_rows(requests, part.sizes, part.positions) if requests else ():
            row = {name: sent.get(name) for name in first}
            row |= {name: cell for name, cell in sent.items() if not (name in targets or isinstance(cell, list | dict))}
            for reader in arrays:
                row[reader.schema.name] = _array(reader, row[reader.schema.name])
            yield row | dict(zip(targets, actual[at], strict=True))


def _array(reader: CellReader, cell: object) -> object:
    """A request may give one flat, or as a picture file, and an earlier model may have taken another shape."""
    with suppress(Unreadable):
        return None if cell is None else reader.array(cell).tolist()
    return None
