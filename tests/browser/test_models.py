"""A model's ready commands, exports and aliases, with names that would be code if they were not kept as text."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.chromium import (
    cells,
    choose,
    downloaded,
    downloaded_rows,
    follow,
    menu,
    press,
    run_snippets,
    shown_id,
    tile,
    visit,
)
from tests.browser.samples import LINE, flats

MARKUP = "<img src=x><b>&amp;"
QUOTES = """it's "$HOME" `id` \\n!"""


def test_users_text_stays_text_on_every_page_and_in_the_ready_commands(page, fitd):
    rows = [
        {
            QUOTES: at % 10 + 0.5,
            "__proto__": (QUOTES, "é 日本")[at % 3 // 2],
            "on": at % 4 > 0,
            MARKUP: (MARKUP, "</svg>")[at % 10 > 6],
        }
        for at in range(100)
    ]
    name = f"{MARKUP} ?#%41 {QUOTES}"
    dataset = fitd.upload(rows, name=name)
    spec = {"model": {"type": "logistic_regression"}, "hyperparameters": {"l2": 0.01}}
    job = fitd.train(dataset, MARKUP, alias=name, tags={MARKUP: QUOTES}, **spec)

    def holds_no_markup():
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator(".busy")).to_have_count(0)
        expect(page.locator("main b, main img:not(.plot)")).to_have_count(0)

    for path in ("", "datasets", f"datasets/{dataset['id']}", "jobs", f"jobs/{job['id']}"):
        visit(page, f"{fitd.url}/#/{path}")
        holds_no_markup()
    follow(page, f"{MARKUP}={QUOTES}")
    assert [row[1] for row in cells(page, "Jobs")] == [job["id"][:10]]
    follow(page, "Models")
    cells(page, "Aliases")
    follow(page, name)
    assert [row[0] for row in cells(page, "Confusion matrix")] == ["</svg>", MARKUP]
    holds_no_markup()
    expect(page.get_by_alt_text("ROC curves")).not_to_have_js_property("naturalWidth", 0)

    follow(page, "Predict")
    page.get_by_role("textbox", name=QUOTES).fill("900")
    choose(page, "__proto__", "é 日本")
    choose(page, "on", "false")
    press(page, "Predict")
    expect(tile(page, MARKUP)).to_have_text("</svg>")
    expect(page.get_by_role("list", name="warnings")).to_contain_text("$HOME")

    follow(page, "Deploy")
    expected = fitd.predict(job, fitd.get(f"/v1/models/{job['model']}")["example"]["rows"])
    assert run_snippets(page, fitd) == (expected, f"['{MARKUP}']\n")


@pytest.mark.both_databases
def test_an_alias_is_set_moved_rolled_back_and_removed(page, fitd):
    dataset = fitd.upload(flats())
    first, second = (fitd.train(dataset, "rent", **LINE)["model"] for _ in range(2))
    for model in (first, second):
        page.goto(f"{fitd.url}/#/models/{model}?tab=deploy")
        expect(page.locator(".facts")).to_contain_text(model)
        page.get_by_role("combobox", name="Alias").fill("live rents")
        press(page, "Point it at this model")
        expect(page.get_by_role("figure", name="curl")).to_contain_text("/live%20rents/predict")
        assert fitd.get("/v1/aliases/live rents")["model"] == model
    press(page, "Delete")
    expect(page.get_by_role("alert")).to_contain_text("live rents")

    page.goto(f"{fitd.url}/#/models/live%20rents?tab=deploy")
    expect(page.get_by_role("alert")).to_have_count(0)
    with page.expect_event("dialog") as question:
        press(page, "Roll back live rents")
    assert f"to {first[:8]}" in question.value.message
    expect(page.locator(".facts")).to_contain_text(first)
    expect(page.get_by_role("figure", name="curl")).to_contain_text("/live%20rents/predict")
    expect(page.get_by_role("button", name="Roll back")).to_have_count(0)
    follow(page, "Predict")
    with page.expect_response(lambda response: response.request.method == "POST") as answered:
        press(page, "Predict")
    assert answered.value.json()["model"] == first
    assert fitd.get("/v1/aliases/live rents")["model"] == first
    follow(page, "Models")
    press(page, "Remove live rents")
    expect(page.get_by_role("link", name="live rents")).to_have_count(0)
    assert fitd.http.get("/v1/aliases/live rents").status_code == 404


def test_a_rollback_that_changes_what_callers_send_is_named(page, fitd):
    dataset = fitd.upload(flats())
    fitd.train(dataset, "rent", alias="narrowed", **LINE)
    fitd.train(dataset, "rent", alias="narrowed", features=["area"], **LINE)
    page.goto(f"{fitd.url}/#/models/narrowed?tab=deploy")
    press(page, "Roll back narrowed")
    expect(page.locator(".facts")).to_contain_text("2 features")
    expect(page.get_by_role("list", name="warnings")).to_contain_text("narrowed")
    press(page, "Remove narrowed")
    expect(page).to_have_url(re.compile(r"/models/m_\w+\?tab=deploy"))


def test_an_export_is_downloaded_and_imported_again(page, fitd):
    job = fitd.train(fitd.upload(flats()), "rent", **LINE)
    page.goto(f"{fitd.url}/#/models/{job['model']}?tab=deploy")
    archive = downloaded(page, "fitd")
    follow(page, "Models")
    with page.expect_file_chooser() as chooser:
        press(page, "Import a .fitd file")
    chooser.value.set_files({"name": "rents.fitd", "mimeType": "application/octet-stream", "buffer": archive})
    assert cells(page, "Coefficients")[1][:2] == ["area", "12.5"]
    assert shown_id(page) != job["model"]
    expect(page.get_by_role("list", name="notes")).to_contain_text("imported")


def test_several_targets_are_predicted_with_intervals(page, fitd):
    rows = [flat | {"heating": 2 * flat["area"] + at % 5} for at, flat in enumerate(flats(300))]
    job = fitd.train(fitd.upload(rows), ["rent", "heating"], **LINE)
    page.goto(f"{fitd.url}/#/models/{job['model']}")
    assert [row[0] for row in cells(page, "By target")] == ["rent", "heating"]
    follow(page, "Predict")
    page.get_by_label("area").fill("40")
    choose(page, "district", "north")
    page.get_by_label("With a 90% interval").check()
    press(page, "Predict")
    expect(tile(page, "rent")).to_have_text("600")
    answer = fitd.predict(job, [{"area": 40, "district": "north"}], interval=0.9)
    _, low, _, high = page.locator(".answer .tiles .muted").last.text_content().split()
    assert [float(low), float(high)] == pytest.approx([answer["lower"][0][1], answer["upper"][0][1]], rel=1e-3)


def test_a_model_that_misses_a_rare_class_says_so_before_any_accuracy(page, fitd):
    rows = [{"x": at % 50, "sick": "yes" if at % 50 == 49 or at % 100 in (7, 57) else "no"} for at in range(1000)]
    spec = {"model": {"type": "logistic_regression"}, "split": {"validation": 0, "test": 0}}
    job = fitd.train(fitd.upload(rows), "sick", **spec)
    scores = job["metrics"]["train"]
    assert (scores["accuracy"], scores["balanced_accuracy"]) == (0.96, 0.5)
    page.goto(f"{fitd.url}/#/jobs?dataset={job['spec']['dataset']}")
    assert cells(page, "Jobs")[0][6].startswith("50.0% train balanced accuracy")
    page.goto(f"{fitd.url}/#/models/{job['model']}")
    expect(page.locator(".tabs + .lead")).to_have_text(job["summary"])
    tiles = page.locator(".tiles").first
    expect(tiles).to_contain_text("It finds 0 of the 40 rows of “yes”, and misses 40. The higher, the better.")
    expect(tiles).not_to_contain_text("96")
    page.get_by_text("What they mean").click()
    expect(page.get_by_text("from what happened. The lower, the better.")).to_be_visible()


def test_the_predict_form_keeps_its_digits_and_its_choices_and_drops_an_old_answer(page, fitd):
    noise = np.random.default_rng(0).normal(0, 0.02, 300)
    rows = [
        {"height": at % 10, "site": f"site {at % 25:02}", "hpa": 1013.05 + at % 10 / 10 + noise[at]}
        for at in range(300)
    ]
    dataset = fitd.upload(rows)
    job = fitd.train(dataset, "hpa", preprocessing={"target_transform": "log"}, split={"random": True}, **LINE)
    fitd.http.delete(f"/v1/datasets/{dataset['id']}")
    visit(page, f"{fitd.url}/#/models/{job['model']}")
    expect(page.get_by_role("region", name="Coefficients")).to_contain_text("logarithm of the target")
    listed = fitd.get(f"/v1/models/{job['model']}/coefficients")["coefficients"]
    assert {row["name"]: float(row["estimate"]) for row in downloaded_rows(page)} == pytest.approx(
        {one["name"]: one["estimate"] for one in listed}
    )
    expect(page.get_by_role("alert")).to_have_count(0)

    follow(page, "Predict")
    expect(menu(page, "site").get_by_role("option")).to_have_count(26)
    choose(page, "site", "site 20")
    page.get_by_label("height").fill("0")
    page.get_by_label("With a 90% interval").check()
    press(page, "Predict")
    answer = fitd.predict(job, [{"height": 0, "site": "site 20"}], interval=0.9)
    shown = re.findall(r"1013\.\d+", page.locator(".answer .tiles").text_content())
    assert list(map(float, shown)) == pytest.approx(
        [answer[end][0] for end in ("predictions", "lower", "upper")], abs=1e-3
    )
    page.get_by_label("height").fill("5")
    expect(page.locator(".answer")).to_have_count(0)
