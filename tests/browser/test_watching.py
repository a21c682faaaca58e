"""An alias's drift, its log, and its accuracy on outcomes."""

from urllib.parse import quote

from playwright.sync_api import expect

from tests.browser.chromium import choose, follow, press, tile, visit
from tests.browser.samples import LINE, flats

ALIAS = "<b>watched rents"


def test_from_drift_to_the_next_dataset(page, fitd):
    fitd.train(fitd.upload(flats()), "rent", alias=ALIAS, **LINE)
    visit(page, f"{fitd.url}/#/models/{quote(ALIAS)}")
    follow(page, "Watch")
    expect(page.get_by_text("No predictions in this time")).to_be_visible()
    page.get_by_label("Key column").fill("flat")
    press(page, "Start the log")
    expect(page.get_by_text("No outcomes yet")).to_be_visible()

    rows = [row | {"flat": at, "area": 10.76 * row["area"]} for at, row in enumerate(flats(60))]
    answers = fitd.predict({"model": ALIAS}, rows)["predictions"]
    choose(page, "Time", "Last 24 hours")
    expect(page.get_by_text("In 60 rows, 1 of 2 features and the predictions drifted.")).to_be_visible()
    lines = page.get_by_role("table", name="Drift").get_by_role("row")
    expect(lines.filter(has_text="area")).to_contain_text("drifted")
    expect(lines.filter(has_text="district")).to_contain_text("steady")

    outcomes = "flat,rent\n" + "".join(f"{at},{answer + 25}\n" for at, answer in enumerate(answers[:50])) + "999,1\n"
    page.locator("input[type=file]").set_input_files(
        {"name": "rents.csv", "mimeType": "text/csv", "buffer": outcomes.encode()}
    )
    expect(tile(page, "MAE, live")).to_have_text("25")
    expect(page.get_by_text("Training promised 1.0000.")).to_be_visible()
    expect(page.get_by_text("1 outcome found no earlier prediction")).to_be_visible()

    press(page, "Make a dataset")
    expect(page.locator(".facts")).to_contain_text("50 rows")
    page.go_back()
    press(page, "Erase the log")
    expect(page.get_by_role("button", name="Start the log")).to_be_visible()
