"""What really happened, from JSON rows or a file, as blocks for a log."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fitd.columns import Columns, coded, missing_rows, numbers
from fitd.data.parsing.names import match_names, missing_columns_error
from fitd.data.parsing.requests import RowParser
from fitd.data.parsing.spellings import Vocabulary
from fitd.data.parsing.values import as_label
from fitd.encoding.target import ClassTarget
from fitd.errors import InvalidInput, listed, quoted
from fitd.model.trained import TrainedModel
from fitd.specs.base import Label, Notice
from fitd.specs.dataset import DatasetOptions
from fitd.store.resources.logs import ActiveLog, Block
from fitd_app.protocols.native import request_rows
from fitd_app.watching import blocks

_BLOCK_ROWS = 50_000
_MOST_ROWS = 5_000_000  # in one request

Batches = Iterable[tuple[Sequence[Any], Columns]]  # the keys and the targets
Read = tuple[list[Block], list[Notice]]


def from_json(body: Path, log: ActiveLog, model: TrainedModel, time: float) -> Read:
    rows = request_rows(body.read_bytes())
    targets, named = RowParser(model.description.targets).parse(rows), blocks.transposed(rows)
    if rows and log.key not in named:
        raise missing_columns_error("The request", [log.key], named)
    return _as_blocks([(list(named.get(log.key, [])), targets)], log, model, time)


def from_file(
    source: Path, filename: str, options: DatasetOptions, log: ActiveLog, model: TrainedModel, time: float
) -> Read:
    # Imported here, since the process that answers requests imports this module and reads no files.
    from fitd.data.inference.converter import Converter
    from fitd.data.readers import open_reader
    from fitd.data.readers.base import Batch

    def with_keys(batches: Iterator[tuple[Batch, Columns]]) -> Batches:
        for batch, targets in batches:
            if not (found := match_names([log.key], batch.columns)):
                raise missing_columns_error("The file", [log.key], batch.columns)
            yield batch.columns[found[log.key]].values(), targets

    schemas = model.description.targets
    with open_reader(source, filename, options, schemas, scratch=source.parent, scoring=True) as reader:
        converter = Converter(reader, options, schemas, scoring=True)
        return converter.feed(lambda batches: _as_blocks(with_keys(batches), log, model, time))


def _as_blocks(batches: Batches, log: ActiveLog, model: TrainedModel, time: float) -> Read:
    found, unknown, given, names = list[Block](), dict[Label, None](), 0, model.spec.targets
    for cells, targets in batches:
        if (given := given + len(cells)) > _MOST_ROWS:
            raise InvalidInput(f"A request takes at most {_MOST_ROWS:,} outcomes; send them in parts.")
        keys = np.array(list(map(blocks.key_text, cells)), object)
        whole = np.flatnonzero(keys.astype(bool) & ~np.any([missing_rows(targets[name]) for name in names], axis=0))
        for start in range(0, len(whole), _BLOCK_ROWS):
            rows = whole[start : start + _BLOCK_ROWS]
            values = _values(model, {name: targets[name][rows] for name in names}, unknown)
            outcomes = blocks.Outcomes(targets=names, time=time, values=values)
            found.append(blocks.of_outcomes(log.id, keys[rows].tolist(), outcomes))
    warnings, lacking = [], given - sum(one.rows for one in found)
    if lacking:
        message = f"Left out {lacking:,} of {given:,} rows that lack {quoted(log.key)} or {listed(names)}."
        warnings.append(Notice(code="rows_without_target", message=message))
    if unknown:
        message = f"{quoted(names[0])} has classes that the model does not know, and gets wrong: {listed(unknown)}."
        warnings.append(Notice(code="unseen_category", message=message, column=names[0]))
    return found, warnings


def _values(model: TrainedModel, targets: Columns, unknown: dict[Label, None]) -> list[list[Label]]:
    """[rows, targets]. A class is given as the model's label, however it was spelled."""
    target = model.description.target
    if not isinstance(target, ClassTarget):
        return np.column_stack(list(map(numbers, targets.values()))).tolist()  # type: ignore[no-any-return]
    column, vocabulary = coded(targets[target.name]), Vocabulary(target.levels)
    known, labels = dict(zip(target.levels, target.labels, strict=True)), {}
    for code in np.unique(column.codes).tolist():
        level = column.levels[code]
        if (label := known.get(level, known.get(vocabulary.find(level)))) is None:
            unknown[label := as_label(model.description.targets[0], level)] = None
        labels[code] = label
    if unknown and target.positive is not None:  # Between two classes, a third is a slip such as 1 for "yes".
        message = f"{quoted(target.name)} is one of {listed(target.labels)}, and these rows have {listed(unknown)}."
        raise InvalidInput(message, code="invalid_value")
    return [[labels[code]] for code in column.codes.tolist()]
