"""A job's held-out rows and their predictions, written as JSON or a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson

from fitd.columns import Array, Values
from fitd.data import limits
from fitd.data.output import Dialect, OutputBatch, TableFormat, write_table
from fitd.data.parsing.names import unique_names
from fitd.data.parsing.values import as_written
from fitd.encoding.target import ClassTarget
from fitd.model.evaluation import Answered
from fitd.model.explanation import cells_of
from fitd.model.review import columns_named
from fitd.sampling.rows import FeatureReader
from fitd.specs.dataset import ColumnSchema
from fitd.specs.review import HeldOutPart
from fitd.store.resources import jobs
from fitd_app.tasks import TaskContext, stops_with_its_files
from fitd_app.tasks.evaluation import held_out_of_job, stored_table

_BATCH_CELLS = 1 << 17

Kept = list[tuple[ColumnSchema, Values]]


@dataclass(frozen=True)
class Asked:
    part: HeldOutPart | None
    worst_first: bool
    limit: int | None
    keep: list[str]
    table: TableFormat | None


@stops_with_its_files
def write(context: TaskContext, job_id: str, asked: Asked, path: Path) -> None:
    held_out, table = held_out_of_job(context, job_id), asked.table
    part, rows = held_out.part(asked.part)
    order = np.argsort(-_errors(rows), kind="stable") if asked.worst_first else np.arange(len(rows))
    rows = rows[order[: min(asked.limit or len(rows), len(rows))]]
    kept = _kept(context, job_id, asked.keep, rows) if asked.keep else []
    step = max(1, _BATCH_CELLS // (rows.answers.shape[1] + len(kept)))

    def batches() -> Iterator[tuple[Answered, list[list[Any]]]]:
        for start in range(0, len(rows), step):
            path.stat()  # It is deleted when the client leaves, which ends the work.
            own = np.arange(start, min(start + step, len(rows)))
            yield rows[own], [cells_of(schema, values[own]) for schema, values in kept]

    names = [schema.name for schema, _ in kept]
    with path.open("wb") as file:
        if table is None:
            head = {"part": part, "total": held_out.totals[part]}
            _write_json(file, head | ({"classes": rows.labels} if rows.labels else {}), batches(), names)
        else:
            header = unique_names([*_header(rows, held_out.schemas), *names])[0]
            parts = ([*_columns(own, held_out.schemas[0], table), *cells] for own, cells in batches())
            write_table(file, table, header, parts, Dialect(), path.parent)


@np.errstate(all="ignore")
def _errors(rows: Answered) -> Array:
    """Several targets are each measured against their own spread. A row without a prediction is the worst."""
    actual = rows.labelled.actual
    if rows.labels:
        errors = -rows.decoded[np.arange(len(rows)), actual]
    else:
        spread = actual.std(axis=0)
        errors = (np.abs(rows.decoded - actual) / np.where((spread > 0) & np.isfinite(spread), spread, 1)).sum(axis=1)
    return np.where(np.isnan(errors), np.inf, errors)


def _kept(context: TaskContext, job_id: str, keep: list[str], rows: Answered) -> Kept:
    with context.db.read() as connection:
        dataset_id = jobs.get(connection, job_id).spec["dataset"]
    dataset, table = stored_table(context, dataset_id, "`keep` cannot be read")
    columns = [one for one in dataset.columns if not one.shape] if "*" in keep else columns_named(dataset, keep, "keep")
    limits.check_answer_values(len(rows) * len(columns), 0)
    reader = FeatureReader(table, dataset, columns)
    return [(schema, values[rows.labelled.positions]) for schema, values in reader.features()]


def _labels(rows: Answered, labels: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The actual and the predicted ones."""
    assert isinstance(rows.target, ClassTarget)
    decided = zip(rows.target.decide(rows.decoded).tolist(), np.isnan(rows.decoded[:, 0]).tolist(), strict=True)
    return [labels[at] for at in rows.labelled.actual.tolist()], [None if lost else labels[at] for at, lost in decided]


def _write_json(
    file: IO[bytes], head: dict[str, Any], batches: Iterator[tuple[Answered, list[list[Any]]]], kept: list[str]
) -> None:
    file.write(orjson.dumps(head)[:-1] + b',"rows":[')
    for index, (rows, cells) in enumerate(batches):
        fields: dict[str, list[Any]] = {"row": rows.labelled.positions.tolist()}
        if rows.labels:
            fields["actual"], fields["prediction"] = _labels(rows, rows.labels)
            fields["probabilities"] = rows.decoded.tolist()
        else:
            for name, values in (("actual", rows.labelled.actual), ("prediction", rows.decoded)):
                fields[name] = (values[:, 0] if values.shape[1] == 1 else values).tolist()
        if kept:
            fields["kept"] = [dict(zip(kept, row, strict=True)) for row in zip(*cells, strict=True)]
        listed = [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
        file.write(b"," * bool(index) + orjson.dumps(listed)[1:-1])
    file.write(b"]}")


def _header(rows: Answered, schemas: list[ColumnSchema]) -> list[str]:
    if rows.labels:
        return ["row", "actual", "prediction", *(f"probability_{as_written(schemas[0], one)}" for one in rows.labels)]
    endings = [""] if len(schemas) == 1 else [f"_{one.name}" for one in schemas]
    return ["row", *(stem + ending for stem in ("actual", "prediction") for ending in endings)]


def _columns(rows: Answered, schema: ColumnSchema, table: TableFormat) -> OutputBatch:
    if not rows.labels:
        return [rows.labelled.positions, *rows.labelled.actual.T, *rows.decoded.T]
    labels = [as_written(schema, one) if table == "csv" and isinstance(one, bool) else one for one in rows.labels]
    return [rows.labelled.positions, *_labels(rows, labels), *rows.decoded.T]
