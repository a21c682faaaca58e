"""Signing in, outages and great numbers, on a service of their own."""

import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.browser.chromium import cells, downloaded, drop, follow, press, run_snippets, tile, train
from tests.browser.samples import LINE, flats, network
from tests.service import Service, reply

ADMIN = "an-admin-token-for-these-tests-only"


@pytest.fixture(scope="module")
def guarded(chromium, tmp_path_factory):
    with Service(tmp_path_factory.mktemp("guarded"), "--workers", "1", FITD_ADMIN_TOKEN=ADMIN) as service:
        service.http.headers["Authorization"] = f"Bearer {ADMIN}"
        yield service


def sign_in(page, secret=ADMIN):
    page.get_by_label("Token", exact=True).fill(secret)
    press(page, "Sign in")


def test_a_token_opens_the_page_that_was_asked_for_and_stays_out_of_urls_and_commands(page, guarded):
    job = guarded.train(guarded.upload(flats()), "rent", **LINE)
    secret = reply(guarded.http.post("/v1/tokens", json={"role": "train", "name": "viewer"}), 201)["secret"]
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{guarded.url}/#/models/{job['model']}")
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown")
    sign_in(page, f" {secret} ")
    expect(page.get_by_alt_text("Predicted against actual")).not_to_have_js_property("naturalWidth", 0)
    assert downloaded(page, "CSV") == guarded.http.get(f"/v1/models/{job['model']}/coefficients?format=csv").content

    follow(page, "Deploy")
    page.reload()
    answer, printed = run_snippets(page, guarded, FITD_TOKEN=secret)
    assert answer["predictions"] == pytest.approx([float(printed.strip("[]\n"))])
    assert secret not in page.content() + "".join(urls)
    assert all(url.startswith((guarded.url, "data:")) for url in urls)
    assert page.evaluate("localStorage.length") == 0

    guarded.http.delete("/v1/tokens/viewer")
    follow(page, "Jobs")
    expect(page.get_by_role("alert")).to_contain_text("deleted")
    page.get_by_label("Remember").check()
    sign_in(page)
    cells(page, "Jobs")
    other_tab = page.context.new_page()
    other_tab.goto(guarded.url)
    press(other_tab, "Sign out")
    expect(other_tab.get_by_role("heading", name="Sign in")).to_be_visible()
    assert other_tab.evaluate("localStorage.length + sessionStorage.length") == 0


def test_a_predict_token_opens_a_model_by_its_alias(page, guarded):
    guarded.train(guarded.upload(flats()), "rent", alias="rents", **LINE)
    page.goto(guarded.url)
    sign_in(page, reply(guarded.http.post("/v1/tokens", json={"role": "predict"}), 201)["secret"])
    expect(page.get_by_role("navigation", name="Sections").get_by_role("link")).to_have_text(["Models"])
    expect(page.get_by_text("may predict, but not list")).to_be_visible()
    page.get_by_label("id or alias").fill("rents")
    press(page, "Open")
    cells(page, "Metrics")
    follow(page, "Predict")
    drop(page, "one.csv", b"area,district\n40,north\n")
    expect(tile(page, "rent")).to_have_text("600")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_train_token_is_offered_only_what_it_may_change(page, guarded):
    dataset = guarded.upload(flats())
    others, _ = (guarded.train(dataset, "rent", alias="theirs", **LINE) for _ in range(2))
    page.goto(f"{guarded.url}/#/models/theirs?tab=deploy")
    sign_in(page, reply(guarded.http.post("/v1/tokens", json={"role": "train"}), 201)["secret"])
    changes = page.get_by_role("button", name=re.compile("Delete|Remove|Roll back"))
    cells(page, "Aliases")
    expect(changes).to_have_count(0)
    page.goto(f"{guarded.url}/#/jobs/{others['id']}")
    page.get_by_role("link", name="Edit and train again").wait_for()
    expect(changes).to_have_count(0)
    follow(page, "Edit and train again")
    expect(page.get_by_label("Alias on success")).to_have_value("")
    expect(changes).to_have_count(0)
    train(page, guarded)
    expect(changes).to_have_text("Delete")


def test_a_history_of_100_000_epochs_is_read_once_and_drawn_whole(page, guarded):
    dataset = guarded.upload(flats(12))
    page.goto(guarded.url)
    sign_in(page)
    histories = []
    page.on("response", lambda response: "/history" in response.url and histories.append(response))
    job = guarded.submit(dataset, "rent", **network(2, epochs=100_000, batch_size="full"))
    page.goto(f"{guarded.url}/#/jobs/{job['id']}")
    page.get_by_label("Log scale").check()
    expect(page.get_by_role("link", name="Open the model")).to_be_visible()
    expect(page.locator(".u-legend .u-value").first).to_have_text("100,000")
    assert sum(len(response.json()["epochs"]) for response in histories) == 100_000
    page.reload()
    expect(page.locator(".u-legend .u-value").first).to_have_text("100,000")


def test_10_000_jobs_are_listed_a_page_at_a_time(page, guarded):
    job = guarded.submit(guarded.upload(flats()), "rent", device="cuda", **network())
    with closing(sqlite3.connect(guarded.data_dir / "fitd.db", timeout=60)) as database, database:
        names = [name for _, name, *_ in database.execute("PRAGMA table_info(jobs)") if name not in ("seq", "id")]
        copy = f"INSERT INTO jobs (id, {', '.join(names)}) SELECT ?, {', '.join(names)} FROM jobs WHERE id = ?"
        database.executemany(copy, [(f"job_{number:06}{0:014}", job["id"]) for number in range(1, 10_000)])
    page.goto(f"{guarded.url}/#/workers")
    sign_in(page)
    expect(tile(page, "Queued")).to_have_text("10,000")
    follow(page, "All queued jobs")
    assert [row[1] for row in cells(page, "Jobs")] == [f"job_{number:06}" for number in range(9999, 9949, -1)]
    follow(page, "Older")
    expect(page.get_by_role("row").nth(1)).to_contain_text("job_009949")


def test_an_outage_keeps_the_page_and_is_sat_out(page, guarded):
    job = guarded.submit(guarded.upload(flats()), "rent", device="cuda", **network())
    page.goto(f"{guarded.url}/#/jobs/{job['id']}")
    sign_in(page)
    expect(page.get_by_text("Waiting for a worker")).to_be_visible()
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.get_by_text("Waiting for a worker")).to_be_visible()
    reply(guarded.http.post(f"/v1/jobs/{job['id']}/cancel"))
    page.context.set_offline(False)
    expect(page.locator(".page-head .status")).to_have_text("cancelled")
    expect(page.get_by_role("alert")).to_have_count(0)
