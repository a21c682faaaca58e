"""The training form posts what it shows, and changes nothing that the user did not."""

import pytest
from playwright.sync_api import expect

from tests.browser.chromium import cells, choose, follow, menu, press, shown_id, train, written
from tests.browser.samples import LINE, flats, pictures
from tests.service import reply


def dated():
    return [{"year": 1900 + at, "floor": at % 7} | flat for at, flat in enumerate(flats())]


def test_training_again_keeps_the_alias_and_shows_the_split(page, fitd):
    job = fitd.train(fitd.upload(dated()), "rent", alias="again", split={"order_by": "year"}, **LINE)
    page.goto(f"{fitd.url}/#/jobs/{job['id']}")
    follow(page, "Edit and train again")
    expect(page.get_by_label("Alias on success")).to_have_value("again")
    expect(menu(page, "Latest by")).to_have_value("year")
    assert written(page) == job["spec"] | {"alias": "again"}
    choose(page, "Hold out", "key")
    choose(page, "Groups of", "year")
    again = train(page, fitd)
    assert again["spec"]["split"] == {"key": "year", "validation": 0.1, "test": 0.1}
    assert fitd.get("/v1/aliases/again")["model"] == again["model"]
    expect(page.locator(".facts")).to_contain_text("serves as again")


def test_a_choice_erases_no_other_and_a_share_leaves_the_other_part_its_rows(page, fitd):
    dataset = fitd.upload(dated())
    page.goto(f"{fitd.url}/#/datasets/{dataset['id']}")
    page.get_by_label("Use floor").uncheck()
    for target in ("floor", "area", "rent"):
        choose(page, "Target", target)
    choose(page, "Model", "linear_regression")
    page.get_by_label("L2 penalty").fill("0.5")
    choose(page, "Solver", "gradient")
    page.get_by_label("Epochs").fill("3")
    choose(page, "Solver", "exact")
    page.get_by_label("Validation share").press_sequentially("0.25")
    expect(page.get_by_label("Test share")).to_have_value("0.1")
    assert written(page) == LINE | {
        "dataset": dataset["id"],
        "target": "rent",
        "exclude": ["floor"],
        "hyperparameters": {"solver": "exact", "l2": 0.5},
        "split": {"validation": 0.25, "test": 0.1},
    }
    page.get_by_label("Test share").fill("")
    expect(page.get_by_label("Test share")).to_have_attribute("placeholder", "none")


def test_a_files_own_split_is_shown_and_is_given_up_only_by_choice(page, fitd):
    dataset = fitd.upload([{"split": ("train", "test")[at >= 90]} | flat for at, flat in enumerate(flats())])
    page.goto(f"{fitd.url}/#/datasets/{dataset['id']}")
    expect(menu(page, "Marked in")).to_have_value("split")
    expect(page.get_by_label("Test share")).to_have_count(0)
    choose(page, "Hold out", "random")
    page.get_by_label("Test share").fill("0.5")
    assert written(page)["split"] == {"random": True, "test": 0.5}
    choose(page, "Hold out", "column")
    choose(page, "Model", "linear_regression")
    assert train(page, fitd)["metrics"]["test"]["rows"] == 30


def test_effort_makes_a_blend_whose_members_are_shown_and_whose_spec_becomes_trees(page, fitd):
    page.goto(f"{fitd.url}/#/datasets/{fitd.upload(flats())['id']}")
    choose(page, "Effort", "quick")
    assert written(page)["effort"] == "quick"
    job = train(page, fitd)
    shown = [float(row[-1].removesuffix("%")) / 100 for row in cells(page, "Members")]
    assert shown == pytest.approx([one["share"] for one in job["metrics"]["members"]], abs=1e-3)

    follow(page, "Edit and train again")
    expect(menu(page, "Model")).to_have_value("blend")
    expect(menu(page, "Effort")).to_have_count(0)
    choose(page, "Loss", "huber")
    choose(page, "Model", "trees")
    expect(menu(page, "Loss")).to_have_value("huber")
    page.get_by_label("Most rounds").fill("20")
    page.get_by_label("Depth").fill("2")
    page.get_by_text("How a column may move the prediction").click()
    choose(page, "More area", "1")
    job = train(page, fitd)
    model = job["spec"]["model"]
    assert (job["progress"]["epoch"], job["progress"]["epochs"]) == (20, 20)
    assert (model["trees"]["rounds"], model["trees"]["depth"], model["monotone"]) == (20, 2, {"area": 1})
    follow(page, "Open the model")
    cells(page, "Importance")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_sweep_is_started_from_the_list_of_sweeps(page, fitd):
    fitd.upload(flats(), name="to sweep")
    page.goto(f"{fitd.url}/#/sweeps")
    follow(page, "to sweep")
    choose(page, "Model", "linear_regression")
    page.get_by_label("Values", exact=True).fill("1, -1")
    press(page, "Start the sweep")
    expect(page.get_by_role("alert")).to_contain_text("l2")
    page.get_by_label("Values", exact=True).fill("1, 0.01")
    press(page, "Vary another")
    second = page.get_by_role("group", name="Varied option 2")
    choose(second, "Over", "log_uniform")
    second.get_by_label("Low to high").fill("1e-4 to 0.001")
    page.get_by_label("Most trials").fill("2")
    choose(page, "Rank by", "mae")
    press(page, "Start the sweep")
    expect(page.locator(".page-head .status")).to_have_text("succeeded")
    sweep = fitd.get(f"/v1/sweeps/{shown_id(page)}")
    assert (sweep["metric"], len(cells(page, "Ranking"))) == ("mae", 2)
    assert sweep["spec"]["space"] == {
        "hyperparameters.l2": {"choice": [1, 0.01]},
        "hyperparameters.l1": {"log_uniform": [1e-4, 1e-3]},
    }


def test_every_sweep_that_the_form_proposes_is_accepted(page, fitd):
    dataset = fitd.upload(flats())
    page.goto(f"{fitd.url}/#/datasets/{dataset['id']}?sweep=1")
    another = page.get_by_role("button", name="Vary another")
    for model in ("", "trees", "mlp", "blend", "linear_regression"):
        choose(page, "Model", model)
        while another.count():
            another.click()
        sweep = reply(fitd.http.post("/v1/sweeps", json=written(page) | {"max_trials": 1}), 202)
        fitd.http.post(f"/v1/sweeps/{sweep['id']}/cancel")


def test_a_cnn_is_offered_for_pictures_alone(page, fitd):
    page.goto(f"{fitd.url}/#/datasets/{fitd.upload(flats())['id']}")
    expect(menu(page, "Model")).to_contain_text("boosted trees")
    expect(menu(page, "Model")).not_to_contain_text("CNN")
    page.goto(f"{fitd.url}/#/datasets/{fitd.upload(pictures(), 'skies.zip')['id']}")
    choose(page, "Model", "cnn")
    page.get_by_label("Epochs").fill("1")
    choose(page, "Mirror the pictures", "none")
    page.get_by_label("Shift them by, pixels").fill("0")
    spec = train(page, fitd)["spec"]
    assert (spec["model"]["type"], spec["model"]["flip"], spec["hyperparameters"]["epochs"]) == ("cnn", "none", 1)
    expect(page.get_by_role("heading", name="label · CNN")).to_be_visible()
