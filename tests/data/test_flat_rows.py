"""The quick reader of requests, and the shortcuts for usual spellings, against the general ones."""

import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitd.data.parsing.dates import read_date, timestamps
from fitd.data.parsing.flat_rows import FlatRows
from fitd.data.parsing.json_values import load_json
from fitd.data.parsing.numbers import read_number
from fitd.data.parsing.requests import RowParser
from fitd.data.parsing.words import Unreadable
from fitd.errors import InvalidInput
from fitd.specs.dataset import ColumnSchema, Reading
from tests.data.test_requests import listed

SCHEMAS = [
    ColumnSchema(name="größe", type="number"),
    ColumnSchema(name="depth (m)", type="number", reading=Reading(missing=["-999"])),
    ColumnSchema(name="a.b", type="category"),
    ColumnSchema(name="class", type="boolean"),
    ColumnSchema(name="day", type="datetime"),
]
NUMBERS = [None, 0, 1, 1.0, -999, 2.5, 2**70 + 1, "2.5", " 7 ", "n/a"]
GOOD = [NUMBERS, NUMBERS, [None, "x", "NA", 1, 1.0, True, 2**70 + 1], [None, True, 0, "no"], [None, "2024-02-01"]]
ODD = st.sampled_from([True, "seven", 10**400, 1e300, float("nan"), float("inf"), [1], {"b": 1}, "\ud800"])


def outcome(read, *arguments):
    try:
        return {name: listed(values) for name, values in read(*arguments).items()}
    except InvalidInput:
        return "refused"


def test_of_two_faults_the_same_is_named():
    schemas, row = SCHEMAS[::-1], {one.name: "seven" for one in SCHEMAS}
    flat = FlatRows(schemas)
    with pytest.raises(InvalidInput, match="depth"):
        RowParser(schemas).parse([row])
    with pytest.raises(InvalidInput, match="depth"):
        flat.columns(flat.decode(json.dumps({"rows": [row]}).encode()))


@given(st.data())
def test_rows_are_read_as_the_general_parser_reads_each_alone(data):
    row = st.fixed_dictionaries({one.name: st.sampled_from(cells) for one, cells in zip(SCHEMAS, GOOD, strict=True)})
    rows = [dict(data.draw(st.permutations(list(one.items())))) for one in data.draw(st.lists(row, min_size=1))]
    if is_odd := data.draw(st.booleans()):
        rows[-1][data.draw(st.sampled_from([*rows[-1], "extra"]))] = data.draw(ODD)
    body, flat, parser = json.dumps({"rows": rows}).encode(), FlatRows(SCHEMAS), RowParser(SCHEMAS)
    if not (decoded := flat.decode(body)):
        assert is_odd
        return
    alone = [outcome(parser.parse, [one]) for one in load_json(body)["rows"]]
    expected = "refused" if "refused" in alone else {name: [one[name][0] for one in alone] for name in alone[0]}
    assert outcome(flat.columns, decoded) == outcome(parser.parse, rows) == expected


@pytest.mark.parametrize(
    "body",
    [
        b'{"rows": [{"x": 1}], "threshold": 1}',
        b'{"rows": [{"x": 1}, {}]}',
        b'{"rows": [{"x": 1}]} 1',
        b"[]",
        b"\xff",
        b'{"rows": [{"x": "\xff"}]}',
        b'{"rows": [{"x": 1, "y": "\xff"}]}',
        b'{"rows": [{"x": 1, "y": %s}]}' % (b"[" * 100_000 + b"]" * 100_000),
    ],
    ids=range(8),
)
def test_any_other_body_is_left_to_the_general_parser(body):
    assert FlatRows([ColumnSchema(name="x", type="number")]).decode(body) == []


def test_so_is_a_name_that_json_escapes():
    assert FlatRows([ColumnSchema(name='6"', type="number")]).decode(rb'{"rows": [{"6\"": 1}]}') == []


@given(st.datetimes(), st.sampled_from([10, 16, 19]), st.sampled_from("T "), st.booleans())
def test_an_iso_moment_means_what_the_grammar_says(moment: datetime, length, gap, in_utc):
    text = moment.isoformat(gap)[:length] + "Z" * (in_utc and length > 10)
    assert {None: read_date(text, Reading())} == timestamps(text)


def test_a_day_that_does_not_exist_is_refused():
    with pytest.raises(Unreadable, match="not a date"):
        read_date("2023-02-29", Reading())


@given(st.from_regex(r"[0-9]{1,22}(\.[0-9]{1,22})?", fullmatch=True), st.booleans())
def test_a_plain_number_means_what_the_grammar_says(digits, thousands):
    reading = Reading(thousands=thousands)
    assert read_number(digits, reading) == read_number("+" + digits, reading) == -read_number("-" + digits, reading)
