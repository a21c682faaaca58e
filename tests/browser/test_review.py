"""Reasons beside a prediction, and the review of a model."""

import csv
import io

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.chromium import cells, choose, downloaded, follow, press, shown_id
from tests.browser.samples import LINE, flats


def test_a_prediction_shows_its_reasons(page, fitd):
    rows = flats()
    job = fitd.train(fitd.upload(rows), "rent", **LINE)
    page.goto(f"{fitd.url}/#/models/{job['model']}?tab=predict")
    page.get_by_label("area").fill("30")
    choose(page, "district", "centre")
    press(page, "Predict")
    by_area = 12.5 * (np.mean([row["area"] for row in rows]) - 30)
    assert cells(page, "Reasons") == [["area", "30", "", f"−{by_area:.4g}"], ["district", "centre", "", "+133.3"]]
    expect(page.locator(".answer")).to_contain_text("and 675 for this one")


def test_a_review_by_segment_and_cost_leads_to_a_copy(page, fitd):
    random = np.random.default_rng(0)
    months, spend, noise = (
        random.integers(1, 60, 1000).tolist(),
        random.uniform(10, 90, 1000),
        random.logistic(size=1000),
    )
    rows = [
        {"months": month, "spend": paid, "plan": ("<b>basic", "plus")[at % 2], "left": bool(luck > month / 15)}
        for at, (month, paid, luck) in enumerate(zip(months, spend, noise, strict=True))
    ]
    dataset = fitd.upload(rows)
    job = fitd.train(dataset, "left", features=["months", "spend"], model={"type": "logistic_regression"})
    body = {"by": ["plan"], "costs": {"false_negative": 5}}
    route = f"/v1/models/{job['model']}/evaluate"
    expected = fitd.http.post(route, json=body).json()
    threshold = fitd.http.post(route, json=body | {"part": "validation"}).json()["best_threshold"]
    assert threshold != expected["best_threshold"]
    page.goto(f"{fitd.url}/#/models/{job['model']}")
    follow(page, "Review")
    choose(page, "Segment by", "plan")
    expect(page.get_by_role("table", name="Segments")).to_contain_text("plus")
    segments = [[one["value"], str(one["metrics"]["rows"])] for one in expected["segments"]]
    assert [row[:2] for row in cells(page, "Segments")] == [["All rows", "100"], *segments]

    for plot, label in [
        ("effects", "Each feature's effect"),
        ("calibration", "Calibration"),
        ("decision_boundary", "Decision boundary"),
    ]:
        choose(page, "Plot", plot)
        expect(page.get_by_alt_text(label)).not_to_have_js_property("naturalWidth", 0)
    row, actual, predicted, _, month, _ = cells(page, "Worst held-out rows")[0]
    assert (actual, predicted, int(month)) == ("true", "false", rows[int(row) - 1]["months"])
    saved = list(csv.DictReader(io.StringIO(downloaded(page, "All as CSV").decode("utf-8-sig"))))
    assert (len(saved), saved[0]["months"]) == (100, month)

    choose(page, "Rows", dataset["id"])
    expect(page.get_by_role("list", name="warnings")).to_contain_text("flatters")
    expect(page.get_by_role("table", name="Segments")).to_contain_text("1000")
    choose(page, "Rows", "")
    page.get_by_label("Cost of missing one").fill("5")
    press(page, "Find the cheapest")
    thresholds, costs, *_ = ([float(cell.rstrip("%")) for cell in row[1:]] for row in cells(page, "Thresholds")[:2])
    assert [*thresholds, *costs] == pytest.approx(
        [0.5, threshold, expected["cost"], fitd.http.post(route, json=body | {"threshold": threshold}).json()["cost"]],
        rel=1e-3,
    )
    press(page, "Copy the model with this threshold")
    expect(page.get_by_role("list", name="notes")).to_contain_text("copy")
    assert fitd.get(f"/v1/models/{shown_id(page)}")["threshold"] == threshold
