"""Which of several jobs is best, and when that cannot be said."""

import pytest
from playwright.sync_api import expect

from tests.browser.chromium import cells, follow, press, visit
from tests.browser.samples import LINE, flats, network
from tests.service import reply

RANDOM = {"split": {"random": True}}


def compare(page, fitd, *jobs):
    visit(page, f"{fitd.url}/#/compare?" + "&".join(f"job={job['id']}" for job in jobs))


def marked(page, table, metric):
    (row,) = (row for row in cells(page, table) if row[0].startswith(metric))
    return [cell.endswith("best") for cell in row[1:]]


def test_jobs_that_differ_by_a_column_name_it_and_the_best_is_marked(page, fitd):
    wide = [f"a rather long name {at}" for at in range(20)]
    dataset = fitd.upload(
        [flat | {name: row * at % 23 for at, name in enumerate(wide, 1)} for row, flat in enumerate(flats())]
    )
    lists = [[*wide, "area"], [*wide, "area", "district"], wide]
    jobs = [fitd.train(dataset, "rent", features=names, **LINE, **RANDOM) for names in lists]
    compare(page, fitd, *jobs)
    assert ["features", "21 columns", "adds district", "removes area"] in cells(page, "Differences")
    expect(page.locator(".lead")).to_contain_text(f"By RMSE on the test rows, the best is {jobs[1]['id'][:10]}")
    assert marked(page, "On the test rows", "RMSE") == marked(page, "On the test rows", "R²") == [False, True, False]
    expect(page.get_by_text("so a gap between them")).to_have_count(0)

    for other, words in (
        (fitd.train(dataset, "rent", seed=1, **LINE, **RANDOM), "different test rows"),
        (fitd.train(fitd.upload(flats()), "rent", **LINE), "different datasets"),
        (fitd.train(dataset, "area", **LINE), "different targets"),
    ):
        compare(page, fitd, jobs[0], other)
        expect(page.get_by_role("list", name="warnings").first).to_contain_text(words)
    expect(page.locator(".best, .lead")).to_have_count(0)


def test_losses_of_two_kinds_share_no_chart_and_are_not_ranked(page, fitd):
    dataset = fitd.upload(flats())
    mse, huber = (fitd.train(dataset, "rent", **network(loss=loss)) for loss in ("mse", "huber"))
    compare(page, fitd, mse, huber)
    for job in (mse, huber):
        legend = page.get_by_role("region", name=f"Loss: {job['spec']['hyperparameters']['loss']}").locator(".u-label")
        expect(legend).to_have_text(["Epoch", job["id"][:10]])
    expect(page.get_by_text("Their losses measure different things")).to_be_visible()
    assert marked(page, "On the test rows", "Loss") == [False, False]


@pytest.mark.both_databases
def test_a_sweep_shows_a_leak_and_what_ranked_its_trials_and_no_link_to_what_is_deleted(page, fitd):
    dataset = fitd.upload([flat | {"paid": 12 * flat["rent"]} for flat in flats()])
    base = {"dataset": dataset["id"], "target": "rent", "split": {"folds": 2}, **LINE}
    spec = {"base": base, "space": {"hyperparameters.l2": {"choice": [1e-6, 1, 10]}}, "metric": "mae"}
    sweep = reply(fitd.http.post("/v1/sweeps?wait=100", json=spec), 202)
    best, second, third = sweep["trials"]
    fitd.http.delete(f"/v1/jobs/{third['job']}")
    fitd.http.delete(f"/v1/models/{best['model']}")
    page.goto(f"{fitd.url}/#/sweeps/{sweep['id']}")
    expect(page.get_by_role("list", name="warnings")).to_contain_text("'paid'")
    assert [(row[1], row[-1]) for row in cells(page, "Ranking")] == [
        (best["job"][:10], "deleted"),
        (second["job"][:10], second["model"][:8]),
        ("deleted", third["model"][:8]),
    ]
    expect(page.get_by_role("link", name="Open the best model")).to_have_count(0)

    follow(page, "Compare the first 2")
    expect(page.locator(".lead")).to_contain_text("By MAE on the folds, which ranked these trials")
    expect(page.locator(".lead")).to_contain_text("target leak")
    (mae,) = (row for row in cells(page, "On the folds") if row[0].startswith("MAE"))
    assert float(mae[2]) == pytest.approx(second["value"], rel=1e-3)

    fitd.http.delete(f"/v1/datasets/{dataset['id']}")
    follow(page, best["job"][:10])
    expect(page.get_by_text("Its model was deleted.")).to_be_visible()
    expect(page.locator(".facts")).to_contain_text("deleted dataset")
    expect(page.locator(".page-head a.button")).to_have_count(0)


def test_a_cancelled_sweep_claims_no_alias(page, fitd):
    base = {"dataset": fitd.upload(flats())["id"], "target": "rent", "alias": "never", "device": "cuda", **network()}
    spec = {"base": base, "space": {"hyperparameters.l2": {"choice": [1, 10]}}}
    page.goto(f"{fitd.url}/#/sweeps/{reply(fitd.http.post('/v1/sweeps', json=spec), 202)['id']}")
    expect(page.locator(".facts")).to_contain_text("alias never, if it succeeds")
    press(page, "Cancel")
    expect(page.locator(".facts")).to_contain_text("alias never was not moved")
