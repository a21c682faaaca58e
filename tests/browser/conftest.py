import os
import zlib

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.chromium import PROGRAM, launch

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)
DATABASES = ["sqlite", "postgres"]


def pytest_generate_tests(metafunc):
    """A test runs on the database that its name picks, or on both if it is so marked or BOTH_DATABASES is set."""
    if "database_kind" in metafunc.fixturenames:
        on_both = os.environ.get("BOTH_DATABASES") or metafunc.definition.get_closest_marker("both_databases")
        picked = DATABASES[zlib.crc32(metafunc.function.__name__.encode()) % 2]
        metafunc.parametrize("database_kind", DATABASES if on_both else [picked])


@pytest.fixture
def fitd(request, database_kind):
    """In place of the suite's own, which it also asks for."""
    return request.getfixturevalue("fitd" if database_kind == "sqlite" else "fitd_on_postgres")


# Not for the session: Playwright keeps an event loop running in this thread, which other tests would trip over.
@pytest.fixture(scope="module")
def chromium():
    if not PROGRAM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed: it was not found on PATH")
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def page(chromium):
    """A new profile that accepts every confirmation. A script error or a breach of the policy fails the test."""
    faults = []
    with chromium.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("console", lambda line: line.type == "error" and faults.append(line.text))
        context.on("dialog", lambda dialog: dialog.accept())
        page = context.new_page()
        # Playwright asks Chromium for file choosers at the first listener, and does not wait for the answer: a key
        # pressed right after `expect_file_chooser` would sometimes open one unseen.
        page.on("filechooser", lambda _: None)
        yield page
    assert [fault for fault in faults if not fault.startswith("Failed to load resource")] == []
