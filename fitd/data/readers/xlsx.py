"""The parts of an .xlsx file (ECMA-376), streamed to rows of cells as Excel shows them.

The libraries hide what fitd needs: calamine has no number formats, and openpyxl gives either a formula or its result,
reads no Strict Open XML, and knows merged cells only in a sheet that it holds whole.
"""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring
from zipfile import ZipFile

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.cell import column_index_from_string
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601

from fitd.data import limits
from fitd.data.parsing.cells import cell_text

_LITERAL = re.compile(r'"[^"]*"|\\.')
_DATE_PART = re.compile(r"(?i)\[[^]]*]|([dy]|mmm)")
_MERGE = re.compile(rb"""mergeCell(?<=[<:]mergeCell)\s+ref=["']([A-Z]{1,3})(\d{1,7}):([A-Z]{1,3})(\d{1,7})["']""")
_TRUE = ("1", "true")
_EXCEL_ROWS = 1 << 20
_BLOCK_BYTES = 1 << 13  # A small tree is freed before the garbage collector comes to walk it.


class Sheet(NamedTuple):
    title: str
    part: str
    is_visible: bool


class Merge(NamedTuple):
    top: int  # lines, from 1
    bottom: int
    left: int  # columns, from 0
    right: int


@dataclass
class Findings:
    """What a pass over a sheet has met that its rows do not show. Columns count from 0."""

    typed: set[int] = field(default_factory=set)  # columns with a date, boolean or percentage, which became text
    calculated: set[int] = field(default_factory=set)  # columns in which a formula has a result
    uncalculated: dict[int, int] = field(default_factory=dict)  # a column's first line in which one has none
    zeros: dict[int, int] = field(default_factory=dict)  # the same, where a 0 may stand in for the result
    blank_lines: set[int] = field(default_factory=set)  # those of `uncalculated` in which no cell has a value


class Workbook:
    """Names are matched in any namespace, since Strict Open XML differs from the usual kind in little else."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        book, parts = self._whole("xl/workbook.xml"), {}
        for link in self._whole("xl/_rels/workbook.xml.rels"):
            part = posixpath.normpath(posixpath.join("/xl", link.attrib["Target"])).lstrip("/")
            parts[link.get("Id")] = link.attrib["Type"].rpartition("/")[2], part
        self.sheets = []
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            kind, part = parts.get(next((to for name, to in sheet.items() if name.endswith("}id")), None), ("", ""))
            if kind == "worksheet":
                self.sheets.append(Sheet(sheet.attrib["name"], part, sheet.get("state", "visible") == "visible"))
        is_1904 = any(one.get("date1904") in _TRUE for one in book.iterfind("{*}workbookPr"))
        self._epoch = MAC_EPOCH if is_1904 else WINDOWS_EPOCH
        # A program that cannot calculate asks Excel to, and XlsxWriter stores 0 as each result until then.
        self._awaits_calculation = any(one.get("fullCalcOnLoad") in _TRUE for one in book.iterfind("{*}calcPr"))
        by_kind = {kind: part for kind, part in parts.values() if part in archive.NameToInfo}
        self._strings: list[str] = []
        if part := by_kind.get("sharedStrings", ""):
            self._check_size(part)
            self._strings = [_text_of(item).replace("x005F_", "") for item in self._stream(part, ".")]
        self._styles = self._read_styles(self._whole(by_kind["styles"])) if "styles" in by_kind else {}

    def merges(self, sheet: Sheet) -> list[Merge]:
        """From the top. They are listed after the rows, so the bytes are searched, which is faster than parsing."""
        found, rest = set(), b""
        with self._archive.open(sheet.part) as file:
            while block := file.read(limits.MIB):
                for left, top, right, bottom in _MERGE.findall(rest + block):
                    found.add(Merge(int(top), int(bottom), _column(left.decode()), _column(right.decode())))
                rest = block[-256:]
                limits.check_count("merged cells", len(found), limits.MERGED_CELLS)
        return sorted(found)

    def rows(self, sheet: Sheet, findings: Findings, skipped: int) -> Iterator[tuple[int, list[Any]]]:
        """Each stored row with its line. A cell is a number, text or None, and a row ends with its last value.

        The findings leave out the `skipped` lines at the top.
        """
        line, strings, styles, value_tag = 0, self._strings, self._styles, ""
        for element in self._stream(sheet.part, "{*}sheetData"):
            if not value_tag:
                value_tag, formula_tag, inline_tag = (element.tag.removesuffix("row") + one for one in ("v", "f", "is"))
            line = int(float(element.get("r") or line + 1))
            limits.check_count("rows in a sheet", line, _EXCEL_ROWS)
            row: list[Any] = []
            at, found = -1, findings if line > skipped else Findings()
            for cell in element:
                place, kind, text = cell.get("r"), cell.get("t", "n"), cell.findtext(value_tag)
                at = _column(place.rstrip("0123456789")) if place else at + 1
                if (len(cell) > 1 or not text) and (formula := cell.find(formula_tag)) is not None:
                    text = self._result(formula, text, kind, line, at, found)
                value: Any
                if not text:
                    if (inline := cell.find(inline_tag)) is None:
                        continue
                    value = _text_of(inline)
                elif kind == "s":
                    value = strings[int(text)]
                elif kind == "n":
                    value = float(text) if len(text) < 16 or not text.lstrip("-").isdigit() else int(text)
                    if show := styles.get(cell.get("s", "0")):
                        value = show(value)
                        found.typed.add(at)
                elif kind in ("b", "d"):
                    value = text in _TRUE if kind == "b" else from_ISO8601(text)
                    value = clock(value.total_seconds()) if isinstance(value, timedelta) else cell_text(value)
                    found.typed.add(at)
                else:
                    value = text  # a formula's text, or an error such as #DIV/0!
                if at == len(row):
                    row.append(value)
                else:
                    row += [None] * (at + 1 - len(row))
                    row[at] = value
            if not row and line == next(reversed(found.uncalculated.values()), 0):
                found.blank_lines.add(line)
            yield line, row

    def _result(
        self, formula: Element, text: str | None, kind: str, line: int, at: int, findings: Findings
    ) -> str | None:
        is_stored = text or (kind == "str" and text is not None)  # A formula may give the empty text.
        if is_stored and not (text == "0" and self._awaits_calculation):
            findings.calculated.add(at)
            return text
        if _is_total(formula.text or "", line, at):
            return None
        (findings.zeros if text else findings.uncalculated).setdefault(at, line)
        return text

    def _read_styles(self, styles: Element) -> dict[str, Callable[[float], Any]]:
        """For each style whose number format changes what a number means: from the number to what is shown."""
        codes = {str(number): code for number, code in BUILTIN_FORMATS.items()}
        codes |= {one.attrib["numFmtId"]: one.get("formatCode") for one in styles.iterfind("{*}numFmts/{*}numFmt")}
        shown = {number: _shown(code or "", self._epoch) for number, code in codes.items()}
        each = (shown.get(style.get("numFmtId", "0")) for style in styles.iterfind("{*}cellXfs/{*}xf"))
        return {str(at): show for at, show in enumerate(each) if show}

    def _check_size(self, part: str) -> None:
        size = self._archive.getinfo(part).file_size
        limits.check_bytes("The text of the workbook", size, limits.WORKBOOK_TEXT_BYTES)

    def _whole(self, part: str) -> Element:
        self._check_size(part)
        return fromstring(self._archive.read(part))

    def _stream(self, part: str, path: str) -> Iterator[Element]:
        """The children of the element at `path`, each dropped once it is read. `iterparse` takes twice as long."""
        builder = TreeBuilder()
        top, parser = builder.start("top", {}), XMLParser(target=builder)  # This reaches the tree while it grows.
        parent, held = None, 0
        with self._archive.open(part) as file:
            while block := file.read(_BLOCK_BYTES):
                parser.feed(block)
                limits.check_bytes("One row of the workbook", held := held + len(block), limits.ROW_BYTES)
                if parent is None and (not len(top) or (parent := top[0].find(path)) is None):
                    continue
                if parent is not top[0] and parent is not top[0][-1]:
                    break  # Something follows it, so it is complete.
                if len(parent) > 1:
                    yield from parent[:-1]
                    del parent[:-1]
                    held = 0
            else:
                builder.end("top")
                parser.close()  # It raises if the text was cut short.
        yield from () if parent is None else parent


@cache
def _column(letters: str) -> int:
    return int(column_index_from_string(letters)) - 1


def clock(seconds: float) -> str:
    """A duration as H:MM:SS, to the millisecond."""
    minutes, milliseconds = divmod(round(abs(seconds) * 1000), 60_000)
    return f"{'-' * (seconds < 0)}{minutes // 60}:{minutes % 60:02}:{milliseconds / 1000:06.3f}".removesuffix(".000")


def _text_of(item: Element) -> str:
    """Plain or in runs, without the pronunciation that Japanese text carries."""
    if len(item) == 1 and not len(item[0]):
        return item[0].text or ""
    return "".join(one.text or "" for path in ("{*}t", "{*}r/{*}t") for one in item.iterfind(path))


def _is_total(formula: str, line: int, at: int) -> bool:
    """Whether it is no more than one function of the cells above it, as in a row of totals."""
    found = re.fullmatch(r"[A-Z.]+\((?:\d+,)?(?:([A-Z]{1,3})\d+:\1(\d+)|\w*\[.+])\)", formula.replace("$", ""))
    if found and not found[1]:
        return formula.startswith("SUBTOTAL")  # the totals of an Excel table
    return bool(found and _column(found[1]) == at and int(found[2]) < line)


def _shown(code: str, epoch: datetime) -> Callable[[float], Any] | None:
    bare = _LITERAL.sub("", code)
    if is_timedelta_format(bare):
        return lambda days: clock(days * 86_400)
    if is_date_format(code):
        has_date = any(_DATE_PART.findall(bare))

        @lru_cache(maxsize=4096)
        def moment(days: float) -> str:
            if not has_date and (days < 0 or 1 <= days < 366):  # A sum of times, which this format shows wrapped.
                return clock(days * 86_400)
            try:
                return cell_text(from_excel(days, epoch))
            except (OverflowError, ValueError):
                return "#VALUE!"

        return moment
    if "%" in bare:
        return lambda share: f"{share * 100:#.15g}%"
    if len(code) > 1 and not code.strip("0"):
        return lambda number: str(int(number)).zfill(len(code)) if number >= 0 and number % 1 == 0 else number
    return None
