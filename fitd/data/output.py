"""Writes a table as CSV or a workbook, so that it opens correctly in a spreadsheet and no cell runs as a formula.

A table of predictions copies from its input the columns that `keep` names, and the CSV dialect.
"""

import codecs
import io
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import IO, TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import orjson

from fitd.columns import Array
from fitd.data.parsing.json_values import json_text
from fitd.data.parsing.names import match_names
from fitd.data.parsing.numbers import numeral
from fitd.data.parsing.values import as_text
from fitd.errors import InvalidInput, quoted, suggestion
from fitd.specs.base import Label
from fitd.specs.dataset import DecimalMark

if TYPE_CHECKING:  # The app imports this module, and must not load Arrow.
    from fitd.data.readers.base import Batch, TableReader

TableFormat = Literal["csv", "xlsx"]
MEDIA_TYPES: dict[TableFormat, str] = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


class Formatted(NamedTuple):
    """A date, duration or percentage as a workbook holds it."""

    number: float
    number_format: str


Cell = Label | Formatted | None  # Only a workbook takes `Formatted`.
OutputBatch = Sequence[Sequence[Cell] | Array]  # some rows of the table, column by column

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠].", re.DOTALL)
_CELLS_IN_MEMORY = 100_000  # of a workbook
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_TEXT, _SHEET_INTEGERS = 1_048_576, 16_384, 32_767, 10**15
_SHEET_EPOCH = datetime(1899, 12, 30)
_TYPED = re.compile(
    r"(?P<boolean>(?i:true|false))|(?P<percent>-?\d{1,15}(?:\.\d+)?)%"
    r"|-?(?P<hours>\d{1,7}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)"
    r"|\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?",
    re.ASCII,
)


@dataclass(frozen=True)
class Dialect:
    """How a CSV file is written. Its encoding is always UTF-8."""

    delimiter: str = ","
    decimal: DecimalMark = "."
    bom: bool = True  # Without it, Excel takes the file for its own code page.


def table_bytes(format: TableFormat, header: Sequence[str], rows: Iterable[Sequence[Label | None]]) -> bytes:
    file = io.BytesIO()
    columns = list(zip(*rows, strict=True))
    scratch = Path(gettempdir()) if sum(map(len, columns)) > _CELLS_IN_MEMORY else None
    write_table(file, format, header, [columns], Dialect(), scratch)
    return file.getvalue()


def write_table(
    file: IO[bytes],
    format: TableFormat,
    header: Sequence[str],
    batches: Iterable[OutputBatch],
    dialect: Dialect,
    scratch: Path | None = None,
) -> None:
    """Without a `scratch` folder a workbook is built in memory, and so needs no room on a disk."""
    names: OutputBatch = [[name] for name in header]
    everything = chain([names], (batch for batch in batches if batch and len(batch[0])))
    if format == "csv":
        _write_csv(file, everything, dialect)
    else:
        _write_workbook(file, everything, scratch)


def _write_csv(file: IO[bytes], batches: Iterable[OutputBatch], dialect: Dialect) -> None:
    # A spreadsheet that splits at another separator would find a formula behind it.
    needs_quotes = re.compile(rf'[{re.escape(dialect.delimiter)}"\r\n]|[,;\t]\s*[=+@-]').search

    @lru_cache(maxsize=4096, typed=True)
    def field(cell: Label | None) -> str:
        if cell is None or (isinstance(cell, float) and not math.isfinite(cell)):
            return ""
        text = _escape_formula(cell) if isinstance(cell, str) else as_text(cell).replace(".", dialect.decimal)
        return '"' + text.replace('"', '""') + '"' if needs_quotes(text) else text

    def fields(column: Sequence[Cell] | Array) -> Iterable[str]:
        if not isinstance(column, np.ndarray):
            return map(field, column)
        texts = _json_numbers(column)[1:-1].decode().replace("null", "").replace(",", " ").replace(".", dialect.decimal)
        return map('"{}"'.format, texts.split(" ")) if dialect.decimal == dialect.delimiter else texts.split(" ")

    file.write(codecs.BOM_UTF8 * dialect.bom)
    for batch in batches:
        lines = map(dialect.delimiter.join, zip(*map(fields, batch), strict=True))
        file.write("".join([(line or '""') + "\r\n" for line in lines]).encode(errors="replace"))


def _escape_formula(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula. A signed number needs none."""
    if not _FORMULA.match(text):
        return text
    number = numeral(text.strip(" "))
    return text if number and not (number.unit or "")[:1].isalpha() else "'" + text


def _json_numbers(numbers: Array) -> bytes:
    """Each with the fewest digits that read back as it, in its own precision."""
    return orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)


def _write_workbook(file: IO[bytes], batches: Iterable[OutputBatch], scratch: Path | None) -> None:
    """Text is written as text, which a workbook never takes for a formula."""
    import xlsxwriter  # only here, since the process that answers requests imports this module

    with (
        TemporaryDirectory(dir=scratch) if scratch else nullcontext() as folder,
        xlsxwriter.Workbook(
            file, {"constant_memory": True, "in_memory": not folder, "tmpdir": folder, "use_zip64": True}
        ) as book,
    ):
        sheet, row = book.add_worksheet(), 0
        sheet.freeze_panes(1, 0)
        style = cache(lambda number_format: book.add_format({"num_format": number_format}))
        widths: list[int] = []
        for batch in batches:
            if row + len(batch[0]) > _SHEET_ROWS or len(batch) > _SHEET_COLUMNS:
                raise InvalidInput(f"A sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns; ask for CSV.")
            columns = [orjson.loads(_json_numbers(one)) if isinstance(one, np.ndarray) else one for one in batch]
            widths = widths or [min(max(len(str(name)) + 2, 12), 40) for (name,) in batch]
            for cells in zip(*columns, strict=True):
                for column, cell in enumerate(cells):
                    if isinstance(cell, Formatted):
                        sheet.write_number(row, column, cell.number, style(cell.number_format))
                        widths[column] = max(widths[column], len(cell.number_format) + 1)  # or Excel shows ####
                    else:
                        _write_cell(sheet, row, column, cell)
                row += 1
        for column, width in enumerate(widths):
            sheet.set_column(column, column, width)


def _write_cell(sheet: Any, row: int, column: int, cell: Label | None) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, str) or (isinstance(cell, int) and abs(cell) >= _SHEET_INTEGERS):
        text = str(cell)
        if len(text) > _SHEET_TEXT:
            raise InvalidInput(f"Row {row} has a cell of more than the {_SHEET_TEXT:,} characters that a sheet holds.")
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for ready-made XML.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, column, text)
    elif cell is not None and math.isfinite(cell):
        sheet.write_number(row, column, cell)


def names_to_keep(keep: Sequence[str], present: Sequence[str]) -> list[str]:
    if "*" in keep:
        return list(present)
    matched = match_names(keep, present)
    for name in keep:
        if name not in matched:
            hint = suggestion(name, present) if present else "the input has none to keep."
            raise InvalidInput(f"`keep` names the unknown column {quoted(name)}; {hint}", loc=["keep"])
    return list(dict.fromkeys(matched[name] for name in keep))


def passthrough_value(cell: object) -> Label | None:
    return cell if cell is None or isinstance(cell, str | int | float) else json_text(cell)


def dialect_of(reader: "TableReader", file_decimal: DecimalMark | None) -> Dialect:
    """The input's dialect. If it shows no decimal mark, semicolons between its cells imply the decimal comma."""
    delimiter = reader.delimiter or ","
    decimal = file_decimal or ("," if delimiter == ";" else ".")
    if reader.delimiter is None and decimal == ",":
        delimiter = ";"
    return Dialect(delimiter, decimal, bom=not reader.is_plain_utf8)


def passthrough_cells(
    reader: "TableReader", batch: "Batch", name: str, decimal: DecimalMark, *, for_sheet: bool
) -> Sequence[Cell]:
    """The cells as they were written. In a workbook they have the types that they had, or that their text shows."""
    cells = batch.columns.get(name)
    if cells is None:
        return [None] * batch.rows
    if cells.arrays is not None:
        return list(map(passthrough_value, cells.values()))
    typed = reader.typed_columns
    if not for_sheet or cells.text is None:
        return cells.values()
    if (typed is None or cells.quoted is False) and (numbers := cells.bare_numbers(decimal)) is not None:
        return numbers
    has_types = not cells.quoted if typed is None else name in typed
    return list(map(_typed, cells.values())) if has_types else cells.values()


@lru_cache(maxsize=4096, typed=True)
def _typed(cell: Label | None) -> Cell:
    """What a reader's text stood for. Excel has no zones, negative durations or days before March 1900."""
    if not isinstance(cell, str) or not (found := _TYPED.fullmatch(cell)):
        return cell
    if found["boolean"]:
        return cell.lower() == "true"
    if found["percent"]:
        return Formatted(float(f"{found['percent']}e-2"), "0.00%")
    if found["hours"]:
        days = (int(found["hours"]) * 3600 + int(found["minutes"]) * 60 + float(found["seconds"])) / 86_400
        return cell if cell[0] == "-" else Formatted(days, "hh:mm:ss" if len(cell) == 8 and days < 1 else "[h]:mm:ss")
    try:
        days = (datetime.fromisoformat(cell) - _SHEET_EPOCH) / timedelta(days=1)
    except ValueError:
        return cell
    return cell if days < 61 else Formatted(days, "yyyy-mm-dd hh:mm:ss" if days % 1 else "yyyy-mm-dd")
