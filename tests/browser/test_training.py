"""From a dropped file to a prediction, and the pages of jobs and sweeps."""

import io
import json
import re
import zipfile

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.browser.chromium import (
    cells,
    choose,
    downloaded,
    downloaded_rows,
    drop,
    follow,
    keep,
    press,
    run_snippets,
    tile,
    train,
)
from tests.browser.samples import LINE, flats, network, picture, pictures, rent
from tests.service import eventually, reply


@pytest.mark.both_databases
def test_from_a_dropped_file_to_a_prediction(page, fitd):
    lines = [
        "rent;area;district;floor",
        *(f"{f['rent']};{f['area']};{f['district']};{at % 7}" for at, f in enumerate(flats())),
    ]
    page.goto(fitd.url)
    drop(page, "Mieten.csv", "\n".join(lines).replace(".", ",").encode())
    keep(page)
    assert [row[1:3] for row in cells(page, "Columns")] == [
        ["rent", "number"],
        ["area", "number"],
        ["district", "category"],
        ["floor", "number"],
    ]
    assert cells(page, "First rows")[1] == ["565.625", "37.25", "north", "1"]
    expect(page.get_by_role("list", name="notes")).to_contain_text("decimal comma")

    choose(page, "Target", "rent")
    choose(page, "Model", "linear_regression")
    page.get_by_label("Use floor").uncheck()
    job = train(page, fitd)
    assert job["spec"]["features"] == ["area", "district"]

    follow(page, "Open the model")
    assert [row[:2] for row in cells(page, "Coefficients")] == [
        ["intercept", "300"],
        ["area", "12.5"],
        ["district=north", "-200"],
        ["district=south", "-200"],
    ]
    (rmse,) = (row for row in cells(page, "Metrics") if row[0] == "RMSE")
    assert float(rmse[-1]) == pytest.approx(job["metrics"]["baseline"]["rmse"], rel=1e-3)
    expect(page.get_by_alt_text("Predicted against actual")).not_to_have_js_property("naturalWidth", 0)

    follow(page, "Predict")
    for typed, area in (("50.400", 50.4), ("60,8", 60.8)):  # A point is never the file's thousands mark.
        page.get_by_label("area").fill(typed)
        choose(page, "district", "centre")
        press(page, "Predict")
        expect(tile(page, "rent")).to_have_text(f"{rent(area, 'centre'):g}")
    page.get_by_label("area").fill("roomy")
    press(page, "Predict")
    expect(page.get_by_role("alert")).to_contain_text("roomy")

    drop(page, "new.csv", b"name,area,district\nA,40,north\nB,80,centre\n")
    assert cells(page, "Predictions") == [["1", "600"], ["2", "1300"]]
    answer = downloaded_rows(page)
    assert {row["name"]: float(row["prediction"]) for row in answer} == pytest.approx({"A": 600, "B": 1300})
    assert list(openpyxl.load_workbook(io.BytesIO(downloaded(page, "Excel"))).active.values) == [
        ("name", "area", "district", "prediction"),
        ("A", 40, "north", pytest.approx(600)),
        ("B", 80, "centre", pytest.approx(1300)),
    ]


def test_a_generated_example_trains_with_defaults(page, fitd):
    page.goto(fitd.url)
    page.get_by_role("button", name="Spirals").click()
    job = train(page, fitd)
    scores = job["metrics"]["test"]
    assert scores["accuracy"] > 0.9
    follow(page, "Open the model")
    assert [[int(count) for count in row[1:]] for row in cells(page, "Confusion matrix")] == scores["confusion_matrix"]
    assert {row[0] for row in cells(page, "Importance")} == {"x", "y"}
    expect(page.get_by_alt_text("ROC curves")).not_to_have_js_property("naturalWidth", 0)


def test_the_form_posts_what_was_typed_and_the_trace_shows_it(page, fitd):
    dataset = fitd.upload(flats())
    page.goto(f"{fitd.url}/#/datasets/{dataset['id']}")
    choose(page, "Model", "mlp")
    press(page, "Add a layer")
    for at, units in enumerate(("9", "3", "2"), 1):
        page.get_by_role("group", name=f"Layer {at}").get_by_label("Units").fill(units)
    choose(page.get_by_role("group", name="Layer 2"), "Activation", "tanh")
    press(page, "Remove layer 1")
    choose(page, "Optimizer", "sgd")
    page.get_by_label("Momentum").fill("0.9")
    choose(page, "Optimizer", "adamw")
    page.get_by_label("Learning rate").press_sequentially("0.005")
    page.get_by_label("Steps to trace").fill("2")
    page.get_by_label("Epochs").fill("0")
    press(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text("epochs")
    page.get_by_label("Epochs").fill("7")
    with page.expect_request(lambda request: request.method == "POST") as posted:
        job = train(page, fitd)
    assert posted.value.post_data_json == {
        "dataset": dataset["id"],
        "target": "rent",
        "model": {"type": "mlp", "layers": [{"units": 3, "activation": "tanh"}, {"units": 2}]},
        "hyperparameters": {"optimizer": "adamw", "learning_rate": 0.005, "trace_steps": 2, "epochs": 7},
    }

    page.goto(f"{fitd.url}/#/models/{job['model']}?tab=trace")
    page.get_by_role("slider").press("ArrowRight")
    expect(page.get_by_role("heading", name="Step 2 of 2")).to_be_visible()
    trace = json.loads(downloaded(page, "JSON"))
    assert trace == fitd.get(f"/v1/jobs/{job['id']}/trace")
    assert [int(row[0]) - 1 for row in cells(page, "Batch")] == trace["steps"][1]["rows"][:8]
    headings = page.get_by_role("table", name="Gradients").first.get_by_role("columnheader")
    expect(headings).to_have_text(["Unit", "Bias", "area", "district=centre", "district=north", "district=south"])
    layer = trace["steps"][1]["gradients"][0]
    shown = cells(page.get_by_role("region", name="Layer 1"), "Gradients")[0]
    assert [float(cell) for cell in shown[1:]] == pytest.approx([layer["bias"][0], *layer["weight"][0]], rel=1e-5)

    page.goto(f"{fitd.url}/#/jobs/{job['id']}")
    history = [(int(row["epoch"]), float(row["train_loss"])) for row in downloaded_rows(page)]
    assert history == [(one["epoch"], pytest.approx(one["train_loss"])) for one in fitd.history(job)]
    follow(page, "Edit and train again")
    press(page, "Edit as JSON")
    editor = page.get_by_label("Job spec")
    editor.fill(editor.input_value().replace('"seed": 0', '"seed": 5'))
    assert train(page, fitd)["spec"] == job["spec"] | {"seed": 5}


def test_an_earlier_spec_is_edited_past_the_options_that_the_form_does_not_show(page, fitd):
    dataset = fitd.upload(flats())
    blended = {"type": "mlp", "layers": [{"units": 4}], "blend": True}
    earlier = fitd.train(dataset, "rent", features=["area"], model=blended, hyperparameters={"epochs": 3})
    page.goto(f"{fitd.url}/#/datasets/{dataset['id']}?from={earlier['id']}")
    choose(page, "Target", "district")
    choose(page.get_by_role("group", name="Layer 1"), "Activation", "tanh")
    press(page, "Train")
    press(page, "Leave out model.blend")
    spec = train(page, fitd)["spec"]
    assert (spec["task"], spec["model"]["layers"][0]["activation"]) == ("classification", "tanh")


def test_a_running_job_is_watched_and_cancelled_while_another_queues(page, fitd):
    dataset = fitd.upload(flats(3000))
    running = fitd.submit(dataset, "rent", **network(64, epochs=1_000_000, batch_size=1), max_seconds=120)
    queued = fitd.submit(dataset, "rent", **LINE)
    page.goto(f"{fitd.url}/#/jobs/{running['id']}")
    expect(tile(page, "Time left")).to_have_text(re.compile(r"\d+ (min|h)"))
    expect(page.locator(".u-legend")).to_contain_text(re.compile(r"Epoch[1-9]"))
    drawn = page.locator(".u-legend .u-value").first
    expect(drawn).not_to_have_text(drawn.text_content())

    follow(page, "Workers")
    assert cells(page, "Workers")[0][1:3] == ["running", running["id"][:10]]
    assert [row[0] for row in cells(page, "Queue")] == [queued["id"][:10]]

    page.go_back()
    press(page, "Cancel")
    expect(page.locator(".page-head .status")).to_have_text("cancelled")
    assert fitd.wait(queued)["status"] == "succeeded"
    press(page, "Delete")
    expect(page.get_by_role("heading", name="Jobs")).to_be_visible()
    page.goto(f"{fitd.url}/#/jobs/{running['id']}")
    expect(page.get_by_role("alert")).to_contain_text("There is no job")


def test_ticked_jobs_are_overlaid_with_their_differences(page, fitd):
    dataset = fitd.upload(flats())
    jobs = [fitd.train(dataset, "rent", **spec) for spec in (network(4, epochs=5), network(6, epochs=12))]
    page.goto(f"{fitd.url}/#/jobs?dataset={dataset['id']}")
    for job in jobs:
        page.get_by_label(f"Compare {job['id']}").check()
    press(page, "Compare 2 jobs")
    expect(page.get_by_role("heading", name="Compare jobs")).to_be_visible()
    page.reload()
    assert cells(page, "Differences") == [["hyperparameters.epochs", "5", "12"], ["model.layers.0.units", "4", "6"]]
    legend = page.locator(".u-legend .u-value")
    for part in ("validation", "train"):
        choose(page, "Which loss", part)
        last = pytest.approx([12, *(fitd.history(job)[-1][f"{part}_loss"] for job in jobs)], rel=1e-3)
        eventually(lambda last=last: [float(value) for value in legend.all_text_contents()] == last)


@pytest.mark.parametrize("metric", ["rmse", "r2"])
def test_a_sweep_is_ranked_best_first(page, fitd, metric):
    base = {"dataset": fitd.upload(flats())["id"], "target": "rent", **LINE}
    spec = {"base": base, "space": {"hyperparameters.l2": {"choice": [1, 0.01, 100]}}, "metric": metric}
    sweep = reply(fitd.http.post("/v1/sweeps?wait=100", json=spec), 202)
    page.goto(f"{fitd.url}/#/sweeps")
    follow(page, sweep["id"][:9])
    assert [(row[0], row[4]) for row in cells(page, "Ranking")] == [("1", "0.01"), ("2", "1"), ("3", "100")]
    follow(page, "Open the best model")
    expect(page.locator(".facts")).to_contain_text(sweep["best"]["model"])


def test_pictures_are_previewed_and_one_or_a_zip_of_them_is_classified(page, fitd):
    page.goto(fitd.url)
    drop(page, "skies.zip", pictures())
    expect(page.get_by_role("img", name="A picture")).to_have_count(10)
    keep(page)
    expect(page.get_by_role("img", name="A picture")).to_have_count(10)
    choose(page, "Model", "logistic_regression")
    page.get_by_label("L2 penalty").fill("0.1")
    job = train(page, fitd)
    page.goto(f"{fitd.url}/#/models/{job['model']}?tab=predict")
    for bright, label in ((True, "day"), (False, "night")):
        drop(page, "sky.png", picture(bright, seed=99), "image/png")
        expect(tile(page, "label")).to_have_text(label)

    labels = {"z 10.png": "day", "roll/z 2.png": "night", "a.png": "day"}
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        for name, label in labels.items():
            archive.writestr(name, picture(label == "day", seed=len(name)))
    drop(page, "new.zip", zipped.getvalue())
    assert [tuple(row[:2]) for row in cells(page, "Predictions")] == list(labels.items())
    assert [(row["file"], row["prediction"]) for row in downloaded_rows(page)] == list(labels.items())

    follow(page, "Deploy")
    (fitd.folder / "picture.png").write_bytes(picture(True))
    answer, printed = run_snippets(page, fitd)
    assert (answer["predictions"], printed) == (["day"], "['day']\n")
    follow(page, "Review")
    shown = page.get_by_role("table", name="Worst held-out rows").get_by_role("img")
    expect(shown).to_have_count(job["metrics"]["test"]["rows"])
    actual = [row[2] for row in cells(page, "Worst held-out rows")]
    is_bright = "all => all.map(one => one.getContext('2d').getImageData(0, 0, 1, 1).data[0] > 128)"
    eventually(lambda: shown.evaluate_all(is_bright) == [label == "day" for label in actual])


def test_a_ticked_text_is_read_as_text_and_its_model_takes_and_shows_whole_messages(page, fitd):
    needs = {"cards": "my card has not arrived", "payments": "the transfer was declined"}
    rows = [
        {"message": f"Since day {at} {need}, and I would like to know why", "team": team}
        for at in range(30)
        for team, need in needs.items()
    ]
    page.goto(f"{fitd.url}/#/datasets/{fitd.upload(rows)['id']}")
    choose(page, "Model", "trees")
    page.get_by_label("Use message").check()
    choose(page, "Model", "logistic_regression")
    page.get_by_label("L2 penalty").fill("0.1")
    job = train(page, fitd)
    assert job["metrics"]["test"]["accuracy"] == 1

    fitd.http.patch(f"/v1/models/{job['model']}", json={"note": "<b>Checked"})
    page.goto(f"{fitd.url}/#/models/{job['model']}?tab=predict")
    expect(page.locator(".page-head")).to_contain_text("<b>Checked")
    page.get_by_label("message").fill("Hello,\nthe transfer was declined")
    press(page, "Predict")
    expect(tile(page, "team")).to_have_text("payments")
    follow(page, "Review")
    row, *_, message = cells(page, "Worst held-out rows")[0]
    assert message == rows[int(row) - 1]["message"]
    follow(page, "Deploy")
    expect(page.get_by_role("region", name="Export").get_by_role("button")).to_have_text(["fitd"])


def test_a_refused_file_a_taken_name_and_a_failed_job_lose_nothing_and_say_why(page, fitd):
    dataset = fitd.upload(flats(), name="taken")
    page.goto(fitd.url)
    drop(page, "empty.csv", b"")
    expect(page.get_by_role("alert")).to_contain_text("empty")
    press(page, "Discard")
    # The page that is being left shows a drop zone of its own for a moment.
    expect(page.get_by_role("heading", name="Datasets", exact=True)).to_be_visible()
    drop(page, "taken.csv", b"a;b\n1,234;2\n3,456;4\n")
    keep(page)
    assert cells(page, "First rows")[0] == ["1.234", "2"]
    assert fitd.get("/v1/datasets/taken")["id"] == dataset["id"]

    job = fitd.submit(dataset, "rent", **network(optimizer="sgd", learning_rate=1e6))
    page.goto(f"{fitd.url}/#/jobs/{job['id']}")
    expect(page.get_by_role("alert")).to_contain_text("diverged")


def test_progress_goes_on_through_the_folds_and_past_a_server_error(page, fitd):
    dataset = fitd.upload(flats(3000))
    job = fitd.submit(dataset, "rent", split={"folds": 99}, refit=True, **network(64, epochs=30, batch_size=1))
    page.route("**/history*", lambda route: route.fulfill(status=500), times=1)
    page.goto(f"{fitd.url}/#/jobs/{job['id']}")
    try:
        expect(page.get_by_role("alert")).to_contain_text("Trying again")
        expect(page.locator(".tiles")).to_contain_text(re.compile(r"fold \d+ of 99"))
        done, fit = re.search(r"Done(\d+)%.*Fit(\d+) of 101", page.locator(".tiles").text_content()).groups()
        assert int(done) == pytest.approx(int(fit) - 1, abs=1.5)
    finally:
        fitd.http.post(f"/v1/jobs/{job['id']}/cancel")


def test_a_refusal_that_comes_after_the_user_has_left_is_still_shown(page, fitd):
    held = []
    page.route("**/v1/jobs", lambda route: held.append(route), times=1)
    page.goto(f"{fitd.url}/#/datasets/{fitd.upload(flats())['id']}")
    page.get_by_label("Test share").fill("2")
    press(page, "Train")
    follow(page, "Workers")
    cells(page, "Workers")
    held[0].continue_()
    expect(page.get_by_role("list", name="warnings")).to_contain_text("split.test")
    press(page, "Dismiss")
    expect(page.locator(".news")).to_be_hidden()
