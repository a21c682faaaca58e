"""One sheet of an Excel workbook, read as Excel shows it: 58.1% is 58.1, and 501 formatted as 00000 is 00501."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl

from fitd.data import limits
from fitd.data.layout.header import HEAD_ROWS
from fitd.data.layout.rows import Block, TextRow
from fitd.data.parsing.cells import cell_text
from fitd.data.readers.archive import refusing_damage
from fitd.data.readers.grid import GridReader
from fitd.errors import InvalidInput, listed, quoted, suggestion
from fitd.specs.base import Notice
from fitd.specs.dataset import ColumnSchema, DatasetOptions

_WHAT = "The workbook"
_LITERAL = re.compile(r'"[^"]*"|\\.')
_EXCEL_ROWS = 1 << 20
warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions that it would not write back


class SheetReader(GridReader):
    options = ("sheet", "header", "skip_rows", "last_line")
    is_ragged = True

    def __init__(
        self, path: Path, archive: ZipFile, options: DatasetOptions, like: Sequence[ColumnSchema], stack: ExitStack
    ) -> None:
        sizes = {member.filename: member.file_size for member in archive.infolist() if member.filename.endswith("ml")}
        limits.check_bytes("The unpacked workbook", sum(sizes.values()), limits.WORKBOOK_BYTES)
        in_memory = sum(size for name, size in sizes.items() if not name.startswith(("xl/worksheets/", "xl/pivot")))
        limits.check_bytes("The text of the workbook", in_memory, limits.WORKBOOK_TEXT_BYTES)
        file = stack.enter_context(path.open("rb"))
        with refusing_damage(_WHAT):
            book = stack.enter_context(closing(openpyxl.load_workbook(file, True, data_only=True, keep_links=False)))
        self._titles = [sheet.title for sheet in book.worksheets]
        self._was_chosen = options.sheet is not None
        heads = []
        for sheet in _candidates(book.worksheets, options.sheet):
            rows = ((line, list(map(cell_text, cells))) for line, cells in _rows(sheet, options.skip_rows or 0))
            heads.append((sheet, list(islice((TextRow(*row) for row in rows if "".join(row[1]).strip()), HEAD_ROWS))))
            if sum(sum(map(bool, row.cells)) > 1 for row in heads[-1][1]) > 1:
                break
        else:
            heads.sort(key=lambda pair: len(pair[1]))
        super().__init__(heads[-1][1] if heads else [], options, like)
        self._sheet = heads[-1][0]

    def blocks(self) -> Iterator[Block]:
        return self.blocks_of(_rows(self._sheet, self.layout.first_line - 1))

    def notes(self) -> list[Notice]:
        if self._was_chosen or len(self._titles) == 1:
            return super().notes()
        message = f"Read the sheet {quoted(self._sheet.title)} of {listed(self._titles)}; `sheet` chooses another."
        return [Notice(code="sheet", message=message), *super().notes()]


def _candidates(sheets: Sequence[Any], wanted: str | int | None) -> Sequence[Any]:
    if wanted is None:
        return [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    found = [sheet for at, sheet in enumerate(sheets) if wanted in (at, sheet.title)]
    if not found:
        hint = suggestion(str(wanted), (sheet.title for sheet in sheets))
        raise InvalidInput(f"The workbook has no sheet {quoted(wanted)}; {hint}", loc=("options", "sheet"))
    return found


def _rows(sheet: Any, skipped: int) -> Iterator[tuple[int, list[Any]]]:
    """Rows without the empty cells at their ends."""
    sheet.reset_dimensions()  # Many programs declare a wrong size.
    size = filled = characters = 0
    with refusing_damage(_WHAT):
        for line, cells in enumerate(sheet.iter_rows(min_row=skipped + 1), skipped + 1):
            limits.check_count("rows in a sheet", line, _EXCEL_ROWS)
            row = [None if cell.value is None else _displayed(cell) for cell in cells]
            size, filled = size + len(row), filled + len(row) - row.count(None)
            limits.check_fill(size // 10, filled)
            # A shared string is stored once, however many cells repeat it.
            characters += sum(len(cell) for cell in row if isinstance(cell, str))
            limits.check_bytes("The unpacked workbook", characters, limits.WORKBOOK_BYTES)
            while row and row[-1] is None:
                row.pop()
            yield line, row


def _displayed(cell: Any) -> Any:
    value = cell.value
    if type(value) not in (int, float) or (style := cell.number_format or "General") == "General":
        return value
    if "%" in _LITERAL.sub("", style):
        return f"{value * 100:#.15g}%"
    if len(style) > 1 and not style.strip("0") and value >= 0 and value % 1 == 0:
        return str(int(value)).zfill(len(style))
    return value
