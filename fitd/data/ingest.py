"""An upload to a stored table and its profile."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from pydantic import ValidationError

from fitd.data import limits
from fitd.data.inference.decide import are_few, decide_type, with_spellings
from fitd.data.inference.notes import column_notes
from fitd.data.inference.profile import profile_column
from fitd.data.parsing.documents import load_json
from fitd.data.readers import open_source
from fitd.data.readers.json import JsonRows
from fitd.data.readers.source import Source
from fitd.data.storage import open_table, write_table
from fitd.data.typed import TypedFile
from fitd.errors import InvalidInput, listed, quoted
from fitd.specs.base import Notice
from fitd.specs.dataset import Column, ColumnSchema, DatasetOptions, DatasetRequest, Profile

_THREADED_ROWS = 100_000  # In shorter columns Python takes the time, and two threads gain nothing.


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
    opening = open_source(source, filename, options, like or (), scratch=destination.parent)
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
    opening: AbstractContextManager[Source],
    destination: Path,
    options: DatasetOptions,
    like: Sequence[ColumnSchema],
    on_growth: Callable[[int], None],
) -> Profile:
    try:
        with opening as source:
            typed = TypedFile(source, options, like)
            typed.feed(lambda batches: write_table(destination, (columns for _, columns in batches), on_growth))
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


def _profile(typed: TypedFile, source: Source, table: Path, fixed: set[str]) -> list[tuple[str, Column]]:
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


def _check_held_types(typed: TypedFile, options: DatasetOptions, like: Sequence[ColumnSchema]) -> None:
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
