"""The one path from a source's cells to typed batches, for uploads and for files to score.

Types are decided on the whole column. A pass gathers evidence while it converts with what the first batch suggests;
only if the whole file says otherwise is there a second pass.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from fitd.columns import Columns
from fitd.data import limits
from fitd.data.inference.evidence import Evidence
from fitd.data.inference.schema import Habits, decide_schema, decide_type
from fitd.data.parsing.cells import cast, empty
from fitd.data.parsing.names import absent, bind
from fitd.data.parsing.values import CellReader, bad_cell
from fitd.data.readers.base import Batch, TableReader
from fitd.errors import InvalidInput, quoted, suggestion
from fitd.specs.dataset import ColumnSchema, ColumnType, DatasetOptions, DecimalMark

Result = TypeVar("Result")
_SHOWN_STRAYS = 5


@dataclass
class StrayReport:
    why: str  # of the first
    count: int = 0
    examples: list[tuple[str, object]] = field(default_factory=list)  # the place and the cell


@dataclass(frozen=True)
class ConversionPlan:
    schemas: dict[str, ColumnSchema]  # by the file's name of the column; a schema has the name that `like` gives it
    decimal: DecimalMark | None  # of the file as a whole
    scalar_columns: list[str]  # all the file's columns that are not arrays


class _Revised(Exception):
    """The whole file asks for another plan than its first batch did."""


class Converter:
    """With `scoring`, only the columns of `like` are converted, and a stray cell is refused."""

    def __init__(
        self, source: TableReader, options: DatasetOptions, like: Sequence[ColumnSchema] = (), *, scoring: bool = False
    ) -> None:
        self._source, self._options, self._like, self._scoring = source, options, like, scoring
        self.evidence: dict[str, Evidence] = {}
        self.plan = ConversionPlan({}, None, [])
        self.rows = 0
        self.strays: dict[str, StrayReport] = {}

    def feed(self, consume: Callable[[Iterator[tuple[Batch, Columns]]], Result]) -> Result:
        """`consume` may be cut short by an exception and called once more, and must then start afresh."""
        try:
            return consume(self._first_pass())
        except _Revised:
            self.strays = {}
            return consume((batch, self._convert(batch)) for batch in self._source.batches())

    def _first_pass(self) -> Iterator[tuple[Batch, Columns]]:
        is_on_track = True
        for batch in self._source.batches():
            is_first = not self.rows
            self._gather(batch)
            if is_on_track:
                try:
                    if is_first:
                        self.plan = self._decide()
                    columns = self._convert(batch)
                except InvalidInput:
                    is_on_track = False  # Later rows may settle it; if not, the refusal comes again below.
                else:
                    yield batch, columns
                    if is_first:
                        first_rows = self.rows
        if not self.rows:
            raise InvalidInput("The file has no rows of data.", code="no_rows")
        if is_on_track and self.rows == first_rows:
            return
        tried, self.plan = self.plan, self._decide()
        if not is_on_track or tried.schemas != self.plan.schemas or (self._scoring and tried != self.plan):
            raise _Revised

    def _gather(self, batch: Batch) -> None:
        self.rows += batch.rows
        for name, cells in batch.columns.items():
            if name not in self.evidence:
                self.evidence[name] = Evidence(self._options.missing_values or (), self._options.date_format)
            self.evidence[name].add(cells)
        limits.check_count("columns", len(self.evidence), limits.COLUMNS)
        limits.check_count("cells", self.rows * len(self.evidence), limits.CELLS)

    def _decide(self) -> ConversionPlan:
        if not self.evidence:
            raise InvalidInput("The file has no columns.", code="no_rows")
        like = self._bind_like()
        types = {name: decide_type(seen) for name, seen in self.evidence.items()}
        types |= self._source.types
        types |= self._given_types(like)
        types |= {name: schema.type for name, schema in like.items()}
        habits = Habits.of(self.evidence, types, self._source.delimiter)
        schemas = {
            name: decide_schema(
                like[name].name if name in like else name, types[name], seen, habits, self._options, like.get(name)
            )
            for name, seen in self.evidence.items()
            if name in like or not self._scoring
        }
        marks = {
            one.reading.decimal
            for name, one in schemas.items()
            if self.evidence[name].ambiguous and one.type == "number"
        }
        decimal = self._options.decimal or habits.decimal or (marks.pop() if len(marks) == 1 else None)
        return ConversionPlan(schemas, decimal, [name for name, seen in self.evidence.items() if not seen.shapes])

    def _bind_like(self) -> dict[str, ColumnSchema]:
        bound = bind([schema.name for schema in self._like], self.evidence)
        arrays = [name for name, seen in self.evidence.items() if seen.shapes]
        if self._scoring and not bound and len(arrays) == 1 and [schema.type for schema in self._like] == ["array"]:
            return {arrays[0]: self._like[0]}  # A picture or a bare array has no name that means anything.
        lacking = [schema.name for schema in self._like if schema.name not in bound]
        if lacking and (self._scoring or not bound):
            raise absent("The file", lacking, self.evidence.keys() - bound.values())
        return {bound[schema.name]: schema for schema in self._like if schema.name in bound}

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

    def _convert(self, batch: Batch) -> Columns:
        columns = {}
        for name, schema in self.plan.schemas.items():
            cells = batch.columns[name] if name in batch.columns else empty(batch.rows)
            columns[schema.name], strays = cast(cells, CellReader(schema))
            if strays.rows:
                if self._scoring:
                    raise bad_cell(batch.place(strays.rows[0]), name, cells.at(strays.rows[0]), strays.why)
                report = self.strays.setdefault(name, StrayReport(strays.why))
                report.count += len(strays.rows)
                shown = strays.rows[: _SHOWN_STRAYS - len(report.examples)]
                report.examples += [(batch.place(row), cells.at(row)) for row in shown]
        return columns
