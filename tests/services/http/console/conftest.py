"""The console's tests run in real Chromium."""

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.http import PATIENCE, SOURCE
from tests.support.tools import require

expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium")
    with sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[loopback_only])


@pytest.fixture
def page(browser):
    """Fails its test on a script error, a breach of the page's policy, or a request to another host."""
    faults, requested = [], []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: requested.append(request.url))
        yield page
    assert not faults
    assert all(url.startswith(("http://127.0.0.1:", "data:", "blob:")) for url in requested)


@pytest.fixture
def check():
    """Posts an answer, as a chat product would."""
    with httpx2.Client(timeout=PATIENCE) as web:

        def post(url, answer, key="", **fields):
            record = {"sources": [SOURCE], "answer": answer, **fields}
            web.post(f"{url}/v1/check", json=record, headers={"x-api-key": key}).raise_for_status()

        yield post
