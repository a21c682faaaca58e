"""Whole files scored by real models."""

import csv
import io
import json
import random
import re
from datetime import datetime, time, timedelta
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fitd.data.output import table_bytes
from fitd.errors import FitdError, InvalidInput
from fitd.specs.dataset import Dataset, DatasetOptions
from fitd.specs.model import DecisionOptions
from fitd_app.prediction.cache import LoadedModel
from fitd_app.prediction.files import FileOutput, answer_file, answer_rows
from fitd_app.watching.recorder import Recorder, Watch
from tests.data.files import filled, npz, parquet, picture, saved, workbook, zipped
from tests.in_process import NO_SPLIT, Local


@pytest.fixture(scope="module")
def train(upload):
    def train(content, target="y", kind="linear_regression", **spec):
        read = upload(content)
        dataset = Dataset(id="ds_1", name=None, created_at="2024-01-01T00:00:00Z", **dict(read.profile))
        return Local(dataset, read.path).train(target, model={"type": kind}, **{"split": NO_SPLIT} | spec).model

    return train


@pytest.fixture(scope="module")
def line(train):
    """y = 2x, and 100 more in the north."""
    rows = [f"{x / 4},{side},{x / 2 + 100 * (side == 'north')}\n" for x in range(60) for side in ("north", "south")]
    return train("x,side,y\n" + "".join(rows), split={"validation": 0.3})


@pytest.fixture(scope="module")
def score(folder):
    def score(model, content, format="json", options=None, keep=(), **decision):
        answer = folder / "answer"
        output = FileOutput(answer, format, keep, DecisionOptions(**decision))
        context = SimpleNamespace(models=SimpleNamespace(load=lambda id_: LoadedModel.of(id_, model)))
        if isinstance(content, list):
            answer_rows(context, Watch("m_1", None, Recorder()), saved(folder, json.dumps({"rows": content})), output)
        else:
            options = DatasetOptions(**options or {})
            answer_file(context, Watch("m_1", None, Recorder()), saved(folder, content), "new", options, output)
        data = answer.read_bytes()
        if format == "xlsx":
            return [list(row) for row in openpyxl.load_workbook(io.BytesIO(data)).active.iter_rows()]
        return json.loads(data) if format == "json" else data.decode()

    return score


def table(text, delimiter=","):
    return list(csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""), delimiter=delimiter))


@pytest.mark.parametrize(
    "content",
    [
        [{"x": 1.5, "side": "north"}, {"x": 2, "side": "south"}],
        "Side;extra;X\nnorth;01/02/2024;1,5\nsouth;03/04/2024;2\n",
        '{"x": 1.5, "side": "north"}\n{"x": "2", "side": "south"}\n',
        parquet(side=["north", "south"], x=[1.5, 2]),
        workbook(new=[["x", "side"], [1.5, "north"], [2, "south"]]),
        npz(x=[1.5, 2], side=["north", "south"]),
    ],
    ids=["rows", "csv", "jsonl", "parquet", "xlsx", "npz"],
)
def test_every_format_gives_the_same_answer(score, line, content):
    assert score(line, content) == {"model": "m_1", "predictions": pytest.approx([103, 4]), "warnings": []}


def test_many_batches_come_back_in_order_with_all_their_warnings(score, line, small_batches):
    sides = ["east", *["south"] * 498, "west"]
    answer = score(line, "x,side\n" + "".join(f"{x / 50},{side}\n" for x, side in enumerate(sides)), interval=0.8)
    assert answer["predictions"][1:-1] == pytest.approx(np.arange(1, 499) / 25)
    assert len(answer["lower"]) == len(answer["upper"]) == 500
    (warning,) = answer["warnings"]
    assert "'east', 'west'" in warning["message"]


def test_a_late_row_can_change_how_early_ones_read(score, line, small_batches):
    answer = table(score(line, "x\tside\n" + "1.000\tsouth\n" * 300 + "0,5\tsouth\n", "csv"), "\t")
    assert [round(float(row[0].replace(",", "."))) for row in answer[1:]] == [2000] * 300 + [1]


def test_a_bad_last_row_is_refused(score, line, small_batches):
    with pytest.raises(InvalidInput, match=r"row 301 \(line 302\), column 'x': 'seven' is not a number"):
        score(line, "x,side\n" + "1,south\n" * 300 + "seven,south\n")
    with pytest.raises(InvalidInput, match="lacks the column 'side'"):
        score(line, "x,y\n1,2\n")


def test_skipped_lines_are_warned_of(score, line):
    answer = score(line, "New orders\nside,x\nsouth,1\nsouth,2\n\nSource: our books\n")
    assert [warning["code"] for warning in answer["warnings"]] == ["title_rows", "footer"]
    assert answer["predictions"] == pytest.approx([2, 4])


def test_a_total_is_answered_and_named_unless_it_cannot_be_read(score, train, line):
    answer = score(line, "side,x\nsouth,4\nsouth,5\nsouth,6\nTotal,15\n")
    assert (len(answer["predictions"]), answer["warnings"][0]["code"]) == (4, "possible_footer")
    model = train("n,x,y\n" + "".join(f"{x % 7},{x / 4},{x / 2}\n" for x in range(30)))
    answer = score(model, "n,x\n1,4\n2,5\n3,6\n4,1\nTotal,16\n")
    assert (len(answer["predictions"]), answer["warnings"][0]["code"]) == (4, "footer")


ODD_SIDES = ["Alien: Covenant", "#1 Crush", "Total", "Max", "Note: a new cut", "(3 rows)", "side", "a,\nb", "kg", "-"]


@pytest.mark.parametrize("form", ["csv", "jsonl", "xlsx"])
@pytest.mark.parametrize("names", [["side", "x"], ["x", "side", "y"], ["x"]], ids="-".join)
def test_every_record_gets_one_answer_in_order(score, train, line, small_batches, form, names):
    """The same records, sent as JSON rows, are the reference."""
    model = line if "side" in names else train("x,y\n" + "".join(f"{x / 4},{x / 2}\n" for x in range(30)))
    draw = random.Random(len(names))
    for _ in range(12):
        records, oddness = [], draw.choice([0.05, 0.5, 0.9])
        for _ in range(draw.choice([1, 2, 5, 12, 90])):
            record = {"side": draw.choice(["north", "south"]), "x": draw.randrange(1, 9) / 2}
            if draw.random() < oddness:
                total = sum(one["x"] or 0 for one in records)
                record = {"side": draw.choice([*ODD_SIDES, *[None] * 5]), "x": draw.choice([None, None, total])}
            records.append({name: record.get(name) for name in names})
        rows = [names, *(list(record.values()) for record in records)]
        if form == "csv":
            csv.writer(text := io.StringIO(), lineterminator=draw.choice(["\n", "\r\n"])).writerows(rows)
            content = text.getvalue() + draw.choice(["", "\n\n"])
        elif form == "jsonl":
            content = "".join(json.dumps(record) + draw.choice(["\n", "\n\n"]) for record in records)
        else:
            records.append(dict.fromkeys(names, 1))  # A sheet ends with its last filled row.
            content = workbook(new=[*rows, [1] * len(names)])
        assert score(model, content)["predictions"] == pytest.approx(score(model, records)["predictions"]), content


def test_an_empty_line_is_a_row_only_where_it_could_be_one(score, train, line, small_batches):
    model = train("x,y\n" + "".join(f"{x / 4},{x / 2}\n" for x in range(30)))
    assert len(score(model, "x\n\n1\n" + "\n" * 2000 + "2\n" * 900 + "\n" * 900)["predictions"]) == 2902
    assert len(score(model, "x\r\r\n1\r\r\n2\r\r\n")["predictions"]) == 2
    answer = score(line, "x,side\n1,south\n\n  \n2,south\n,\n\n")
    assert len(answer["predictions"]) == 3
    assert "line 6;" in {one["code"]: one["message"] for one in answer["warnings"]}["rows_of_gaps"]


def test_a_file_without_a_header_keeps_its_first_gaps(score, train):
    model = train("".join(f"{x / 4},{x % 7},{x / 2}\n" for x in range(30)), "column_3")
    assert len(score(model, ",\n1,\n" + "2,3\n" * 5)["predictions"]) == 7


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x,side\n1,south\nx,side\n2,south\n", "Line 3 begins the header again"),
        ("x,side\nabc,\n1,south\n2,south\n3,south\n", "'abc' is not a number"),
        ("x,side\n1,south\n2,south\n3,south\n,\nabc,\n", "'abc' is not a number"),
    ],
)
def test_a_record_that_gets_no_answer_refuses_the_file(score, line, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        score(line, content)


def test_a_file_may_hold_the_stray_cells_that_training_had(score, train):
    content = "x,y\n" + "".join(f"{at / 4} {'kmpl' if at % 50 else 'km/kg'},{at / 2}\n" for at in range(200))
    model = train(content)
    answer = score(model, content)
    assert len(answer["predictions"]) == 200
    assert "4 cells could not be read" in answer["warnings"][0]["message"]
    assert [one["code"] for one in score(model, "x\n9.75 km/kg\n")["warnings"]] == ["stray_values"]
    for other, cause in (("x\n1 km/kg\nseven\n", "row 2 .*'seven' is not a"), ("x\n" + "1 km/kg\n" * 9, "km/kg")):
        with pytest.raises(InvalidInput, match=cause):
            score(model, other)


def test_a_model_scores_its_own_file_however_many_remarks_it_held(score, train):
    remarks = iter(a + b + "?" for a in "abcdefgh" for b in "stuvwxyz")
    content = "x,y\n" + "".join(f"{at / 4 if at % 25 else next(remarks)},{at / 2}\n" for at in range(1, 1100))
    assert len(score(train(content), content)["predictions"]) == 1099


@pytest.mark.parametrize(
    ("code", "written"),
    [
        ("title_rows", "Sales\n\nx,y\n{}"),
        ("units_row", "x,y\nkg,cm\n{}"),
        ("empty_rows", "x,y\n{0},\n{0}"),
        ("repeated_header", "x,y\n{0}x,y\n{0}"),
        ("footer", "x,y\n{}\nSource: our books\n"),
    ],
)
def test_what_an_upload_skipped_is_a_warning_of_the_job(upload, code, written):
    read = upload(written.format("".join(f"{x / 4},{x % 7 + x / 2}\n" for x in range(30))))
    local = Local(Dataset(id="ds_1", name=None, created_at="2024-01-01T00:00:00Z", **dict(read.profile)), read.path)
    with pytest.raises(FitdError, match=re.escape(read.notes[code])):
        local.train("y", model={"type": "linear_regression"}, fail_on=[code])


def test_a_csv_answer_keeps_the_dialect_and_the_kept_cells(score, line):
    content = 'id;x;side;prediction\n007;1,25;south;"Müller; A"\n-1,50;1;south;=1+1\n'.encode("cp1252")
    answer = score(line, content, "csv", keep=["id", "prediction"])
    header, first, second = table(answer, ";")
    assert answer.startswith("\ufeff")
    assert (header, first[:2], second[:2]) == (
        ["id", "prediction_2", "prediction"],
        ["007", "Müller; A"],
        ["-1,50", "'=1+1"],
    )
    assert "." not in first[2]
    assert float(first[2].replace(",", ".")) == pytest.approx(2.5)
    assert score(line, "x,side\n1,south\n", "csv", keep=["*"], interval=0.5).startswith("x,side,prediction,lower,upper")


def test_a_workbook_answer_has_numbers_as_numbers_and_text_as_text(score, line):
    _, row = score(line, "id;note;x;side\n00501;=1+1;1,5;south\n", "xlsx", keep=["*"])
    assert [cell.value for cell in row] == ["00501", "=1+1", 1.5, "south", pytest.approx(3)]
    assert [cell.data_type for cell in row] == ["s", "s", "n", "s", "n"]


def test_rows_can_keep_columns_too(score, line):
    answer = table(score(line, [{"id": 2**70, "x": 1, "side": "south"}], "csv", keep=["id"]))
    assert answer[1][0] == str(2**70)
    assert table(score(line, [], "csv")) == [["prediction"]]
    with pytest.raises(InvalidInput, match="did you mean 'side'"):
        score(line, "x,side\n1,south\n", "csv", keep=["sied"])


@pytest.mark.parametrize(("low", "high", "labels"), [("FALSE", "TRUE", [False, True]), ("-1.0", "1.0", [-1, 1])])
def test_labels_are_typed_in_json_and_spelled_as_in_the_file_in_csv(score, train, low, high, labels):
    model = train(
        "x,y\n" + "".join(f"{x / 3},{high if x > 20 else low}\n" for x in range(40)), kind="logistic_regression"
    )
    assert json.dumps(score(model, "x\n0\n13\n")["predictions"]) == json.dumps(labels)
    header, *rows = table(score(model, "x\n0\n13\n", "csv"))
    assert header == ["prediction", f"probability_{low}", f"probability_{high}"]
    assert [row[0] for row in rows] == [low, high]


def test_each_of_several_targets_has_a_column(score, train):
    model = train("x,a,b\n" + "".join(f"{x / 2},{x},{-x}\n" for x in range(30)), ["a", "b"])
    header, row = table(score(model, "x\n2\n", "csv"))
    assert (header, list(map(float, row))) == (["prediction_a", "prediction_b"], pytest.approx([4, -4]))


@pytest.mark.parametrize(("shape", "white"), [((4, 4), 255), ((4, 4, 1), 1), ((3, 4, 4), 1)])
def test_a_picture_is_converted_to_what_the_model_saw(score, train, shape, white):
    shades = np.linspace(0, 255, 52)
    model = train(npz(x=np.multiply.outer(shades * white / 255, np.ones(shape)), y=shades + 0.5))
    assert score(model, picture(filled(100, 30, 20, 3)))["predictions"] == pytest.approx([100.5], abs=0.01)
    content = zipped({"b.png": picture(filled(50, 4, 4)), "a.png": picture(filled(200, 9, 9))})
    _, *rows = table(score(model, content, "csv", keep=["file"]))
    assert [(name, round(float(shade) - 0.5)) for name, shade in rows] == [("b.png", 50), ("a.png", 200)]


def test_a_picture_is_refused_where_its_scale_is_unknown(score, train, line):
    standardised = train(npz(x=np.random.default_rng(0).normal(size=(40, 2, 2)), y=np.arange(40) / 3))
    for model in (standardised, line):
        with pytest.raises(InvalidInput, match="send"):
            score(model, picture(filled(0, 2, 2)))


def test_text_never_runs_as_a_formula():
    cells = ["=1+1", "+SUM(A1)", "-2+3", "@x", "\t=1", " =1", "-1 cmd", "<r><t>x</t></r>", "-5", "-", -2.5, None]
    rows = [[cell] for cell in cells]
    written = [row[0] for row in table(table_bytes("csv", ["=name"], rows).decode())]
    assert written == ["'=name", *(f"'{cell}" for cell in cells[:7]), cells[7], "-5", "-", "-2.5", ""]
    sheet = openpyxl.load_workbook(io.BytesIO(table_bytes("xlsx", ["=name"], rows))).active
    assert [cell.value for cell in sheet["A"]] == ["=name", *cells[:-1]]
    assert {cell.data_type for cell in sheet["A"]} == {"s", "n"}


def test_a_workbooks_kept_columns_keep_their_types(score, line):
    names = ["day", "at", "ok", "took", "opens", "share", "code", "looks", "x", "side"]
    first = [datetime(2024, 3, 1), datetime(2024, 3, 1, 9, 30), True, timedelta(hours=27), time(9, 30), 0.581, "123"]
    first += ["2024-03-01", 1.5, "south"]
    second = ["unknown", None, False, timedelta(seconds=75), time(0, 0, 1), 1, "45", "true", 2, "south"]
    _, *rows = score(line, workbook({"F": "0.0%"}, new=[names, first, second]), "xlsx", keep=["*"])
    assert [[cell.value for cell in row[:-1]] for row in rows] == [first, second]
    assert rows[0][5].number_format.endswith("%")


@pytest.mark.parametrize(
    "content",
    [
        "day,ok,x,side\n2024-03-01,TRUE,1,south\n",
        parquet(day=[datetime(2024, 3, 1)], ok=[True], x=[1], side=["south"]),
    ],
    ids=["csv", "parquet"],
)
def test_dates_and_booleans_of_other_formats_are_typed_in_a_workbook(score, line, content):
    _, row = score(line, content, "xlsx", keep=["day", "ok"])
    assert [cell.value for cell in row[:2]] == [datetime(2024, 3, 1), True]


def test_what_a_workbook_cannot_hold_stays_text(score, line):
    cells = ["1850-01-01", "2024-03-01T10:00:00+09:00", "2024-02-31", "-1:30:00"]
    _, *rows = score(line, "at,x,side\n" + "".join(f"{cell},1,south\n" for cell in cells), "xlsx", keep=["at"])
    assert [row[0].value for row in rows] == cells


def test_formulas_without_results_matter_only_in_the_models_columns(score, line):
    assert len(score(line, workbook(new=[["x", "side", "other"], [1, "south", "=A2"]]))["predictions"]) == 1
    with pytest.raises(InvalidInput, match="never calculated"):
        score(line, workbook(new=[["x", "side", "other"], ["=C2", "south", 1], [2, "south", 1]]))


def test_a_frames_index_is_not_demanded(score, train):
    frame = pd.DataFrame({"x": np.arange(30) / 4, "y": np.arange(30) / 2}).sample(frac=1, random_state=0)
    assert score(train(frame.to_parquet()), "x\n2\n")["predictions"] == pytest.approx([4])
    by_day = frame.set_axis(pd.date_range("2024-01-01", periods=30))
    assert score(train(by_day.to_parquet()), "x\n2\n")["predictions"] == pytest.approx([4])
