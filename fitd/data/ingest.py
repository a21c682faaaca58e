"""An upload to a stored table, its profile, and the notes on how it was read."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from pydantic import ValidationError

from fitd.data import limits
from fitd.data.inference.converter import Converter, StrayReport
from fitd.data.inference.profile import profile_column
from fitd.data.inference.schema import are_few, decide_type, with_spellings
from fitd.data.parsing.dates import ORDER_NAMES
from fitd.data.parsing.json_values import load_json
from fitd.data.parsing.values import CODED_TYPES, CellReader
from fitd.data.readers import open_reader
from fitd.data.readers.base import TableReader
from fitd.data.readers.json import JsonRows
from fitd.data.table import open_table, save_table
from fitd.errors import InvalidInput, listed, quoted
from fitd.specs.base import Notice
from fitd.specs.dataset import Column, ColumnSchema, DatasetOptions, DatasetRequest, Profile

_THREADED_ROWS = 100_000  # In shorter columns Python takes the time, and two threads gain nothing.
_MOST_OF_A_KIND = 50
_DATE_NAME = re.compile("date|datum|day|time|fecha|data|дата|日期|_at$|_on$", re.IGNORECASE)


def ingest(
    source: Path,
    filename: str,
    destination: Path,
    options: DatasetOptions,
    like: Sequence[ColumnSchema] | None = None,
    *,
    on_growth: Callable[[int], None] = lambda _: None,
) -> Profile:
    """Writes the one file that is stored as the dataset. `like` holds the columns that `options.like` names.

    `on_growth` is told how many of that file's bytes stand, so that storing can begin. At 0 the file starts afresh.
    """
    opening = open_reader(source, filename, options, like or (), scratch=destination.parent)
    return _store(opening, destination, options, like or (), on_growth)


def ingest_request(
    body: Path, destination: Path, *, on_growth: Callable[[int], None] = lambda _: None
) -> tuple[str | None, Profile]:
    """The same for a JSON body, whose name it returns too."""
    limits.check_bytes("The body", body.stat().st_size, limits.JSON_BYTES)
    document = load_json(body.read_bytes())
    if not isinstance(document, dict) or not isinstance(document.get("rows"), list):
        raise InvalidInput('The body must be an object whose "rows" is a list of objects.', loc=("rows",))
    try:
        name = DatasetRequest.model_validate(document | {"rows": []}).name
    except ValidationError as error:
        first = error.errors()[0]
        why = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise InvalidInput(
            f"In {quoted(first['loc'][0]) if first['loc'] else 'the body'}: {why}.", loc=first["loc"]
        ) from None
    rows = nullcontext(JsonRows(lambda: document["rows"]))
    return name, _store(rows, destination, DatasetOptions(), (), on_growth)


def _store(
    opening: AbstractContextManager[TableReader],
    destination: Path,
    options: DatasetOptions,
    like: Sequence[ColumnSchema],
    on_growth: Callable[[int], None],
) -> Profile:
    try:
        with opening as source:
            typed = Converter(source, options, like)
            typed.feed(lambda batches: save_table(destination, (columns for _, columns in batches), on_growth))
            notes = source.notes()
        _check_held_types(typed, options, like)
        fixed = {*options.types, *source.types, *(one.name for one in like)}
        columns = _profile(typed, source, destination, fixed)
    except BaseException:
        destination.unlink(missing_ok=True)
        raise
    notes = [*notes, *column_notes(typed, columns)]
    names = {column.name for _, column in columns}
    if lacking := [schema.name for schema in like if schema.name not in names]:
        notes.append(Notice(code="missing_column", message=f"The file lacks the earlier dataset's {listed(lacking)}."))
    return Profile(rows=typed.rows, columns=[column for _, column in columns], notes=notes)


def _profile(typed: Converter, source: TableReader, table: Path, fixed: set[str]) -> list[tuple[str, Column]]:
    schemas = list(typed.plan.schemas.items())

    def describe(positions: range) -> list[Column]:
        with open_table(table) as file:
            return [
                profile_column(
                    file,
                    with_spellings(schema, typed.evidence[name]),
                    position=at,
                    width=len(schemas),
                    is_fixed=schema.name in fixed,
                )
                for at in positions
                for name, schema in [schemas[at]]
            ]

    halves = range(len(schemas) // 2), range(len(schemas) // 2, len(schemas))
    with ThreadPoolExecutor(2) as pool:
        each = pool.map if typed.rows >= _THREADED_ROWS else map
        described = [column for half in each(describe, halves) for column in half]
    columns = []
    for name, column in zip(typed.plan.schemas, described, strict=True):
        if name == source.split_column:
            column.role = "split"
        if source.white and column.type == "array":
            column.reading.white = source.white
        if name not in source.unnamed or column.missing < typed.rows or name in typed.strays:
            columns.append((name, column))
    if not columns:
        raise InvalidInput("The file has no values.", code="no_rows")
    return columns


def _check_held_types(typed: Converter, options: DatasetOptions, like: Sequence[ColumnSchema]) -> None:
    """A type that `like` holds must fit all but a few cells, and one that `types` gives must fit some."""
    held = {schema.name for schema in like}
    for name, report in typed.strays.items():
        schema, seen = typed.plan.schemas[name], typed.evidence[name]
        filled = seen.kinds.total()
        fits = report.count < filled
        if schema.name in held:
            is_own_type = decide_type(seen) == schema.type and report.count <= seen.kinds["word"] + seen.kinds["fault"]
            fits = are_few(report.count, filled) or is_own_type
        if not fits and (schema.name in held or name in options.types):
            place, cell = report.examples[0]
            raise InvalidInput(
                f"Column {quoted(name)} must be of type {schema.type}, but {report.count:,} of its cells do not fit; "
                f"in {place}, {quoted(cell)} {report.why}.",
                code="type_mismatch",
            )


def column_notes(typed: Converter, columns: Sequence[tuple[str, Column]]) -> list[Notice]:
    """`columns` pairs each column with its name in the file."""
    by_message: dict[tuple[str, str], list[str]] = {}
    for name, column in columns:
        for remark in _remarks(typed, name, column):
            by_message.setdefault(remark, []).append(column.name)
    notes = [
        Notice(code=code, message=message.replace("{}", listed(names), 1), column=names[0] if len(names) == 1 else None)
        for (code, message), names in by_message.items()
    ]
    reports = list(typed.strays.items())
    notes += [_stray_note(typed.plan.schemas[name].name, report) for name, report in reports[:_MOST_OF_A_KIND]]
    if others := [name for name, _ in reports[_MOST_OF_A_KIND:]]:
        notes.append(Notice(code="stray_values", message=f"Stray cells also became missing in {listed(others)}."))
    return notes


def _remarks(typed: Converter, name: str, column: Column) -> Iterator[tuple[str, str]]:
    """Each is a code, and a message with `{}` for the columns that share it."""
    seen, reading = typed.evidence[name], column.reading
    if name != column.name:
        yield "renamed", "Named {} as in the earlier dataset; the file differs in case or spacing."
    if column.type == "number":
        if seen.decimals[","] or (reading.decimal == "," and seen.ambiguous):
            yield "decimal_comma", "Read {} with a decimal comma."
        if reading.thousands:
            yield (
                "thousands",
                f"Read {'points' if reading.decimal == ',' else 'commas'} in {{}} as thousands separators.",
            )
        if reading.unit:
            yield "unit", f"Read the numbers in {{}} as written, without {quoted(reading.unit)}."
        if _DATE_NAME.search(name) and 20_000 < float(column.min or 0) <= float(column.max or 0) < 60_000:
            yield "serial_dates", "The numbers in {} may be spreadsheet dates; `types` can make them a datetime."
    elif column.type == "datetime" and reading.date_order and seen.orders:
        yield "date_order", f"Read the dates in {{}} as {ORDER_NAMES[reading.date_order]}."
    elif column.type in CODED_TYPES and seen.kinds["number"]:
        if seen.has_codes:
            yield (
                "codes",
                "Kept {} as codes, for leading zeros or more digits than a number holds; `types` overrides it.",
            )
        elif (seen.words or seen.units) and seen.kinds["number"] > seen.kinds["word"]:
            yield "mixed_values", "Too many cells in {} are not numbers to read it as numbers; `types` overrides it."
    reader = CellReader(column)
    gaps = sorted(gap for gap in seen.gaps if column.type not in CODED_TYPES or reader.level(gap) is None)
    if gaps:
        yield "missing_values", f"In {{}}, read {listed(gaps)} as missing."
    if "NA" in seen.gaps and "NA" not in gaps:
        yield "na_kept", "Read 'NA' in {} as a value, not as a missing one; `missing_values` overrides it."


def _stray_note(name: str, report: StrayReport) -> Notice:
    shown = ", ".join(f"{quoted(cell)} in {place}" for place, cell in report.examples)
    more = f" and {report.count - len(report.examples):,} more" if report.count > len(report.examples) else ""
    cells = "1 cell" if report.count == 1 else f"{report.count:,} cells"
    message = f"In column {quoted(name)}, {cells} could not be read and became missing: {shown}{more}."
    return Notice(code="stray_values", message=message, column=name)
