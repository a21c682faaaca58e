import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.chromium import PROGRAM, launch

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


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
