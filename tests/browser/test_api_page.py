"""/docs, followed with the mouse alone."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.service import Service

FLATS = Path(__file__).parents[2] / "examples/flats.csv"
FORM = "multipart/form-data"
REFUSED = {"cancel_job": "job_ended", "cancel_sweep": "sweep_ended", "delete_token": "last_admin"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("docs"), "--workers", "1") as service:
        yield service


def opened(page, name):
    block = page.locator(f".opblock[id$='-{name}']")
    block.locator(".opblock-summary-control").click()
    expect(block.locator(".execute")).to_be_visible()
    return block


def execute(page, block):
    with page.expect_response(lambda response: response.request.resource_type == "fetch") as sent:
        block.locator(".execute").click()
    expect(block.locator(".live-responses-table tbody .response-col_status")).to_contain_text(str(sent.value.status))
    return sent.value


def choose_type(block, media_type):
    block.locator(".body-param-content-type select").select_option(media_type)


def test_the_examples_follow_a_file_of_ones_own(page, service):
    page.goto(f"{service.url}/docs")
    upload, job, predict = (opened(page, name) for name in ("create_dataset", "create_job", "predict"))
    choose_type(upload, FORM)
    expect(upload.locator("[data-property-name=options] input[type=text]")).to_have_value("{}")
    choose_type(upload, "application/json")
    assert len(json.loads(upload.locator("textarea").input_value())["rows"]) > 10

    choose_type(upload, FORM)
    few = "".join(FLATS.read_text().splitlines(keepends=True)[:41]).encode()
    upload.locator("input[type=file]").set_input_files({"name": "flats.csv", "mimeType": "text/csv", "buffer": few})
    assert execute(page, upload).status == 201
    expect(job.locator("textarea")).to_have_value(re.compile('"rent"'))
    assert execute(page, job).json()["status"] == "succeeded"
    (rent,) = execute(page, predict).json()["predictions"]
    assert 300 < rent < 2000


def test_a_schema_shows_what_it_refers_to_even_if_that_is_itself(page, service):
    page.goto(f"{service.url}/docs")
    block = opened(page, "evaluate_model")
    block.locator(".response[data-code='200']").get_by_role("tab", name="Schema").click()
    by_target = block.get_by_role("button", name="targets", exact=True).locator("..")
    by_target.get_by_role("button", name="Expand all").click()
    schemas = service.get("/openapi.json")["components"]["schemas"]
    expect(block).to_contain_text(schemas["ClassScores"]["properties"]["label"]["description"])
    expect(page.locator(".errors-wrapper")).to_have_count(0)


def test_every_request_works_from_top_to_bottom(page, service):
    """It ends with a token, and so comes last. A step is slow, so most GETs are left to test_openapi.py."""
    page.goto(f"{service.url}/docs")
    count = sum(map(len, service.get("/openapi.json")["paths"].values()))
    expect(page.locator(".opblock")).to_have_count(count)
    failures, exported = {}, None
    steps = page.locator(".opblock:not(.opblock-get), .opblock[id$=-get_job], .opblock[id$=-export_model]")
    for name in steps.evaluate_all("blocks => blocks.map(one => one.id.split('-').at(-1))"):
        block = opened(page, name)
        if name == "import_model":
            block.locator("input[type=file]").set_input_files(exported)
        response = execute(page, block)
        if name == "export_model":
            with page.expect_download() as download:
                block.get_by_text("Download file").click()
            exported = download.value.path()
        if not response.ok and response.json().get("code") != REFUSED.get(name, ""):
            failures[name] = response.text()
        block.locator(".opblock-summary-control").dispatch_event("click")  # Each open one slows the page.
    assert failures == {}
