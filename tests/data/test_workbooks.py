"""Workbooks as programs other than Excel write them, and what their rows alone do not show."""

import io
import zipfile
from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter

from fitd.data.parsing.cells import cell_text
from fitd.data.readers.xlsx import Findings, Workbook
from fitd.errors import InvalidInput, TooLarge
from tests.data.files import workbook, zipped

SALES = [["region", "staff", "sales"], *([f"r{at // 10}", at % 7, at + 0.5] for at in range(40))]


def rewritten(content, *replacements):
    archive = zipfile.ZipFile(io.BytesIO(content))
    parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for old, new in replacements:
        assert any(old in text for text in parts.values()), old
        parts = {name: text.replace(old, new) for name, text in parts.items()}
    return zipped(parts)


def merged(rows, *ranges):
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=rows)))
    for cells in ranges:
        book.active.merge_cells(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()


def by_xlsxwriter(rows, **options):
    """A tuple is a formula and its result."""
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "yyyy-mm-dd", **options}) as book:
        sheet = book.add_worksheet("data")
        for line, row in enumerate(rows):
            for at, cell in enumerate(row):
                sheet.write(line, at, *((cell[0], None, cell[1]) if isinstance(cell, tuple) else (cell,)))
    return file.getvalue()


def by_openpyxl(rows):
    return workbook(data=rows)


def rows_of(content):
    book = Workbook(zipfile.ZipFile(io.BytesIO(content)))
    return dict(book.rows(book.sheets[0], Findings(), 0))


@pytest.mark.parametrize("options", [{}, {"constant_memory": True}, {"date_1904": True}, None], ids=str)
def test_random_sheets_read_as_openpyxl_reads_them(options):
    random = np.random.default_rng(0)
    kinds = [
        lambda: None,
        lambda: random.normal() * 10.0 ** random.integers(-9, 20),
        lambda: int(random.integers(-999, 999)),
        lambda: "".join(random.choice(list('a <&>é\n"語'), 5)),
        lambda: bool(random.integers(2)),
        lambda: datetime(1990, 1, 1) + timedelta(seconds=int(random.integers(10**9))),
    ]
    rows = [[kinds[kind]() for kind in random.integers(6, size=random.integers(30))] for _ in range(300)]
    content = by_openpyxl(rows) if options is None else by_xlsxwriter(rows, **options)
    ours = {(line, at): cell for line, row in rows_of(content).items() for at, cell in enumerate(row, 1)}
    sheet = openpyxl.load_workbook(io.BytesIO(content)).active
    expected = {(cell.row, cell.column): cell_text(cell.value) for row in sheet.rows for cell in row}
    assert {at: cell_text(cell) for at, cell in ours.items() if cell is not None} == {
        at: text for at, text in expected.items() if text
    }


def test_strict_open_xml(upload):
    rows = [["day", "ok", "who"], *([date(2024, 1, day), day > 1, "Ann"] for day in (1, 2))]
    strict = rewritten(
        by_xlsxwriter(rows),
        ("schemas.openxmlformats.org/spreadsheetml/2006/main", "purl.oclc.org/ooxml/spreadsheetml/main"),
        ("schemas.openxmlformats.org/officeDocument/2006/rel", "purl.oclc.org/ooxml/officeDocument/rel"),
        ("><v>45292<", ' t="d"><v>2024-01-01<'),
    )
    assert upload(strict).cells == {"day": ["2024-01-01", "2024-01-02"], "ok": [False, True], "who": ["Ann"] * 2}


def test_text_in_runs_and_cells_without_places(upload):
    content = rewritten(
        by_xlsxwriter([["who", "n"], ["Ann", 1]]),
        ("<t>Ann</t>", "<r><t>A</t></r><r><rPr><b/></rPr><t>nn</t></r><rPh><t>アン</t></rPh>"),
        *((f' r="{place}"', "") for place in ("A2", "B2", "2")),
    )
    assert upload(content).cells == {"who": ["Ann"], "n": [1]}


@pytest.mark.parametrize(
    ("style", "value", "text"),
    [
        ("[h]:mm:ss", timedelta(hours=27, seconds=1), "27:00:01"),
        ("[mm]:ss", timedelta(seconds=75.25), "0:01:15.250"),
        ("[h]:mm", timedelta(minutes=-90), "-1:30:00"),
        ("h:mm", 1.125, "27:00:00"),
        ("h:mm", time(9, 30), "09:30:00"),
        ("[$-409]h:mm AM/PM", datetime(2024, 1, 2, 9, 30), "2024-01-02T09:30:00"),
    ],
)
def test_durations_and_times(style, value, text):
    assert rows_of(workbook({"A": style}, data=[[value]])) == {1: [text]}


def test_durations_become_seconds(upload):
    took = [timedelta(hours=27, seconds=1), timedelta(seconds=75.25), timedelta(minutes=-90)]
    assert upload(workbook(data=[["took"], *([one] for one in took)])).cells == {"took": [97_201, 75.25, -5400]}


def test_a_merged_cell_speaks_for_all_its_rows(upload):
    titled = [["Sales of 2024"], *SALES, ["Provisional figures"]]
    content = merged(titled, "A1:C1", "A43:C43", *(f"A{top}:A{top + 9}" for top in range(3, 43, 10)))
    read, plain = upload(content), upload(workbook(data=titled))
    assert (read.cells, read.notes) == (plain.cells, plain.notes)
    assert read.cells["region"][:40] == [row[0] for row in SALES[1:]]


def test_a_merged_cell_speaks_for_its_named_columns(upload):
    rows = [["city", "state", "n", None], ["Mainz", "RP", 1], ["Berlin", None, 2], ["Ulm", "BW", 3]]
    assert upload(merged(rows, "A3:B3", *(f"C{line}:D{line}" for line in range(1, 5)))).cells == {
        "city": ["Mainz", "Berlin", "Ulm"],
        "state": ["RP", "Berlin", "BW"],
        "n": [1, 2, 3],
    }


def test_a_record_of_two_merged_rows_is_one_row(upload):
    rows = [["a", "b"], [], [1, 2], [], [3, 4], []]
    ranges = (f"{letter}{top}:{letter}{top + 1}" for letter in "AB" for top in (1, 3, 5))
    assert upload(merged(rows, *ranges)).cells == {"a": [1, 3], "b": [2, 4]}


def test_the_same_frame_with_and_without_merged_index_cells(upload):
    frame = pd.DataFrame(SALES[1:], columns=SALES[0]).set_index(["region", "staff"])
    frame.to_excel(file := io.BytesIO())
    assert upload(file.getvalue()).cells == upload(workbook(data=SALES)).cells


@pytest.mark.parametrize("write", [by_openpyxl, by_xlsxwriter])
def test_formulas_that_were_never_calculated_are_refused(upload, write):
    rows = [["a", "twice"], *([at / 3, f"=2*A{at + 2}"] for at in range(40))]
    with pytest.raises(InvalidInput, match="'twice' has formulas that were never calculated, first in cell B2"):
        upload(write(rows))
    with pytest.raises(InvalidInput, match="never calculated"):
        upload(write([["a", "b"], ["=1+1", "=2+2"], ["=1+2", "=2+3"]]))
    with pytest.raises(InvalidInput, match="first in cell A3"):
        upload(write([["a", "b"], [1, 2], ["=A2+1", "=B2*2"], ["=A3+1", "=B3*2"]]))
    totalled = upload(write([*SALES, ["Total", "=SUM(B2:B41)", "=SUM($C$2:$C$41)"]]))
    assert [cell for cell in totalled.cells["sales"] if cell is not None] == [row[2] for row in SALES[1:]]
    assert upload(write([["=TODAY()"], [], *SALES])).profile.rows == 40


def test_calculated_formulas_may_give_zero_or_nothing(upload):
    rows = [["a", "twice", "note"], *([at, ("=2*A2", 2 * at), ('=""', "x")] for at in range(3))]
    content = rewritten(by_xlsxwriter(rows), ("<v>x</v>", "<v></v>"))
    assert upload(content).cells == {"a": [0, 1, 2], "twice": [0, 2, 4], "note": [None] * 3}
    by_excel = rewritten(by_xlsxwriter([["a", "none"], [1, "=0*A2"]]), (' fullCalcOnLoad="1"', ""))
    assert upload(by_excel).cells == {"a": [1], "none": [0]}


def test_a_refusal_names_the_sheet(upload):
    content = workbook(old=[["a", "b"], [1, 2]], new=SALES, blank=[])
    with pytest.raises(InvalidInput, match=r"'old' of 'old', 'new', 'blank'; `sheet` chooses"):
        upload(content, like=upload(workbook(data=SALES)))
    with pytest.raises(InvalidInput, match=r"empty.*the sheet 'blank'"):
        upload(content, sheet="blank")


@pytest.mark.parametrize("damage", [("</sheetData>", ""), ("<v>39.5", "<v>x"), ('r="C41"', 'r="ZZZZ41"')])
def test_a_damaged_sheet_is_refused(upload, damage):
    with pytest.raises(InvalidInput, match="The sheet 'data' is damaged"):
        upload(rewritten(by_xlsxwriter(SALES), damage))


def test_a_sheet_that_is_cut_short_is_refused(upload):
    archive = zipfile.ZipFile(io.BytesIO(by_xlsxwriter(SALES)))
    parts = {name: archive.read(name) for name in archive.namelist()}
    parts["xl/worksheets/sheet1.xml"] = parts["xl/worksheets/sheet1.xml"].partition(b'<row r="30"')[0]
    with pytest.raises(InvalidInput, match="damaged"):
        upload(zipped(parts))


@pytest.mark.parametrize("limit", ["MERGED_CELLS", "ROW_BYTES", "WORKBOOK_TEXT_BYTES"])
def test_limits(upload, monkeypatch, limit):
    monkeypatch.setattr(f"fitd.data.limits.{limit}", 1)
    with pytest.raises(TooLarge):
        upload(merged(SALES, "A2:A3", "A4:A5"))
