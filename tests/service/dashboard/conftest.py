"""Real Chromium. Every test also checks that no script failed and that no request left the server."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MILLISECONDS = 90_000


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("The dashboard's tests need chromium on PATH.")
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Gives a function that opens a path of a server, once in a test. Plots are slow, so it asks."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(PATIENCE_MILLISECONDS)
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)

    def open_page(server, path, *, plots=False):
        def check(request):
            if not request.url.removeprefix("blob:").startswith((f"{server.url}/", "data:")):
                faults.append(f"A request left the server: {request.url}")

        context.on("request", check)
        if not plots:
            context.route("**/plotly.min.js", lambda route: route.fulfill(body="Plotly = {react() {}}"))
        page.goto(server.url + path)
        return page

    yield open_page
    context.close()
    assert faults == []
