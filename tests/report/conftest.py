import shutil

import pytest

FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def visit():
    """Opens a file in Chromium; the list gathers console output, dialogs and outside requests."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")

    def open_page(path, width):
        page, trouble = browser.new_page(viewport={"width": width, "height": 800}), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda found: trouble.append(found))
        own = ("data:", path.as_uri())
        page.on("request", lambda request: request.url.startswith(own) or trouble.append(request))
        page.goto(path.as_uri())
        return page, trouble

    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS.split())
        yield open_page
