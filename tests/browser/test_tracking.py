"""Dataset versions, and tokens."""

import io

import pandas as pd
from playwright.sync_api import expect

from tests.api.samples import fresh_name
from tests.browser.chromium import cells, choose, downloaded, follow, press, visit
from tests.browser.samples import LINE, flats
from tests.service import Service


def give_file(page, button, name, text):
    with page.expect_file_chooser() as chooser:
        press(page, button)
    chooser.value.set_files({"name": name, "mimeType": "text/csv", "buffer": text.encode()})


def test_a_dataset_grows_is_replaced_and_downloads(page, fitd):
    name = f"<b> {fresh_name()}"
    first = fitd.upload("x,y\n1,2.5\n2,3.5\n", "january.csv", name)
    visit(page, f"{fitd.url}/#/datasets/{first['id']}")
    give_file(page, "Add rows from a file", "wrong.csv", "x,z\n3,4.5\n")
    expect(page.get_by_role("alert")).to_contain_text("lacks the column 'y'")
    give_file(page, "Add rows from a file", "february.csv", "y,x\n4.5,3\n")
    expect(page.get_by_text(f"“{name}@2” for this one")).to_be_visible()
    assert pd.read_parquet(io.BytesIO(downloaded(page, "Parquet"))).to_dict("list") == {
        "x": [1, 2, 3],
        "y": [2.5, 3.5, 4.5],
    }
    give_file(page, "Upload a whole new version", "march.csv", "x,z\n09,0.5\n")
    expect(page.get_by_text(f"“{name}@3” for this one")).to_be_visible()
    assert [row[:4] for row in cells(page, "Versions")] == [
        ["3 this one", "1", "an upload", "march.csv"],
        ["2", "3", "adding rows", "february.csv"],
        ["1", "2", "an upload", "january.csv"],
    ]
    assert fitd.get(f"/v1/datasets/{name}/rows")["rows"] == [{"x": 9, "z": 0.5}]  # Alone, 09 would be a code.
    follow(page, "Version 1")
    expect(page.get_by_text(f"“{name}@1” for this one")).to_be_visible()
    assert downloaded(page, "CSV").decode("utf-8-sig") == "x,y\r\n1,2.5\r\n2,3.5\r\n"


def test_deleting_what_a_rollback_needs_asks_a_second_time(page, fitd):
    dataset, alias, questions = fitd.upload(flats()), fresh_name(), []
    earlier, _ = (fitd.train(dataset, "rent", alias=alias, **LINE) for _ in range(2))
    page.on("dialog", lambda dialog: questions.append(dialog.message))
    visit(page, f"{fitd.url}/#/models/{earlier['model']}")
    press(page, "Delete")
    expect(page.get_by_role("heading", name="Models", level=1)).to_be_visible()
    assert f"A rollback of the alias '{alias}'" in questions[1]
    assert fitd.http.get(f"/v1/models/{earlier['model']}").status_code == 404


def test_tokens_are_made_and_revoked_from_an_open_service(page, database_env, tmp_path):
    def make(name):
        page.get_by_label("Name", exact=True).fill(name)
        press(page, "Make token")
        return page.get_by_role("figure", name=f"The secret of “{name}”").locator("pre").text_content()

    def status(secret):
        return service.http.get("/v1/me", headers={"Authorization": f"Bearer {secret}"}).status_code

    with Service(tmp_path, "--workers", "0", **database_env) as service:
        visit(page, service.url)
        follow(page, "Tokens")
        expect(page.get_by_text("fitd has no token yet")).to_be_visible()
        admin = make("ops")
        expect(page.get_by_role("link", name="ops (admin)")).to_be_visible()
        choose(page, "Role", "train")
        trainer = make("<i>ann")
        choose(page, "Role", "predict")
        shop = make("shop")
        expect(page.get_by_role("button", name="Revoke shop")).to_be_visible()
        assert [row[:2] for row in cells(page, "Tokens")] == [
            ["shop", "predict"],
            ["<i>ann", "train"],
            ["ops you", "admin"],
        ]
        press(page, "Revoke ops")
        expect(page.get_by_role("alert")).to_contain_text("last admin")
        press(page, "Revoke shop")
        expect(page.get_by_role("button", name="Revoke shop")).to_have_count(0)
        assert list(map(status, (admin, trainer, shop))) == [200, 200, 401]

        press(page, "Sign out")
        page.get_by_label("Token", exact=True).fill(trainer)
        press(page, "Sign in")
        expect(page.get_by_text("signed in as “<i>ann”, with the role train")).to_be_visible()
        expect(page.get_by_role("button", name="Make token")).to_have_count(0)
