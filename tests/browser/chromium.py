"""The Chromium on PATH, kept from the network, and what tests do in it."""

import csv
import io
import json
import shutil
import subprocess
import sys

from playwright.sync_api import expect

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def launch(playwright):
    return playwright.chromium.launch(executable_path=PROGRAM, args=OFFLINE)


def drop(page, name, content, media_type=""):
    """Drop a file on the page's drop zone."""
    transfer = page.evaluate_handle(
        """([name, bytes, type]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], name, { type }));
            return transfer;
        }""",
        [name, list(content), media_type],
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": transfer})


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def keep(page):
    """Keep the file that was dropped, and wait for its dataset's page."""
    press(page, "Keep the dataset")
    page.get_by_role("heading", name="Train a model").wait_for()


def train(page, fitd):
    press(page, "Train")
    expect(page.get_by_role("link", name="Open the model")).to_be_visible()
    return fitd.get(f"/v1/jobs/{shown_id(page)}")


def written(page):
    """The spec that the form would post."""
    press(page, "Edit as JSON")
    spec = json.loads(page.get_by_label("Job spec").input_value())
    press(page, "Back to the form")
    return spec


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value.path().read_bytes()


def downloaded_rows(page, button="CSV"):
    return list(csv.DictReader(io.StringIO(downloaded(page, button).decode("utf-8-sig"))))


def cells(page, table):
    """The text of a table's body, by row. Of a menu, it is what is chosen."""
    found = page.get_by_role("table", name=table, exact=True)
    found.wait_for()
    return found.evaluate(
        """table => [...table.tBodies[0].rows].map(row => [...row.cells].map(
            cell => (cell.querySelector("option:checked") ?? cell).textContent.trim()))"""
    )


def tile(page, label):
    """The large figure under this label."""
    return page.locator(".tiles > div", has=page.locator("dt").get_by_text(label, exact=True)).locator(".figure")


def menu(page, label):
    return page.get_by_role("combobox", name=label, exact=True)


def choose(page, label, value):
    menu(page, label).select_option(value)


def shown_id(page):
    return page.locator(".facts code").text_content()


def run_snippets(page, service, **variables):
    """What the page's curl and Python lines print."""
    curl, python = (page.get_by_role("figure", name=name).locator("pre").text_content() for name in ("curl", "Python"))
    options = {"cwd": service.folder, "env": service.env | {"no_proxy": "*"} | variables, "text": True}
    answer = subprocess.check_output(["sh", "-c", curl], **options)
    return json.loads(answer), subprocess.check_output([sys.executable, "-c", python], **options)


def visit(page, url):
    """Go there and wait until all is loaded. A change of the hash alone is drawn after `goto` has returned."""
    page.goto(url)
    page.evaluate("new Promise(requestAnimationFrame)")
    expect(page.locator(".busy")).to_have_count(0)
