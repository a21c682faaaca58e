"""An upload to a stored table, its profile, and the notes on how it was read."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from fitd.data import limits
from fitd.data.inference.converter import Converter
from fitd.data.inference.profile import profile_column
from fitd.data.inference.schema import DATE_NAME, are_tolerable, has_lettered_codes, infer_type, with_spellings
from fitd.data.parsing.dates import ORDER_NAMES
from fitd.data.parsing.json_values import load_json
from fitd.data.parsing.numbers import plain
from fitd.data.parsing.values import CODED_TYPES, CellReader
from fitd.data.readers import FORMAT_OPTIONS, open_reader
from fitd.data.readers.base import TableReader
from fitd.data.readers.json import JsonReader
from fitd.data.table import Table, open_table, save_table
from fitd.errors import InvalidInput, listed, quoted
from fitd.specs.base import Notice
from fitd.specs.dataset import Column, ColumnSchema, DatasetOptions, DatasetRequest, Preview, Profile

_THREADED_ROWS = 100_000  # A shorter column's time goes to Python code, which holds the GIL.
_PREVIEWED_ROWS = 10


def ingest(
    path: Path,
    filename: str,
    destination: Path,
    options: DatasetOptions,
    like: Sequence[Column] | None = None,
    *,
    on_growth: Callable[[int], None] = lambda _: None,
) -> Profile:
    """Writes the one file that is stored as the dataset. `like` holds the columns that `options.like` names.

    `on_growth` is told how many bytes are written, so that storing can begin early. At 0 the file starts afresh.
    """
    opening = open_reader(path, filename, options, like or (), scratch=destination.parent)
    return _store(opening, destination, options, like or (), on_growth)


def preview(path: Path, filename: str, table: Path, options: DatasetOptions, like: Sequence[Column] = ()) -> Preview:
    """What `ingest` makes of the file. All of it is read, into `table`, since types are decided on whole columns."""
    with open_reader(path, filename, options, like, scratch=table.parent) as reader:
        profile = _store(nullcontext(reader), table, options, like, lambda _: None)
    try:
        rows = Table(table, profile).rows(0, _PREVIEWED_ROWS)
    except InvalidInput:  # So many of these rows are more than a page may hold.
        rows = Table(table, profile).rows(0, 1)
    unused = [name for name in FORMAT_OPTIONS if name not in reader.options]
    return Preview(
        **dict(profile), first_rows=rows, unused_options=unused, sheets=list(reader.sheets), sheet=reader.sheet
    )


def ingest_request(
    body: Path, destination: Path, like: Sequence[Column] = (), *, on_growth: Callable[[int], None] = lambda _: None
) -> tuple[str | None, Profile]:
    """The same for the rows in a JSON request body. Also returns the name that the body gives the dataset."""
    limits.check_bytes("The body", body.stat().st_size, limits.JSON_BYTES)
    document = load_json(body.read_bytes())
    if not isinstance(document, dict) or not isinstance(document.get("rows"), list):
        raise InvalidInput('The body must be an object whose "rows" is a list of objects.', loc=("rows",))
    try:
        name = DatasetRequest.model_validate(document | {"rows": []}).name
    except ValidationError as error:
        first = error.errors()[0]
        why = first["msg"].removeprefix("Value error, ").rstrip(".")
        where = quoted(first["loc"][0]) if first["loc"] else "the body"
        raise InvalidInput(f"In {where}: {why}.", loc=first["loc"]) from None
    rows = nullcontext(JsonReader(lambda: document["rows"]))
    return name, _store(rows, destination, DatasetOptions(), like, on_growth)


def _store(
    opening: AbstractContextManager[TableReader],
    destination: Path,
    options: DatasetOptions,
    like: Sequence[Column],
    on_growth: Callable[[int], None],
) -> Profile:
    try:
        with opening as reader:
            converter = Converter(reader, options, [_before_profile(column) for column in like])
            converter.feed(lambda batches: save_table(destination, (columns for _, columns in batches), on_growth))
            notes = reader.notes()
        _check_given_types(converter, options, like)
        fixed = {*options.types, *reader.types, *(one.name for one in like)}
        columns = _profile(converter, reader, destination, fixed, like)
    except BaseException:
        destination.unlink(missing_ok=True)
        raise
    notes = [*notes, *_column_notes(converter, columns)]
    names = {column.name for _, column in columns}
    if lacking := [schema.name for schema in like if schema.name not in names]:
        notes.append(Notice(code="missing_column", message=f"The file lacks the earlier dataset's {listed(lacking)}."))
    return Profile(rows=converter.rows, columns=[column for _, column in columns], notes=notes)


def _before_profile(column: Column) -> Column:
    """Cells are stored with their codes for no data and their spellings, which the profile then names."""
    return column.with_reading(no_data=None, variants=None)


def _profile(
    converter: Converter, reader: TableReader, table: Path, fixed: set[str], like: Sequence[Column]
) -> list[tuple[str, Column]]:
    """Each column with its name in the file. A column with neither a name nor a value is left out."""
    schemas = [
        converter.with_strays(name, with_spellings(schema, converter.evidence[name]))
        for name, schema in converter.plan.schemas.items()
    ]
    earlier, width = {column.name: column for column in like}, len(schemas)

    def describe(positions: range) -> list[Column]:
        with open_table(table) as file:
            return [
                profile_column(file, one, earlier.get(one.name), position=at, width=width, is_fixed=one.name in fixed)
                for at, one in zip(positions, schemas[positions.start :], strict=False)
            ]

    halves = range(width // 2), range(width // 2, width)
    with ThreadPoolExecutor(2) as pool:
        each = pool.map if converter.rows >= _THREADED_ROWS else map
        described = [column for half in each(describe, halves) for column in half]
    columns = []
    for name, column in zip(converter.plan.schemas, described, strict=True):
        if name == reader.split_column:
            column.role = "split"
        if name in reader.identifiers:
            column.role = "identifier"
        if column.type == "array":
            column.reading = column.reading.model_copy(update=reader.picture_reading)
        if name not in reader.unnamed or column.missing < converter.rows or name in converter.invalid_cells:
            columns.append((name, column))
    if not columns:
        raise InvalidInput("The file has no values.", code="no_rows")
    return columns


def _check_given_types(converter: Converter, options: DatasetOptions, like: Sequence[ColumnSchema]) -> None:
    """A type from `like` must fit all but a few cells, and one from the option `types` must fit some."""
    inherited = {schema.name for schema in like}
    for name, report in converter.invalid_cells.items():
        schema, seen = converter.plan.schemas[name], converter.evidence[name]
        filled = seen.kinds.total()
        fits = report.count < filled
        if schema.name in inherited:
            is_own_type = (
                infer_type(name, seen) == schema.type and report.count <= seen.kinds["word"] + seen.kinds["error"]
            )
            fits = are_tolerable(report.count, filled) or is_own_type
        if not fits and (schema.name in inherited or name in options.types):
            place, cell = report.examples[0]
            raise InvalidInput(
                f"Column {quoted(name)} must be of type {schema.type}, but {report.count:,} of its cells do not fit; "
                f"in {place}, {quoted(cell)} {report.why}.",
                code="type_mismatch",
            )


def _column_notes(converter: Converter, columns: Sequence[tuple[str, Column]]) -> list[Notice]:
    """`columns` pairs each column with its name in the file."""
    by_message: dict[tuple[str, str], list[str]] = {}
    for name, column in columns:
        for note in _notes_on(converter, name, column):
            by_message.setdefault(note, []).append(column.name)
    notes = [
        Notice(code=code, message=message.replace("{}", listed(names), 1), column=names[0] if len(names) == 1 else None)
        for (code, message), names in by_message.items()
    ]
    notes += [no_data_note(column) for name, column in columns if _holds_no_data_code(converter, name, column)]
    return notes + converter.stray_notes()


def _notes_on(converter: Converter, name: str, column: Column) -> Iterator[tuple[str, str]]:
    """Each is a code, and a message with `{}` for the columns that share it."""
    seen, reading = converter.evidence[name], column.reading
    if name != column.name:
        yield "renamed", "Named {} as in the earlier dataset; the file differs in case or spacing."
    if column.type == "number":
        if seen.decimals[","] or (reading.decimal == "," and seen.ambiguous):
            yield "decimal_comma", "Read {} with a decimal comma."
        if reading.thousands:
            marks = "points" if reading.decimal == "," else "commas"
            yield "thousands", f"Read {marks} in {{}} as thousands separators."
        if reading.notation == "duration":
            short = {"h:mm": ", and 12:30 as hours and minutes", "m:ss": ", and 12:30 as minutes and seconds", None: ""}
            yield "durations", f"Read the durations or times of day in {{}} as seconds{short[reading.short_clock]}."
        if reading.notation == "magnitude":
            yield "magnitudes", "Multiplied out the numbers in {}, so that 1.5K is 1500 and 2M is 2000000."
        if reading.unit:
            yield "unit", f"Read the numbers in {{}} as written, without {quoted(reading.unit)}."
        if DATE_NAME.search(name) and 20_000 < float(column.min or 0) <= float(column.max or 0) < 60_000:
            yield "serial_dates", "The numbers in {} may be spreadsheet dates; `types` can make them a datetime."
    elif reading.date_digits:
        yield "compact_dates", "Read the digits in {} as dates, the year first; `types` overrides it."
    elif column.type == "datetime" and reading.date_order and seen.date_orders:
        yield "date_order", f"Read the dates in {{}} as {ORDER_NAMES[reading.date_order]}."
    elif column.type in CODED_TYPES and seen.kinds["number"]:
        if seen.has_codes:
            why = "leading zeros or more digits than a number holds"
            yield "codes", f"Kept {{}} as codes, for {why}; `types` overrides it."
        elif has_lettered_codes(seen):
            yield "codes", "Kept {} as codes, since some hold a letter; `types` overrides it."
        elif (seen.words or seen.units) and seen.kinds["number"] > seen.kinds["word"]:
            yield "mixed_values", "Too many cells in {} are not numbers to read it as numbers; `types` overrides it."
    if reading.variants:
        pairs = ", ".join(f"{quoted(one)} as {quoted(shown)}" for one, shown in islice(reading.variants.items(), 3))
        yield "spellings", f"In {{}}, took the spellings of a word for one value, such as {pairs}."
    missing = sorted(seen.missing_spellings)
    if missing and column.type in CODED_TYPES:
        reader = CellReader(column)
        missing = [one for one in missing if reader.level(one) is None]
    if missing:
        yield "missing_values", f"In {{}}, read {listed(missing)} as missing."
    if "NA" in seen.missing_spellings and "NA" not in missing:
        yield "na_kept", "Read 'NA' in {} as a value, not as a missing one; `missing_values` overrides it."


def _holds_no_data_code(converter: Converter, name: str, column: Column) -> bool:
    """A column inherits the codes of the one that it is like, whether or not it holds any."""
    if not column.reading.no_data:
        return False
    invalid = converter.invalid_cells[name].count if name in converter.invalid_cells else 0
    return converter.evidence[name].kinds.total() - invalid > converter.rows - column.missing


def no_data_note(column: Column) -> Notice:
    codes = listed(map(plain, column.reading.no_data or ()))
    message = (
        f"In column {quoted(column.name)}, took {codes} for no data, as it lies far from all other values; "
        "if it is real, upload with `missing_values` set, if only to []."
    )
    return Notice(code="no_data_code", message=message, column=column.name)
