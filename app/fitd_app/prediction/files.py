"""Scoring a whole file, or many rows, to a file: in order, and in bounded memory."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Literal

import orjson

from fitd.columns import Columns, row_count, take
from fitd.data.output.passthrough import dialect_of, names_to_keep, passthrough_cells, passthrough_value
from fitd.data.output.writers import Dialect, OutputBatch, TableFormat, write_table
from fitd.data.parsing.names import flattened
from fitd.encoding.encoder import Surprises
from fitd.errors import InvalidInput
from fitd.model.prediction import Prediction
from fitd.model.trained import TrainedModel
from fitd.specs.base import Notice
from fitd.specs.dataset import DatasetOptions
from fitd_app.protocols.tables import answer_columns, answer_header

_ANSWER_CELLS = 1 << 19
_READ_NOTES = ("dialect",)  # tell how a file was read, where the others tell what was left out


@dataclass(frozen=True)
class Wanted:
    format: Literal["json"] | TableFormat = "json"
    keep: Sequence[str] = ()  # input columns to copy into a table; "*" is all
    threshold: float | None = None
    interval: float | None = None

    def __post_init__(self) -> None:
        if self.keep and self.format == "json":
            raise InvalidInput("`keep` applies to a table answer; add `format=csv` or `format=xlsx`.", loc=["keep"])


def answer_rows(model: TrainedModel, model_id: str, rows: list[Any], wanted: Wanted, destination: Path) -> list[Notice]:
    """Writes the answer, and returns its warnings."""
    cells = [flattened(row) if isinstance(row, dict) else {} for row in rows] if wanted.keep else []
    singles = (name for row in cells for name, cell in row.items() if not isinstance(cell, list))
    kept = names_to_keep(wanted.keep if rows else (), list(dict.fromkeys(singles)))

    def batches() -> Iterator[tuple[Columns, OutputBatch]]:
        for start in range(0, max(len(rows), 1), step := 8 * model.chunk_rows):
            own = [[passthrough_value(row.get(name)) for row in cells[start : start + step]] for name in kept]
            yield model.parser.parse(rows[start : start + step], start), own

    return _Answer(model, model_id, wanted, destination).write(batches(), kept, Dialect(), list)


def answer_file(
    model: TrainedModel,
    model_id: str,
    source: Path,
    filename: str,
    options: DatasetOptions,
    wanted: Wanted,
    destination: Path,
) -> list[Notice]:
    """The same for a file of any dataset format, or one picture."""
    # Imported here, since the process that answers requests imports this module and reads no files.
    from fitd.data.inference.converter import Converter
    from fitd.data.readers import open_reader
    from fitd.data.readers.base import Batch

    for option in ("like", "image_size"):
        if getattr(options, option) is not None:
            raise InvalidInput(f"The option `{option}` does not apply: the model fixes it.", loc=["options", option])
    with open_reader(source, filename, options, model.schemas, scratch=destination.parent, scoring=True) as opened:
        converter = Converter(opened, options, model.schemas, scoring=True)

        def write(batches: Iterator[tuple[Batch, Columns]]) -> list[Notice]:
            first = next(batches)  # With it comes the plan.
            kept, dialect = (
                names_to_keep(wanted.keep, converter.plan.scalar_columns),
                dialect_of(opened, converter.plan.decimal),
            )
            for_sheet = wanted.format == "xlsx"
            parts = (
                (columns, [passthrough_cells(batch, name, dialect.decimal, for_sheet=for_sheet) for name in kept])
                for batch, columns in chain([first], batches)
            )
            answer = _Answer(model, model_id, wanted, destination)
            return answer.write(parts, kept, dialect, lambda: [n for n in opened.notes() if n.code not in _READ_NOTES])

        return converter.feed(write)


class _Answer:
    def __init__(self, model: TrainedModel, model_id: str, wanted: Wanted, destination: Path) -> None:
        self._model, self._model_id, self._wanted, self._destination = model, model_id, wanted, destination
        self._surprises = Surprises()
        self._warnings: list[Notice] = []

    def write(
        self,
        batches: Iterable[tuple[Columns, OutputBatch]],
        kept: Sequence[str],
        dialect: Dialect,
        notes: Callable[[], list[Notice]],
    ) -> list[Notice]:
        """`notes` is called once the batches have been read."""
        scored = self._scored(batches)
        with self._destination.open("wb") as file:
            if self._wanted.format == "json":
                reply = self._write_arrays(file, (prediction for prediction, _ in scored))
                reply["warnings"] = [one.model_dump() for one in (*notes(), *self._warnings)]
                file.write(orjson.dumps(reply)[1:])
            else:
                header = answer_header(self._model, kept, with_interval=self._wanted.interval is not None)
                decimal = dialect.decimal if self._wanted.format == "csv" else None
                parts = ([*own, *answer_columns(self._model, prediction, decimal)] for prediction, own in scored)
                write_table(file, self._wanted.format, header, parts, dialect, self._destination.parent)
        return [*notes(), *self._warnings]

    def _scored(self, batches: Iterable[tuple[Columns, OutputBatch]]) -> Iterator[tuple[Prediction, OutputBatch]]:
        step = max(1, _ANSWER_CELLS // len(self._model.networks[0][-1].weight))
        for columns, own in batches:
            for start in range(0, max(row_count(columns), 1), step):
                rows = slice(start, start + step)
                prediction = self._model.predict(
                    take(columns, rows),
                    threshold=self._wanted.threshold,
                    interval=self._wanted.interval,
                    surprises=self._surprises,
                )
                self._warnings = prediction.warnings
                yield prediction, [cells[rows] for cells in own]

    def _write_arrays(self, file: IO[bytes], predictions: Iterable[Prediction]) -> dict[str, Any]:
        """Opens the JSON reply with its fields that have an item for each row, and returns the others."""
        with ExitStack() as stack:
            spools: dict[str, IO[bytes]] = {}
            for prediction in predictions:
                reply = prediction.reply(self._model_id)
                for name in [name for name in reply if name not in ("model", "classes", "warnings")]:
                    if name in spools:
                        spools[name].write(b",")
                    else:
                        spools[name] = stack.enter_context(TemporaryFile(dir=self._destination.parent))
                    spools[name].write(orjson.dumps(reply.pop(name), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1])
            file.write(b'{"model":%s,' % orjson.dumps(reply.pop("model")))
            for name, spool in spools.items():
                spool.seek(0)
                file.write(b'"%s":[' % name.encode())
                shutil.copyfileobj(spool, file)
                file.write(b"],")
        return reply
