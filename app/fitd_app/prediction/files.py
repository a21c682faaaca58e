"""Predictions from a file to a file, as tasks of the pool: in order, and in bounded memory."""

import resource
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Concatenate, Literal, TypeAlias

from fitd.columns import Columns, row_count, take
from fitd.data import limits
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
from fitd.data.parsing.names import flattened, match_names
from fitd.encoding.base import UnusualInputs
from fitd.errors import InvalidInput
from fitd.model.trained import Prediction
from fitd.runtime import machine
from fitd.specs.base import Notice
from fitd.specs.dataset import DatasetOptions
from fitd.specs.model import DecisionOptions
from fitd.store.resources.logs import ActiveLog
from fitd_app.prediction import explaining
from fitd_app.prediction.cache import LoadedModel
from fitd_app.prediction.predict import predict
from fitd_app.protocols.base import PredictionProtocol
from fitd_app.protocols.files import table_columns, table_header, write_json
from fitd_app.protocols.native import request_rows
from fitd_app.tasks import Args, Result, TaskContext, stops_with_its_files
from fitd_app.watching.blocks import Named, Sent, named_columns, some_rows, transposed
from fitd_app.watching.recorder import Recorder, Watch

_OUTPUT_CELLS = 1 << 19  # predicted and written at once
_MOST_THREADS = 4  # One thread reads and encodes the rows, and cannot keep more busy.
_IN_MEMORY_BYTES = 16 * limits.MIB

_Batch = tuple[Columns, OutputBatch, Sent]  # the features, the cells to copy into the answer, and what a log keeps
Answer: TypeAlias = Callable[Concatenate[TaskContext, Watch, Args], Result]


@dataclass(frozen=True)
class FileOutput:
    path: Path
    format: Literal["json"] | TableFormat = "json"
    keep: Sequence[str] = ()  # input columns to copy into a table; "*" is all
    options: DecisionOptions = field(default_factory=DecisionOptions)
    in_memory: bool = False  # whether its folder is
    file_names: Sequence[str] | None = None  # of each row, for JSON

    @contextmanager
    def size_limit(self) -> Iterator[None]:
        """In memory, any file that this process writes fails as on a full disk once it is too large."""
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        if self.in_memory and not 0 <= before[0] < _IN_MEMORY_BYTES:
            resource.setrlimit(resource.RLIMIT_FSIZE, (_IN_MEMORY_BYTES, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


@stops_with_its_files
def recorded(
    context: TaskContext,
    task: Answer[Args, Result],
    model_id: str,
    log: ActiveLog | None,
    /,
    *args: Args.args,
    **kwargs: Args.kwargs,
) -> Result:
    """Runs one of the tasks below. Its rows count only if it ends well."""
    watch = Watch(model_id, log, Recorder())
    result = task(context, watch, *args, **kwargs)
    context.writer.finish_request(watch.recorder)
    return result


def answer_body(
    context: TaskContext, watch: Watch, protocol: PredictionProtocol[Any], body: Path, output: FileOutput
) -> dict[str, str]:
    """For a body that is too much work for the event loop. Returns the reply's headers."""
    loaded = context.models.load(watch.model_id)
    decoded = protocol.decode(loaded, body.read_bytes())
    _check_size(loaded, decoded.rows * loaded.cells_per_row, decoded.body_bytes)
    batch: _Batch = decoded.columns(), [], decoded.sent
    predictions = _predictions(watch, loaded, [batch], decoded.options, decoded.body_bytes, output)
    with output.size_limit(), output.path.open("wb") as file:
        return protocol.write(file, loaded, decoded, (one for one, _ in predictions), output.path.parent)


def answer_rows(context: TaskContext, watch: Watch, body: Path, output: FileOutput) -> list[Notice]:
    """For JSON rows that want a table. Returns the warnings."""
    loaded, rows, size = context.models.load(watch.model_id), request_rows(body.read_bytes()), body.stat().st_size
    cells = [flattened(row) if isinstance(row, dict) else {} for row in rows] if output.keep else []
    scalars = (name for row in cells for name, cell in row.items() if not isinstance(cell, list))
    kept = names_to_keep(output.keep if rows else (), list(dict.fromkeys(scalars)))
    _check_size(loaded, len(rows) * (loaded.cells_per_row + len(kept)), size)
    kept_cells: OutputBatch = [[passthrough_value(row.get(name)) for row in cells] for name in kept]
    batch = loaded.model.parser.parse(rows), kept_cells, partial(transposed, rows)
    with output.size_limit():
        return _write(watch, loaded, [batch], size, output, kept, Dialect(), list)


def answer_file(
    context: TaskContext,
    watch: Watch,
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

    loaded = context.models.load(watch.model_id)
    for option in ("like", "image_size"):
        if getattr(options, option) is not None:
            raise InvalidInput(f"The option `{option}` does not apply: the model fixes it.", loc=["options", option])
    schemas, for_sheet = loaded.model.schemas, output.format == "xlsx"
    with (
        output.size_limit(),
        open_reader(source, filename, options, schemas, scratch=output.path.parent, scoring=True) as reader,
    ):
        converter = Converter(reader, options, schemas, scoring=True)
        if reader.file_names:
            output = replace(output, keep=["file", *output.keep], file_names=reader.file_names)

        def left_out() -> list[Notice]:
            converter.check_some_cells_fit()
            # The dialect only tells how the file was read.
            return [note for note in reader.notes() if note.code != "dialect"] + converter.stray_notes()

        def other_columns(batch: Batch) -> Named:
            others = {name: cells for name, cells in batch.columns.items() if name not in converter.plan.schemas}
            renamed = {own: key for key, own in match_names([watch.log.key] if watch.log else [], others).items()}
            return {renamed.get(name, name): cells.values() for name, cells in others.items() if cells.arrays is None}

        def write(batches: Iterator[tuple[Batch, Columns]]) -> list[Notice]:
            first = next(batches)  # The converter has no plan before it.
            kept = names_to_keep(output.keep, converter.plan.scalar_columns)
            dialect = dialect_of(reader, converter.plan.decimal)
            with_kept_cells = (
                (
                    columns,
                    [passthrough_cells(reader, batch, name, dialect.decimal, for_sheet=for_sheet) for name in kept],
                    partial(other_columns, batch),
                )
                for batch, columns in chain([first], batches)
            )
            return _write(watch, loaded, with_kept_cells, source.stat().st_size, output, kept, dialect, left_out)

        return converter.feed(write)


def _check_size(loaded: LoadedModel, values: int, body_bytes: int) -> None:
    limits.check_request_values(values, body_bytes, has_pictures=any(one.reading.small for one in loaded.model.schemas))


def _predictions(
    watch: Watch,
    loaded: LoadedModel,
    batches: Iterable[_Batch],
    options: DecisionOptions,
    body_bytes: int,
    output: FileOutput,
) -> Iterator[tuple[Prediction, OutputBatch]]:
    """A few megabytes at a time, each with its rows' kept cells. Its warnings cover the earlier ones too."""
    step, unusual, values = max(1, _OUTPUT_CELLS // loaded.values_per_row), UnusualInputs(), 0
    per_row, threads = loaded.values_per_row, min(machine.cores(), _MOST_THREADS)
    if reasons := explaining.reasons_asked(options):
        per_row += 3 * explaining.reasons_per_row(loaded.model, reasons)
        step, batches = (
            min(step, explaining.rows_at_once(loaded.model, reasons)),
            explaining.within_limit(loaded, batches),
        )
    watch.recorder.take()  # A file that is read a second time counts once.
    for columns, kept_cells, sent in batches:
        named = named_columns(sent)
        values += row_count(columns) * (per_row + len(kept_cells))
        limits.check_answer_values(values, body_bytes)
        for start in range(0, max(row_count(columns), 1), step):
            output.path.stat()  # It is deleted when the client leaves, which ends the work.
            rows = slice(start, start + step)
            part, logged = take(columns, rows), some_rows(named, rows)
            prediction = predict(watch, loaded, part, options, logged, unusual=unusual, threads=threads)
            yield prediction, [cells[rows] for cells in kept_cells]


def _write(
    watch: Watch,
    loaded: LoadedModel,
    batches: Iterable[_Batch],
    body_bytes: int,
    output: FileOutput,
    kept: Sequence[str],
    dialect: Dialect,
    reader_notes: Callable[[], list[Notice]],
) -> list[Notice]:
    """`kept` names the cells that are copied. `reader_notes` is called after the last."""
    target, path = loaded.model.description.targets[0], output.path
    model_warnings: list[Notice] = []

    def predictions() -> Iterator[tuple[Prediction, OutputBatch]]:
        for prediction, cells in _predictions(watch, loaded, batches, output.options, body_bytes, output):
            model_warnings[:] = prediction.warnings
            yield prediction, cells

    def warnings() -> list[Notice]:
        return [*reader_notes(), *model_warnings]

    with path.open("wb") as file:
        if output.format == "json":
            write_json(file, loaded.id, (one for one, _ in predictions()), path.parent, warnings, output.file_names)
        else:
            reasons, with_interval = explaining.reasons_asked(output.options), output.options.interval is not None
            explained = explaining.table_header(loaded.model, reasons) if reasons else []
            header = table_header(loaded.model.info(), target, kept, explained, with_interval=with_interval)
            decimal = dialect.decimal if output.format == "csv" else None
            parts = (
                [*cells, *table_columns(one, target, decimal), *explaining.table_columns(one)]
                for one, cells in predictions()
            )
            write_table(file, output.format, header, parts, dialect, path.parent)
    return warnings()
