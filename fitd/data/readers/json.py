"""JSON documents and JSON Lines."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from fitd.data import limits
from fitd.data.parsing.cells import from_values
from fitd.data.parsing.json_values import load_json
from fitd.data.parsing.names import flattened, unique_names
from fitd.data.parsing.words import tidy
from fitd.data.readers.base import BATCH_CELLS, Batch, TableReader
from fitd.data.readers.text import TextFile, lines_of
from fitd.errors import InvalidInput, quoted

# With a comment or a code fence above it, it is still meant as JSON, and is refused as such.
_START = re.compile(r'\s*(?:(?://|#|```).*\n\s*+|/\*[^*]*\*/\s*+)*+(?:\{\s*["}]|\[\s*[\[{\]])')


class JsonReader(TableReader):
    options = ("encoding",)

    def __init__(self, rows: Callable[[], Iterable[Any]], *, is_plain_utf8: bool = False) -> None:
        self._rows = rows
        self.is_plain_utf8 = is_plain_utf8

    def batches(self) -> Iterator[Batch]:
        pending: list[dict[str, Any]] = []
        cells = filled = 0
        names: set[str] = set()
        for at, row in enumerate(self._rows()):
            if not isinstance(row, dict):
                raise InvalidInput(f"Row {at + 1} must be an object with a value for each column, not {quoted(row)}.")
            if not pending:
                size = sum(map(_size, row.values())) + 1
            pending.append(row)
            names.update(row)
            filled += len(row)
            cells += max(size, len(names))
            if cells >= BATCH_CELLS // 2 and (len(pending) >= 64 or cells >= 4 * BATCH_CELLS):
                limits.check_count("columns", len(names), limits.COLUMNS)
                limits.check_fill(len(names) * (at + 1), filled)
                yield _batch(pending)
                pending, cells = [], 0
        if pending:
            yield _batch(pending)


def _size(cell: Any) -> int:
    """About how many numbers' worth of memory."""
    if isinstance(cell, list):
        return len(cell) * _size(cell[0]) if cell else 1
    return 1 + len(cell) // 32 if isinstance(cell, str | dict) else 1


def _batch(rows: list[dict[str, Any]]) -> Batch:
    columns = _transposed(rows)
    if any(not name or name != tidy(name) or dict in set(map(type, cells)) for name, cells in columns.items()):
        columns = _transposed([flattened(row) for row in rows])
    return Batch({name: from_values(cells, has_types=True) for name, cells in columns.items()}, len(rows))


def _transposed(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(chain.from_iterable(rows))
    limits.check_count("columns", len(names), limits.COLUMNS)
    limits.check_fill(len(names) * len(rows), sum(map(len, rows)))
    return {name: [row.get(name) for row in rows] for name in names}


def is_json(text: TextFile, filename: str) -> bool:
    with text.open() as stream:
        start = stream.read(4096)
    is_named = filename.lower().endswith((".json", ".jsonl", ".ndjson")) and start.lstrip().startswith(("{", "["))
    return is_named or bool(_START.match(start))


def open_json(text: TextFile) -> JsonReader:
    is_plain_utf8 = text.encoding == "utf-8"
    if _is_lines(text):
        return JsonReader(lambda: _lines(text), is_plain_utf8=is_plain_utf8)
    limits.check_bytes("A JSON file, unless it is JSON Lines,", text.path.stat().st_size, limits.JSON_BYTES)
    with text.open() as stream:
        content = stream.read()
    if not content.lstrip().startswith(("{", "[")):
        raise InvalidInput("The file has a comment or a code fence above its JSON; remove it.", code="invalid_json")
    rows = _rows_of(load_json(content, "The file"))
    return JsonReader(lambda: rows, is_plain_utf8=is_plain_utf8)


def _is_lines(text: TextFile) -> bool:
    """Whether it is JSON Lines: the first line is a whole object, and another follows."""
    with text.open() as stream:
        start = stream.read(4096).lstrip()
        if not start.startswith("{"):
            return False
        first, _, rest = (start + stream.readline(limits.ROW_BYTES) + stream.read(4096)).partition("\n")
    return first.rstrip().endswith("}") and rest.lstrip().startswith("{")


def _lines(text: TextFile) -> Iterator[Any]:
    with text.open() as stream:
        for number, line in enumerate(lines_of(stream), 1):
            if not line.isspace():
                yield load_json(line, f"Line {number}")


def _rows_of(document: Any) -> list[Any]:
    """Rows, an object around them, an object of columns, or the other layouts that pandas writes."""
    if isinstance(document, list):
        return [{"x": row} if isinstance(row, list) else row for row in document]
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list) and all(isinstance(row, list) for row in data):
        names, _ = unique_names(list(map(str, names)))
        if any(len(row) != len(names) for row in data):
            raise InvalidInput('Each row in "data" must have one value for each name in "columns".')
        return [dict(zip(names, row, strict=True)) for row in data]
    tables = [key for key, part in document.items() if isinstance(part, list) and part and isinstance(part[0], dict)]
    if len(tables) == 1 or isinstance(document.get("rows"), list):
        return _rows_of(document[tables[0] if len(tables) == 1 else "rows"])
    parts = list(document.values())
    if parts and all(isinstance(part, list) for part in parts):
        if len(set(map(len, parts))) > 1:
            raise InvalidInput("The columns of the JSON object differ in length.")
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    if parts and all(isinstance(part, dict) for part in parts):
        if all(map(str.isdigit, document)) and not all(map(str.isdigit, parts[0])):
            return parts
        keys = dict.fromkeys(chain.from_iterable(parts))
        limits.check_fill(len(keys) * len(parts), sum(map(len, parts)))
        return [{name: part.get(key) for name, part in document.items()} for key in keys]
    return [document]
