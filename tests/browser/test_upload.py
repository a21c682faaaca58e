"""A file as it is read, before it is kept."""

import io

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.browser.chromium import cells, choose, drop, follow, keep, menu, press, shown_id, train, written
from tests.browser.samples import LINE
from tests.service import eventually

SALES = [("zip", "area", "price"), *((10115 + 7 * (at % 4), 30 + at, 50 * (at % 4 % 3) + 3 * at) for at in range(40))]


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.both_databases
def test_a_postcode_is_made_a_category_on_another_sheet_and_nothing_is_kept_before(page, fitd):
    newest = fitd.get("/v1/datasets", limit=1)["items"]
    page.goto(fitd.url)
    drop(page, "postcodes.xlsx", workbook(old=[("zip", "note"), (1, "a"), (2, "b"), (3, "a")], new=SALES))
    expect(page.get_by_role("list", name="notes")).to_contain_text("“Sheet” chooses another")
    expect(page.get_by_label("Delimiter")).to_have_count(0)
    choose(page, "Type of note", "number")
    expect(page.get_by_role("alert")).to_contain_text("must be of type number")
    choose(page, "Type of note", "text")
    choose(page, "Type of zip", "category")
    choose(page, "Sheet", "new")
    expect(page.locator(".facts")).to_contain_text("40 rows")
    assert [row[1] for row in cells(page, "Columns")] == ["category", "number (detected)", "number (detected)"]
    assert cells(page, "First rows")[1] == ["10122", "31", "53"]
    assert fitd.get("/v1/datasets", limit=1)["items"] == newest

    page.get_by_label("Name of the dataset").fill("by postcode")
    keep(page)
    kept = fitd.get("/v1/datasets/by postcode")
    assert (kept["id"], kept["columns"][0]["type"]) == (shown_id(page), "category")
    expect(page.locator(".news")).to_be_hidden()


def test_a_kept_datasets_numbers_can_be_categories_in_one_job(page, fitd):
    dataset = fitd.upload([dict(zip(SALES[0], row, strict=True)) for row in SALES[1:]])
    page.goto(f"{fitd.url}/#/datasets/{dataset['id']}")
    choose(page, "Type of zip", "category")
    choose(page, "Model", "linear_regression")
    assert written(page) == {"dataset": dataset["id"], "target": "price", "types": {"zip": "category"}, **LINE}
    assert train(page, fitd)["metrics"]["test"]["rmse"] == pytest.approx(0, abs=1e-6)


def test_a_refusal_follows_the_user_to_another_page_and_opens_the_field_that_settles_it(page, fitd):
    held = []
    page.route("**/v1/datasets/preview", lambda route: held.append(route), times=1)
    page.goto(fitd.url)
    drop(page, "days.csv", b"day,sold\n01/02/2024,5\n03/04/2024,-1\n05/06/2024,7\n")
    expect(page.get_by_role("heading", name="days.csv")).to_be_visible()
    follow(page, "Workers")
    eventually(lambda: page.evaluate("true") and held)[0].continue_()
    expect(page.get_by_role("alert")).to_contain_text("days.csv was refused")
    follow(page, "Open it")
    expect(page.get_by_role("alert")).to_contain_text("set “Date format”")
    expect(menu(page, "Date format")).to_be_focused()
    page.keyboard.type("%d/%m/%Y\n")
    assert cells(page, "First rows")[1] == ["2024-04-03", "-1"]
    page.get_by_label("Missing values").fill("-1, n/a")
    page.get_by_label("Missing values").blur()
    expect(page.get_by_role("table", name="First rows")).to_contain_text("missing")
    keep(page)
    assert fitd.get(f"/v1/datasets/{shown_id(page)}/rows")["rows"][1] == {"day": "2024-04-03", "sold": None}


def test_a_taken_name_gets_its_next_version_only_by_choice(page, fitd):
    first = fitd.upload("x,y\n1,2\n3,4\n", name="monthly")
    page.goto(fitd.url)
    drop(page, "monthly.csv", b"x,y\n5,6\n7,8\n")
    name = page.get_by_label("Name of the dataset")
    expect(name).not_to_have_value("monthly")
    name.fill("monthly")
    press(page, "Keep the dataset")
    expect(page.get_by_role("alert")).to_contain_text("monthly")
    assert fitd.get("/v1/datasets/monthly")["id"] == first["id"]
    press(page, "Keep it as the next version")
    page.get_by_role("heading", name="Train a model").wait_for()
    assert fitd.get("/v1/datasets/monthly@2")["id"] == shown_id(page)
