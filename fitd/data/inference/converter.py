"""Converts a reader's batches to typed columns, for uploads and for files to score.

A type is inferred from the whole column. The first pass gathers evidence while it converts with the types that the
first batch suggests. Only if the whole file gives other types is there a second pass.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import TypeVar

import numpy as np

from fitd.columns import Columns
from fitd.data import limits
from fitd.data.inference.evidence import Evidence
from fitd.data.inference.schema import FileConventions, infer_schema, infer_type
from fitd.data.parsing.cells import Cells, cast, cell_text, empty
from fitd.data.parsing.names import match_names, missing_columns_error
from fitd.data.parsing.values import CellReader, bad_cell
from fitd.data.parsing.vectorized import bytes_of
from fitd.data.parsing.words import tidy
from fitd.data.readers.base import Batch, TableReader
from fitd.data.table import utc_twin
from fitd.errors import InvalidInput, listed, quoted, suggestion
from fitd.specs.base import Notice
from fitd.specs.dataset import ColumnSchema, ColumnType, DatasetOptions, DecimalMark

Result = TypeVar("Result")
_EXAMPLES = 5
_MOST_NOTES = 50  # columns that get a note of their own for invalid cells
_MOST_FORMS, _FORM_LENGTH = 30, 40
_ANY_FORM = ""  # which no stray cell has
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d+)*")


@dataclass
class InvalidCellReport:
    """A column's invalid cells in the whole file."""

    why: str  # what is wrong with the first
    count: int = 0
    examples: list[tuple[str, object]] = field(default_factory=list)  # where a cell is, and the cell
    forms: set[str] = field(default_factory=set)  # up to one more than `_MOST_FORMS`


@dataclass(frozen=True)
class ConversionPlan:
    schemas: dict[str, ColumnSchema]  # keyed by the name in the file; `schema.name` is the name in `like`
    decimal: DecimalMark | None  # of the file as a whole
    scalar_columns: list[str]  # all the file's columns that are not arrays


class _PlanChanged(Exception):
    """The whole file needs a different plan from the one that its first batch suggested."""


class Converter:
    """With `scoring`, only the columns of `like` are converted, and an invalid cell is an error unless training had
    its like."""

    def __init__(
        self, reader: TableReader, options: DatasetOptions, like: Sequence[ColumnSchema] = (), *, scoring: bool = False
    ) -> None:
        self._reader, self._options, self._like, self._scoring = reader, options, like, scoring
        self.evidence: dict[str, Evidence] = {}
        self.plan = ConversionPlan({}, None, [])
        self.rows = self._missing_values = self._given_values = 0
        self.invalid_cells: dict[str, InvalidCellReport] = {}

    def feed(self, consume: Callable[[Iterator[tuple[Batch, Columns]]], Result]) -> Result:
        """Passes the batches to `consume`. For a second pass it is interrupted and called again, and starts afresh."""
        try:
            return consume(self._first_pass())
        except _PlanChanged:
            self.invalid_cells, self._missing_values = {}, 0
            return consume((batch, self._convert(batch)) for batch in self._batches())

    def _batches(self) -> Iterator[Batch]:
        first_row = 0
        for batch in self._reader.batches():
            yield replace(batch, first_row=first_row)
            first_row += batch.rows

    def _first_pass(self) -> Iterator[tuple[Batch, Columns]]:
        is_converting = True
        for batch in self._batches():
            self._add_evidence(batch)
            if is_converting:
                try:
                    if not batch.first_row:
                        self.plan = self._infer_plan()
                    columns = self._convert(batch)
                except InvalidInput:
                    is_converting = False  # Later rows may resolve it. If not, the same error is raised at the end.
                else:
                    yield batch, columns
        if not self.rows:
            raise InvalidInput("The file has no rows of data.", code="no_rows")
        if is_converting and not batch.first_row:  # The first batch was the whole file.
            return
        tried, self.plan = self.plan, self._infer_plan()
        if not is_converting or tried.schemas != self.plan.schemas or (self._scoring and tried != self.plan):
            raise _PlanChanged

    def _add_evidence(self, batch: Batch) -> None:
        self.rows += batch.rows
        for name, cells in batch.columns.items():
            if name not in self.evidence:
                self.evidence[name] = Evidence(self._options.missing_values or (), self._options.date_format)
            self.evidence[name].add(cells)
        limits.check_count("columns", len(self.evidence), limits.COLUMNS)
        limits.check_count("cells", self.rows * len(self.evidence), limits.CELLS)

    def _infer_plan(self) -> ConversionPlan:
        if not self.evidence:
            raise InvalidInput("The file has no columns.", code="no_rows")
        like = self._match_like()
        types = {name: infer_type(name, seen) for name, seen in self.evidence.items()}
        types |= self._reader.types
        types |= self._given_types(like)
        types |= {name: schema.type for name, schema in like.items()}
        conventions = FileConventions.of(self.evidence, types, self._reader.delimiter)
        schemas = {
            name: infer_schema(name, types[name], seen, conventions, self._options, like.get(name))
            for name, seen in self.evidence.items()
            if name in like or not self._scoring
        }
        marks = {
            one.reading.decimal
            for name, one in schemas.items()
            if self.evidence[name].ambiguous and one.type == "number"
        }
        decimal = self._options.decimal or conventions.decimal or (marks.pop() if len(marks) == 1 else None)
        return ConversionPlan(schemas, decimal, [name for name, seen in self.evidence.items() if not seen.shapes])

    def _match_like(self) -> dict[str, ColumnSchema]:
        matched = match_names([schema.name for schema in self._like], self.evidence)
        arrays = [name for name, seen in self.evidence.items() if seen.shapes]
        if self._scoring and not matched and len(arrays) == 1 and [schema.type for schema in self._like] == ["array"]:
            return {arrays[0]: self._like[0]}  # A picture or a .npy file has no column name to match.
        lacking = [schema.name for schema in self._like if schema.name not in matched]
        if lacking and (self._scoring or not matched):
            raise missing_columns_error("The file", lacking, self.evidence.keys() - matched.values())
        return {matched[schema.name]: schema for schema in self._like if schema.name in matched}

    def _given_types(self, like: Mapping[str, ColumnSchema]) -> dict[str, ColumnType]:
        for name, kind in self._options.types.items():
            if name not in self.evidence:
                hint = suggestion(name, self.evidence)
                raise InvalidInput(f"`types` names the unknown column {quoted(name)}; {hint}", loc=("options", "types"))
            if name in like and like[name].type != kind:
                raise InvalidInput(
                    f"Column {quoted(name)} is fixed as a {like[name].type}, so `types` cannot make it a {kind}.",
                    loc=("options", "types", name),
                )
        return self._options.types

    def _count_arrays(self, cells: Cells, size: int) -> None:
        """Before they are converted, since any cell then takes an array's room. Text counts by its bytes."""
        if (arrays := cells.arrays) is not None:
            given = arrays.size - (int(np.count_nonzero(np.isnan(arrays))) if arrays.dtype.kind == "f" else 0)
        else:
            given = 0 if cells.text is None else min(len(bytes_of(cells.text)[1]), len(cells) * size)
        self._given_values += given
        self._missing_values += len(cells) * size - given
        limits.check_missing_arrays(self._missing_values, self._given_values)

    def _convert(self, batch: Batch) -> Columns:
        columns = {}
        for name, schema in self.plan.schemas.items():
            cells = batch.columns[name] if name in batch.columns else empty(batch.rows)
            if schema.shape:
                self._count_arrays(cells, prod(schema.shape))
            columns[schema.name], invalid = cast(cells, CellReader(schema))
            if schema.reading.has_zones and not self._scoring:
                columns[utc_twin(schema).name], _ = cast(cells, CellReader(utc_twin(schema)))
            if invalid.rows:
                strays = cells.take(np.array(invalid.rows))
                if self._scoring and _ANY_FORM not in (known := schema.reading.strays or ()):
                    for row, form in zip(invalid.rows, _forms(strays), strict=True):
                        if form not in known:
                            why = cast(cells.take(np.array([row])), CellReader(schema))[1].why
                            raise bad_cell(batch.place(row), name, cells.at(row), why)
                report = self.invalid_cells.setdefault(name, InvalidCellReport(invalid.why))
                report.count += len(invalid.rows)
                shown = invalid.rows[: _EXAMPLES - len(report.examples)]
                report.examples += [(batch.place(row), cells.at(row)) for row in shown]
                if len(report.forms) <= _MOST_FORMS:
                    report.forms.update(_forms(strays))
        return columns

    def with_strays(self, name: str, schema: ColumnSchema) -> ColumnSchema:
        """Records the forms of the column's invalid cells."""
        if name not in self.invalid_cells:
            return schema
        forms = self.invalid_cells[name].forms.union(schema.reading.strays or ())
        strays = sorted(forms) if len(forms) <= _MOST_FORMS else [_ANY_FORM]
        return schema.with_reading(strays=strays)

    def check_some_cells_fit(self) -> None:
        """A column of nothing but stray cells is not the column that training had."""
        for name, report in self.invalid_cells.items():
            if _EXAMPLES < report.count >= self.evidence[name].kinds.total():
                raise bad_cell(report.examples[0][0], name, report.examples[0][1], report.why)

    def stray_notes(self) -> list[Notice]:
        reports = list(self.invalid_cells.items())
        notes = [_stray_note(self.plan.schemas[name].name, report) for name, report in reports[:_MOST_NOTES]]
        if others := [name for name, _ in reports[_MOST_NOTES:]]:
            notes.append(Notice(code="stray_values", message=f"Stray cells also became missing in {listed(others)}."))
        return notes


def _forms(cells: Cells) -> Iterator[str]:
    """`23.5 km/kg` has the form `0 km/kg`."""
    return (_NUMBER.sub("0", tidy(cell_text(cell)).casefold())[:_FORM_LENGTH] for cell in cells.values())


def _stray_note(name: str, report: InvalidCellReport) -> Notice:
    shown = ", ".join(f"{quoted(cell)} in {place}" for place, cell in report.examples)
    more = f" and {report.count - len(report.examples):,} more" if report.count > len(report.examples) else ""
    cells = "1 cell" if report.count == 1 else f"{report.count:,} cells"
    message = f"In column {quoted(name)}, {cells} could not be read and became missing: {shown}{more}."
    return Notice(code="stray_values", message=message, column=name)
