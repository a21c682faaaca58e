"""What is written in any dialect reads back; the shortcuts agree with the one parser; nothing crashes."""

import csv
import io
import math
import random
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fitd.data.parsing.cells import cast, from_strings
from fitd.data.parsing.values import CellReader
from fitd.data.parsing.words import Unreadable
from fitd.data.readers.delimited import split, split_regular
from fitd.data.table import open_table, save_table
from fitd.errors import FitdError
from fitd.specs.dataset import ColumnSchema, Reading

WORDS = ["Zürich", "São Paulo", "a, b", "x;y", 'say "hi"', "two\nlines", "plain"]
PIECES = [*"0123456789", *"001.,,.-+e ", "000", "$", "%", "(", ")", "'", "€", " m2", "−", "\xa0", "NA", "inf", "e999"]


@settings(max_examples=80)
@given(
    seed=st.integers(0, 2**32),
    rows=st.sampled_from([3, 20, 250]),
    delimiter=st.sampled_from(",;\t|"),
    marks=st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0"), (".", "'")]),
    money=st.sampled_from(["{}", "${}", "{} €", "{}%"]),
    dates=st.sampled_from(
        ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%d %b %Y %H:%M"]
    ),
    gap=st.sampled_from(["", "NA", "n/a", "null"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from([[], [["Sales, by city"], []], [["Exported", "today"], ["Rows", "3"]]]),
    footer=st.sampled_from([[], [[], ["Source: our own books"]], "total"]),
)
def test_a_table_written_in_any_dialect_reads_back(
    upload, seed, rows, delimiter, marks, money, dates, gap, encoding, quoting, line_end, title, footer
):
    draw = random.Random(seed)
    moments = [datetime(2024, 1, 31) + timedelta(minutes=draw.randrange(1, 10**6) * (at > 0) + 1) for at in range(rows)]
    truth = {
        "city": [draw.choice(WORDS[: 2 if at == 0 else None]) for at in range(rows)],
        "when": [moment.isoformat().removesuffix("T00:00:00") for moment in moments],
        "price": [None if at == 1 else draw.randrange(-(10**8), 10**8) / 100 for at in range(rows)],
        "units": [draw.randrange(10 ** draw.randrange(1, 8)) for _ in range(rows)],
        "zip": [f"{draw.randrange(10**4 if at else 100):05}" for at in range(rows)],
    }
    spelling = str.maketrans({".": marks[0], ",": marks[1]})
    cells = truth | {
        "when": [moment.strftime(dates) for moment in moments],
        "price": [gap if one is None else money.format(f"{one:,.2f}".translate(spelling)) for one in truth["price"]],
        "units": [f"{one:,}".translate(spelling) for one in truth["units"]],
    }
    if footer == "total":
        footer = [["Total", "", "", f"{sum(truth['units']):,}".translate(spelling), ""]] * (rows > 3)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=line_end)
    writer.writerows([*title, cells, *zip(*cells.values(), strict=True), *footer])
    assert upload(text.getvalue().encode(encoding)).cells == truth


@settings(max_examples=300)
@given(st.lists(st.sampled_from(["a,b\n", '"x\ny",z\r\n', '"p\r\nq","r, ""s"""\n', *'a ,"\n', '"",\n']), max_size=8))
def test_the_quick_split_agrees_with_the_csv_module_or_declines(pieces):
    text = "".join(pieces) + "a,b\n"
    if found := split_regular(f"{text}\n".encode(), ",", 2, 10):
        (block, last), rows = found, split(io.StringIO(text, newline=None), ",")
        expected = [(rows.line_num, [cell.strip() for cell in cells] or ["", ""]) for cells in rows]
        assert [block.texts(row) for row in range(len(block.lines))] == [cells for _, cells in expected]
        assert [*block.lines.tolist(), last + 1] == [11, *(11 + end for end, _ in expected)]
    else:
        assert any(len(piece) == 1 for piece in pieces)


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from([*"ae é\u0301\xa0\u200b\u3000\0\n\x1f", "NA", "н/д"]), min_size=1, max_size=4).map("".join)
)
def test_the_shortcut_for_many_levels_agrees_with_the_parser(odd):
    reader = CellReader(ColumnSchema(name="v", type="text", reading=Reading(missing=["NA", "н/д"])))
    cells = [f"café {at}" for at in range(1000)]
    cells[500:500] = [odd, f"café 7{odd}"]
    coded, _ = cast(from_strings(cells), reader)
    assert [None if code < 0 else coded.levels[code] for code in coded.codes] == list(map(reader.level, cells))
    assert len(set(coded.levels)) == len(coded.levels)


def one_by_one(reader, cell):
    try:
        return reader.number(cell), False
    except Unreadable:
        return math.nan, True


def assert_agree(cells, schema):
    reader = CellReader(schema)
    values, invalid = cast(from_strings(cells), reader)
    expected, is_invalid = zip(*(one_by_one(reader, cell) for cell in cells), strict=True)
    np.testing.assert_array_equal(values, expected)
    assert invalid.rows == np.flatnonzero(is_invalid).tolist()


@settings(max_examples=300)
@given(
    st.lists(st.lists(st.sampled_from(PIECES), max_size=7).map("".join), min_size=1, max_size=12),
    st.builds(Reading, decimal=st.sampled_from(".,"), thousands=st.booleans(), unit=st.sampled_from([None, "%", "m2"])),
)
def test_the_shortcuts_for_numbers_agree_with_the_parser(cells, reading):
    assert_agree(cells, ColumnSchema(name="v", type="number", reading=reading))


@settings(max_examples=60)
@given(
    st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(
        [
            *("%Y-%m-%d", "%d/%m/%Y %H:%M", "%d/%m/%Y %H:%M +0530", "%b %d, %Y %I:%M %p"),
            *(f"%Y-%m-%dT%H:%M:%S{zone}" for zone in ("", "Z", "-03:30", "+0100", "+09")),
        ]
    ),
    st.sampled_from(["", "NA", "2023-02-30", "30/02/2023 10:00", "01/02/2023 25:00", "01/13/2023 10:00", "01/02/2023"]),
    st.booleans(),
)
def test_the_shortcuts_for_dates_agree_with_the_parser(moments, style, odd, local_time):
    cells = [moment.strftime(style) for moment in moments] * 100 + [odd]
    assert_agree(
        cells, ColumnSchema(name="v", type="datetime", reading=Reading(date_order="dmy", local_time=local_time))
    )


@given(st.lists(st.floats(allow_infinity=False) | st.decimals(-(10**7), 10**7, places=3).map(float), min_size=1))
def test_stored_numbers_come_back_exactly(folder, numbers):
    groups = [np.resize(numbers, 200), np.resize(numbers[-1:], 200)]
    save_table(folder / "table", ({"v": group} for group in groups))
    with open_table(folder / "table") as file:
        np.testing.assert_array_equal(file.read(ColumnSchema(name="v", type="number"), [0, 1]), np.concatenate(groups))


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*PIECES, *',,;;\t""\n\n\n\n/:#{[\0', "a", "Total", "true", "2024-01-31"]), max_size=60)
)
def test_any_text_is_read_or_refused(upload, pieces):
    with suppress(FitdError):
        read = upload("".join(pieces))
        assert {len(cells) for cells in read.cells.values()} == {read.profile.rows}
