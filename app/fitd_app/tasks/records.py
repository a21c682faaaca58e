"""What is stored about a dataset, job or model, as the bytes of a reply."""

from collections.abc import Iterable, Mapping
from typing import Any

import orjson
from pydantic import BaseModel

from fitd import exports
from fitd.data.output import TableFormat, table_bytes
from fitd.data.parsing.values import as_value
from fitd.data.table import Table
from fitd.encoding.category import Category
from fitd.specs.history import Epoch
from fitd.specs.model import Categories, Coefficient, KnownValues
from fitd.store import cache
from fitd.store.resources import datasets
from fitd.store.resources import history as stored_history
from fitd_app.tasks import TaskContext

MANY_EPOCHS = 3000  # about 20 ms of work
_LISTED_CATEGORIES = 1000


def dataset(context: TaskContext, ref: str) -> bytes:
    with context.db.read() as connection:
        return datasets.get(connection, ref).model_dump_json().encode()


def dataset_page(context: TaskContext, /, **wanted: Any) -> bytes:
    with context.db.read() as connection:
        return datasets.page(connection, **wanted).model_dump_json().encode()


def dataset_rows(context: TaskContext, dataset_ref: str, offset: int, limit: int) -> bytes:
    with context.db.read() as connection:
        dataset = datasets.get(connection, dataset_ref)
    return orjson.dumps({"rows": Table(cache.table(context.db, dataset.id), dataset).rows(offset, limit)})


def history(context: TaskContext, job_id: str, after: int, table: TableFormat | None) -> bytes:
    epochs = _epochs(context, job_id, after)
    return _table(table, Epoch, epochs) if table else orjson.dumps({"epochs": epochs})


def epoch_events(context: TaskContext, job_id: str, after: int) -> tuple[bytes, int]:
    """Server-sent events for the epochs that follow `after`, and the last one's number."""
    epochs = _epochs(context, job_id, after)
    events = b"".join(b"event: epoch\nid: %d\ndata: %b\n\n" % (one["epoch"], orjson.dumps(one)) for one in epochs)
    return events, epochs[-1]["epoch"] if epochs else after


def weights(context: TaskContext, model_id: str) -> bytes:
    return context.models.load(model_id).model.weights().model_dump_json().encode()


def coefficients(context: TaskContext, model_id: str, table: TableFormat | None) -> bytes:
    found = context.models.load(model_id).model.coefficients()
    if table:
        return _table(table, Coefficient, (one.model_dump() for one in found.coefficients))
    return found.model_dump_json().encode()


def categories(context: TaskContext, model_id: str) -> bytes:
    model, features = context.models.load(model_id).model, []
    for schema in model.schemas:
        if isinstance(how := model.encoder.features.get(schema.name), Category):
            values = [as_value(schema, level) for level in how.levels[:_LISTED_CATEGORIES]]
            complete = len(values) == len(how.levels) and not how.pooled
            features.append(KnownValues(name=schema.name, values=values, complete=complete))
    return Categories(features=features).model_dump_json().encode()


def export(context: TaskContext, model_id: str, format: exports.Format) -> bytes:
    return exports.export(context.models.load(model_id).model, format)


def _epochs(context: TaskContext, job_id: str, after: int) -> list[dict[str, Any]]:
    with context.db.read() as connection:
        return stored_history.as_stored(connection, job_id, after)


def _table(table: TableFormat, schema_class: type[BaseModel], items: Iterable[Mapping[str, Any]]) -> bytes:
    header = [field.alias or name for name, field in schema_class.model_fields.items()]
    return table_bytes(table, header, ([item[name] for name in header] for item in items))
