"""The benchmarks judge rightly, keep their page and chart in step, and still run."""

import itertools
import subprocess
import sys

import pytest

from benchmarks import chart, report
from benchmarks.__main__ import SECTIONS
from benchmarks.rows import NOT_INSTALLED, Row, against, at_least, unequal
from benchmarks.training import hosts, section
from benchmarks.training.shapes import Shape


@pytest.mark.parametrize(("unit", "result"), [("ms", "2x"), ("/s", "0.25x")])
def test_a_row_is_judged_against_the_best_peer(unit, result):
    (verdict,) = against("work", unit, 10, {"a": 20, "b": 40, "c": NOT_INSTALLED}, 3).verdicts
    assert (verdict.result, verdict.met) == (result, False)


def test_no_target_is_met_without_a_peer_or_with_unequal_results():
    assert against("work", "ms", 1, {"a": 9}, 2).verdicts[0].met is True
    assert against("work", "ms", 1, {"a": NOT_INSTALLED}, 2).verdicts[0].met is None
    assert unequal(against("work", "ms", 1, {"a": 9}, 2)).verdicts[0].met is None


def test_a_peak_from_a_slow_moment_excuses_no_shape():
    shape, peers = Shape((100, 200, 2), 10, 100), {"torch": 1100, section.JAX: 1100}
    results = [section.Result(shape, 1000, peers, 0.5, [0.5], times * shape.flops) for times in (1, 2, 1)]
    first, *_, mean = section.judged(results)
    assert [(one.result, one.met) for one in first.verdicts] == [
        ("1.1x", False),
        ("1.1x JAX", False),
        ("50% of peak", None),
    ]
    assert mean.work == "geometric mean of 3 shapes"


@pytest.mark.parametrize(("seconds", "count"), [(0.03, 7), (5, 1)])
def test_a_peers_short_epochs_are_timed_in_a_row(monkeypatch, seconds, count):
    monkeypatch.setitem(hosts._training, "peer", itertools.repeat((seconds, 0.5)))
    assert len(hosts.epochs("peer", 0.2)) == count


def test_the_chart_shows_the_ratios_to_peers_that_the_page_holds(tmp_path):
    rows = [
        against("one row", "/s", 9000, {"a": 1000, "b": NOT_INSTALLED}, 5),
        unequal(against("many rows", "/s", 20, {"a": 10}, 5)),
        Row("more processes", "/s", 200, {}, [at_least(2, 1.5, "x one process")]),
    ]
    page = report.PAGE.read_text()
    for name in SECTIONS:
        page = report.with_section(page, name, report.table(rows))
    assert report.read_section(page, "serving")[0] == {
        "work": "one row",
        "fitd": "9,000/s",
        "a": "1,000/s",
        "b": NOT_INSTALLED,
        "ratio": "9x",
        "target": "≥ 5x",
        "met": "yes",
        "note": "",
    }
    assert chart.ratios(page, "serving") == {"one row": 9, "many rows (unequal results)": 2}
    chart.draw(page, tmp_path / "speed.svg")
    assert "9.0x" in (tmp_path / "speed.svg").read_text()


def test_a_section_runs_and_agrees_with_its_peer():
    command = [sys.executable, "-m", "benchmarks", "regression", "--quick", "--seed", "1"]
    printed = subprocess.check_output(command, cwd=report.PAGE.parents[1], text=True, timeout=300)
    assert "| least squares, 2,000 x 20 |" in printed
    assert "unequal" not in printed
