"""One sheet of an Excel workbook, read as Excel shows it: 58.1% is 58.1, and 501 formatted as 00000 is 00501."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any
from zipfile import ZipFile

from openpyxl.utils.cell import get_column_letter

from fitd.data import limits
from fitd.data.layout.header import HEAD_ROWS
from fitd.data.layout.rows import Block, TextRow
from fitd.data.parsing.cells import cell_text
from fitd.data.parsing.damage import refusing_damage
from fitd.data.parsing.names import match_names
from fitd.data.readers.base import Batch
from fitd.data.readers.grid import GridReader
from fitd.data.readers.xlsx import Findings, Merge, Sheet, Workbook
from fitd.errors import InvalidInput, listed, quoted, suggestion
from fitd.specs.base import Notice
from fitd.specs.dataset import ColumnSchema, DatasetOptions

_WHAT = "The workbook"


class SheetReader(GridReader):
    options = ("sheet", "header", "skip_rows", "last_line")
    is_ragged = True

    def __init__(
        self, archive: ZipFile, options: DatasetOptions, like: Sequence[ColumnSchema], scoring: bool, stack: ExitStack
    ) -> None:
        sizes = {member.filename: member.file_size for member in archive.infolist() if member.filename.endswith("ml")}
        limits.check_bytes("The unpacked workbook", sum(sizes.values()), limits.WORKBOOK_BYTES)
        with refusing_damage(_WHAT):
            self._book = Workbook(archive)
        self._was_chosen, self._findings = options.sheet is not None, Findings()
        heads = []
        for sheet in _candidates(self._book.sheets, options.sheet):
            with refusing_damage(f"The sheet {quoted(sheet.title)}"):
                merges = self._book.merges(sheet)
            rows = self._rows(sheet, merges, options.skip_rows or 0)
            texts = (TextRow(line, list(map(cell_text, cells))) for line, cells in rows)
            head = list(islice((row for row in texts if "".join(row.cells).strip()), HEAD_ROWS))
            heads.append((sheet, merges, head))
            if sum(sum(map(bool, row.cells)) > 1 for row in head) > 1:
                break
        else:
            heads.sort(key=lambda one: len(one[2]))
        if not heads:
            raise InvalidInput("The workbook has no visible sheet; `sheet` chooses a hidden one.", code="no_rows")
        self._sheet, self._merges, head = heads[-1]
        self.sheets, self.sheet = [one.title for one in self._book.sheets], self._sheet.title
        stack.enter_context(self._naming_the_sheet())
        super().__init__(head, options, like)
        self._needed = set(match_names([one.name for one in like], self.names).values()) if scoring else set(self.names)

    @property
    def typed_columns(self) -> Collection[str]:
        return {name for at, name in enumerate(self.names) if at in self._findings.typed}

    def blocks(self) -> Iterator[Block]:
        self._findings = Findings()
        named = {at for at, name in enumerate(self.names) if name not in self.unnamed or not self.layout.header}
        return self.blocks_of(self._rows(self._sheet, self._merges, self.layout.first_line - 1, named))

    def batches(self) -> Iterator[Batch]:
        last_line = 0
        for batch in super().batches():
            assert batch.lines is not None
            last_line = int(batch.lines[-1])
            self._check_formulas(self._findings.uncalculated, last_line)
            yield batch
        goes_on = last_line + 1 in self._findings.blank_lines  # in rows that are all formulas, and so look empty
        self._check_formulas(self._findings.uncalculated, last_line + goes_on or limits.CELLS)
        zeros = {at: lines for at, lines in self._findings.zeros.items() if at not in self._findings.calculated}
        self._check_formulas(zeros, last_line)

    def notes(self) -> list[Notice]:
        if self._was_chosen or len(self._book.sheets) == 1:
            return super().notes()
        return [Notice(code="sheet", message=f"Read {self._choice()}"), *super().notes()]

    def _choice(self) -> str:
        if len(self._book.sheets) == 1:
            return f"the sheet {quoted(self._sheet.title)}."
        return f"the sheet {quoted(self._sheet.title)} of {listed(self.sheets)}; `sheet` chooses another."

    @contextmanager
    def _naming_the_sheet(self) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            detail = f"{error.detail} This is in {self._choice()}"
            raise InvalidInput(detail, code=error.code, loc=error.loc) from None

    def _check_formulas(self, first_lines: dict[int, int], last_line: int) -> None:
        for at, line in first_lines.items():
            if line <= last_line and at < len(self.names) and self.names[at] in self._needed:
                raise InvalidInput(
                    f"Column {quoted(self.names[at])} has formulas that were never calculated, first in cell "
                    f"{get_column_letter(at + 1)}{line}. Recalculate the workbook in a spreadsheet and save it, or "
                    "write values in place of the formulas.",
                    code="uncalculated_formulas",
                )

    def _rows(
        self, sheet: Sheet, merges: Sequence[Merge], skipped: int, named: Collection[int] = ()
    ) -> Iterator[tuple[int, list[Any]]]:
        """A merged cell fills its rows, and those of its columns that are `named`."""
        size = filled = characters = 0
        last_line, merged = skipped, _MergedCells(merges)
        with refusing_damage(f"The sheet {quoted(sheet.title)}"):
            for line, row in self._book.rows(sheet, self._findings, skipped):
                filled += len(row) - row.count(None)
                if merges and row:
                    merged.fill(line, row, named)
                if line <= skipped:
                    continue
                limits.check_fill((size := size + len(row)) // 10, filled)
                # A shared string is stored once, however many cells repeat it.
                characters += sum([len(cell) for cell in row if cell.__class__ is str])
                limits.check_bytes("The unpacked workbook", characters, limits.WORKBOOK_BYTES)
                if line > last_line + 1:
                    yield last_line + 1, []  # A sheet need not store its empty rows.
                yield (last_line := line), row


class _MergedCells:
    """Copies the value of each merged cell, which only its first cell stores, to the rows that pass."""

    def __init__(self, merges: Sequence[Merge]) -> None:
        self._waiting = list(reversed(merges))
        self._open: dict[int, tuple[Merge, Any]] = {}  # by their first column

    def fill(self, line: int, row: list[Any], named: Collection[int]) -> None:
        while self._waiting and self._waiting[-1].top <= line:
            merge = self._waiting.pop()
            if merge.top == line and merge.left < len(row) and row[merge.left] is not None:
                self._open[merge.left] = merge, row[merge.left]
        self._open = {left: one for left, one in self._open.items() if one[0].bottom >= line}
        is_heading = len(row) - row.count(None) == 1 and all(one.top == line for one, _ in self._open.values())
        last = max(named, default=0) if self._open else 0
        done = 0  # Ranges that overlap, as only a damaged file's do, must not multiply the work.
        for left, (merge, value) in sorted(self._open.items()):
            right = left if is_heading else max(left, min(merge.right, last))
            for at in range(max(left, done), done := max(done, right + 1)):
                if at == left or at in named:
                    row += [None] * (at + 1 - len(row))
                    row[at] = value


def _candidates(sheets: Sequence[Sheet], wanted: str | int | None) -> Sequence[Sheet]:
    if wanted is None:
        return [sheet for sheet in sheets if sheet.is_visible]
    found = [sheet for at, sheet in enumerate(sheets) if wanted in (at, sheet.title)]
    if not found:
        hint = suggestion(str(wanted), (sheet.title for sheet in sheets))
        raise InvalidInput(f"The workbook has no sheet {quoted(wanted)}; {hint}", loc=("options", "sheet"))
    return found
