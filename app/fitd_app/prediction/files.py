"""Predictions from a file to a file, as tasks of the pool: in order, and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from fitd.columns import Columns, row_count, take
from fitd.data.output import (
    Dialect,
    OutputBatch,
    TableFormat,
    dialect_of,
    names_to_keep,
    passthrough_cells,
    passthrough_value,
    write_table,
)
from fitd.data.parsing.names import flattened
from fitd.encoding.base import UnusualInputs
from fitd.errors import InvalidInput
from fitd.model.trained import Prediction
from fitd.specs.base import Notice
from fitd.specs.dataset import DatasetOptions
from fitd.specs.model import DecisionOptions
from fitd_app.prediction.cache import LoadedModel
from fitd_app.prediction.predict import answer, predict
from fitd_app.protocols.base import PredictionProtocol
from fitd_app.protocols.files import table_columns, table_header, write_json
from fitd_app.protocols.native import request_rows
from fitd_app.tasks import TaskContext

_OUTPUT_CELLS = 1 << 19  # predicted and written at once


@dataclass(frozen=True)
class FileOutput:
    path: Path
    format: Literal["json"] | TableFormat = "json"
    keep: Sequence[str] = ()  # input columns to copy into a table; "*" is all
    options: DecisionOptions = field(default_factory=DecisionOptions)


def answer_body(
    context: TaskContext, ref: str, model_id: str, protocol: PredictionProtocol[Any], body: Path, output: Path
) -> dict[str, str]:
    """For a body that is too much work for the event loop. Returns the reply's headers."""
    content, headers = answer(ref, context.models.load(model_id), protocol, body.read_bytes())
    output.write_bytes(content)
    return headers


def answer_rows(context: TaskContext, ref: str, model_id: str, body: Path, output: FileOutput) -> list[Notice]:
    """For JSON rows that want a table. Returns the warnings."""
    loaded, rows = context.models.load(model_id), request_rows(body.read_bytes())
    cells = [flattened(row) if isinstance(row, dict) else {} for row in rows] if output.keep else []
    scalars = (name for row in cells for name, cell in row.items() if not isinstance(cell, list))
    kept = names_to_keep(output.keep if rows else (), list(dict.fromkeys(scalars)))
    kept_cells: OutputBatch = [[passthrough_value(row.get(name)) for row in cells] for name in kept]
    return _write(ref, loaded, [(loaded.model.parser.parse(rows), kept_cells)], output, kept, Dialect(), list)


def answer_file(
    context: TaskContext,
    ref: str,
    model_id: str,
    source: Path,
    filename: str,
    options: DatasetOptions,
    output: FileOutput,
) -> list[Notice]:
    """For a file of any dataset format, or one picture. Returns the warnings."""
    # Imported here, since the process that answers requests imports this module and reads no files.
    from fitd.data.inference.converter import Converter
    from fitd.data.readers import open_reader
    from fitd.data.readers.base import Batch

    loaded = context.models.load(model_id)
    for option in ("like", "image_size"):
        if getattr(options, option) is not None:
            raise InvalidInput(f"The option `{option}` does not apply: the model fixes it.", loc=["options", option])
    schemas, for_sheet = loaded.model.schemas, output.format == "xlsx"
    with open_reader(source, filename, options, schemas, scratch=output.path.parent, scoring=True) as reader:
        converter = Converter(reader, options, schemas, scoring=True)

        def left_out() -> list[Notice]:
            return [note for note in reader.notes() if note.code != "dialect"]  # That one only tells how it was read.

        def write(batches: Iterator[tuple[Batch, Columns]]) -> list[Notice]:
            first = next(batches)  # The converter has no plan before it.
            kept = names_to_keep(output.keep, converter.plan.scalar_columns)
            dialect = dialect_of(reader, converter.plan.decimal)
            with_kept_cells = (
                (columns, [passthrough_cells(batch, name, dialect.decimal, for_sheet=for_sheet) for name in kept])
                for batch, columns in chain([first], batches)
            )
            return _write(ref, loaded, with_kept_cells, output, kept, dialect, left_out)

        return converter.feed(write)


def _write(
    ref: str,
    loaded: LoadedModel,
    batches: Iterable[tuple[Columns, OutputBatch]],
    output: FileOutput,
    kept: Sequence[str],
    dialect: Dialect,
    reader_notes: Callable[[], list[Notice]],
) -> list[Notice]:
    """Each batch holds the features and the cells of the `kept` columns. `reader_notes` is called after the last."""
    summary, target, unusual = loaded.model.info(), loaded.model.description.targets[0], UnusualInputs()
    step = max(1, _OUTPUT_CELLS // len(summary.classes or loaded.model.description.targets))
    model_warnings: list[Notice] = []

    def predictions() -> Iterator[tuple[Prediction, OutputBatch]]:
        for columns, kept_cells in batches:
            for start in range(0, max(row_count(columns), 1), step):
                rows = slice(start, start + step)
                prediction = predict(ref, loaded, take(columns, rows), output.options, unusual=unusual)
                model_warnings[:] = prediction.warnings  # They cover the earlier batches too.
                yield prediction, [cells[rows] for cells in kept_cells]

    def warnings() -> list[Notice]:
        return [*reader_notes(), *model_warnings]

    with output.path.open("wb") as file:
        if output.format == "json":
            write_json(file, loaded.id, (prediction for prediction, _ in predictions()), warnings, output.path.parent)
        else:
            header = table_header(summary, target, kept, with_interval=output.options.interval is not None)
            decimal = dialect.decimal if output.format == "csv" else None
            parts = ([*cells, *table_columns(prediction, target, decimal)] for prediction, cells in predictions())
            write_table(file, output.format, header, parts, dialect, output.path.parent)
    return warnings()
